"""Reading and writing a labelled set: a folder of recordings with a labels.csv."""

import csv
import io
import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from connectors.core.errors import InputError
from connectors.core.system.private_files import write_private, writing_to
from connectors.core.telemetry.identity import Identity
from connectors.core.text import decode_text
from connectors.recording.csv_text import csv_rows, csv_text, find_header
from connectors.recording.files import RecordingFile, RecordingFolder
from investigator.domain.hypothesis import Kind

_HEADER = ["recording", "service", "kind", "from_feedback_on"]
_OPENS_A_FORMULA = tuple("=+-@")
_LABELS = "labels.csv"
_REQUIRED = ("recording", "service")
_OPTIONAL = ("kind", "rollback")
_ANSWERS = {"yes": True, "no": False, "": None}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Label:
    set_name: str
    recording: Path
    service: str  # Empty for a healthy period.
    kind: str  # Empty where it is not known.
    rollback: bool | None = None  # Whether rolling the service back is the cure, if that is known.


def is_named(subject: Identity, names: Collection[str]) -> bool:
    """A name may have its namespace, or its cluster and namespace, before it."""
    in_namespace = f"{subject.namespace}/{subject.name}"
    return any(spelling in names for spelling in (subject.name, in_namespace, f"{subject.cluster}/{in_namespace}"))


def read_labels(folder: Path) -> list[Label]:
    found = RecordingFolder(folder).find(_LABELS) if folder.is_dir() else RecordingFile(folder)
    if found is None or not folder.exists():
        missing = folder if found else folder / _LABELS
        raise InputError.at(
            missing, None, f"No such file or directory; a set is a folder of recordings with a {_LABELS}"
        )
    file = Path(str(found))
    labels: dict[str, Label] = {}
    for line, row in _rows(found):
        name, kind, rollback = row["recording"], row["kind"].lower(), row["rollback"].lower()
        if not name:
            raise InputError.at(file, line, "recording is empty")
        if name in labels:
            raise InputError.at(file, line, f"recording {name!r} is labelled twice")
        if not (file.parent / name).exists():
            raise InputError.at(file, line, f"there is no recording {name!r} beside this file")
        if kind and kind not in get_args(Kind):
            raise InputError.at(file, line, f"kind {kind!r} is not one of {', '.join(get_args(Kind))}")
        if rollback not in _ANSWERS:
            raise InputError.at(file, line, f"rollback {rollback!r} is not yes, no or empty")
        if _ANSWERS[rollback] and not row["service"]:
            raise InputError.at(file, line, "rollback is yes, but there is no service to roll back")
        labels[name] = Label(file.resolve().parent.name, file.parent / name, row["service"], kind, _ANSWERS[rollback])
    for note in found.notes:  # A set has no report to hold a gap.
        log.warning("%s: %s", file.parent, note.text)
    if not labels:
        raise InputError.at(file, None, "it has no labels")
    return list(labels.values())


def _rows(file: RecordingFile) -> Iterator[tuple[int, dict[str, str]]]:
    """Rows may leave out their last fields."""
    text = csv_text(file)
    header = find_header(file, text, _REQUIRED, _OPTIONAL)
    places = {name: header.position(name) for name in (*_REQUIRED, *_OPTIONAL)}
    rows = list(csv_rows(file, text[header.start :], header, strict=False))
    names = [cell.lower() for cell in header.cells]
    for line, row in rows[1:]:
        cells = [cell.strip() for cell in row]
        if not any(cells) or [cell.lower() for cell in cells] == names:
            continue
        fields = {name: cells[at] if at is not None and at < len(cells) else "" for name, at in places.items()}
        if line == rows[-1][0] and not text.endswith("\n"):
            narrowest = min((len(other) for _, other in rows[1:-1] if other), default=len(_REQUIRED))
            if len(cells) < narrowest or _is_half_a_kind(fields["kind"].lower()):
                file.note(line, "it looks cut short, so it was left out; if it is whole, add a line end after it")
                return
        yield line, fields


def _is_half_a_kind(text: str) -> bool:
    return text not in ("", *get_args(Kind)) and any(kind.startswith(text) for kind in get_args(Kind))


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
    file = folder / _LABELS
    if (rows := _rows_of_ours(file)) is None:
        file = folder / "labels-from-feedback.csv"
        rows = _rows_of_ours(file) or []
    if not labels and not rows:
        return None
    kept = [row for row in rows if row[3] not in reviewed]
    already_labelled = {row[0] for row in kept}
    kept += [label.row for label in labels if label.recording not in already_labelled]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_HEADER, *sorted(kept)])
    with writing_to(file):
        write_private(file, text.getvalue().encode())
    return file


def _rows_of_ours(file: Path) -> list[list[str]] | None:
    try:
        header, *rows = csv.reader(io.StringIO(decode_text(file.read_bytes(), file), newline=None))
    except FileNotFoundError:
        return []
    except (OSError, InputError, ValueError, csv.Error):
        return None
    return [row + [""] * (len(_HEADER) - len(row)) for row in rows if row] if header == _HEADER else None
