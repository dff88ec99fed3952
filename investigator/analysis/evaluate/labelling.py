"""Writing feedback as a set's labels, without losing a label that someone wrote themselves."""

import csv
import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from connectors.core.errors import InputError
from connectors.core.system.private_files import write_private
from connectors.core.text import decode_text

_HEADER = ["recording", "service", "kind", "from_feedback_on"]
_OPENS_A_FORMULA = tuple("=+-@")


@dataclass(frozen=True)
class FromFeedback:
    incident_id: str
    recording: str
    service: str
    kind: str

    @property
    def row(self) -> list[str]:
        """A service's name comes from telemetry, and a spreadsheet would run it. Reading strips the space."""
        service = " " * self.service.startswith(_OPENS_A_FORMULA) + self.service
        return [self.recording, service, self.kind, self.incident_id]


def write_labels(folder: Path, labels: Sequence[FromFeedback], reviewed: Collection[str]) -> Path | None:
    """The earlier rows of the `reviewed` incidents are replaced. A file in another form is left alone."""
    file = folder / "labels.csv"
    if (rows := _rows_of_ours(file)) is None:
        file = folder / "labels-from-feedback.csv"
        rows = _rows_of_ours(file) or []
    if not labels and not rows:
        return None
    kept = [row for row in rows if row[3] not in reviewed]
    by_hand = {row[0] for row in kept}
    kept += [label.row for label in labels if label.recording not in by_hand]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_HEADER, *sorted(kept)])
    try:
        write_private(file, text.getvalue().encode())
    except OSError as error:
        raise InputError.at(file, None, f"cannot write there: {error.strerror}") from None
    return file


def _rows_of_ours(file: Path) -> list[list[str]] | None:
    try:
        header, *rows = csv.reader(io.StringIO(decode_text(file.read_bytes(), file), newline=None))
    except FileNotFoundError:
        return []
    except (OSError, InputError, ValueError, csv.Error):
        return None
    return [row + [""] * (len(_HEADER) - len(row)) for row in rows if row] if header == _HEADER else None
