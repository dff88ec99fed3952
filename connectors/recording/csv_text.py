"""The text of a CSV file: its header, its separator and its rows. It needs no Polars."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from connectors.core.config.spelling import folded
from connectors.core.errors import InputError
from connectors.core.text import BYTE_ORDER_MARK
from connectors.recording.files import RecordingFile

_SEPARATORS = ",;\t"
_MOST_TITLE_LINES = 100


class MissingColumns(InputError):
    """No line names all the required columns."""


@dataclass(frozen=True)
class Header:
    line: int
    start: int  # Its place in the text.
    separator: str
    cells: list[str]

    def position(self, name: str) -> int | None:
        return next((index for index, cell in enumerate(self.cells) if folded(cell) == folded(name)), None)


def csv_text(file: RecordingFile) -> str:
    text = file.text_before_cut().replace(BYTE_ORDER_MARK, "")  # Joined files have one each.
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def find_header(file: RecordingFile, text: str, required: Sequence[str], optional: Sequence[str]) -> Header:
    """The first line that names the required columns. Spreadsheets put titles above it."""
    tried: list[tuple[Header, list[str]]] = []
    for header in _top_lines(file, text):
        if missing := [name for name in required if header.position(name) is None]:
            tried.append((header, missing))
            continue
        for name in (*required, *optional):
            if [folded(cell) for cell in header.cells].count(folded(name)) > 1:
                raise InputError.at(file, header.line, f"the header has {name} twice")
        for above, _ in tried:
            same_shape = above.separator == header.separator and len(above.cells) == len(header.cells)
            is_title = sum(map(bool, above.cells)) < 2  # Or Excel's `sep=,`.
            if same_shape and not is_title and all(above.cells[header.position(name) or 0] for name in required):
                file.note(above.line, "rows above the header were left out; if they are data, put the header first")
                break
        return header
    line, missing = min(((top.line, lacks) for top, lacks in tried), key=lambda pair: len(pair[1]), default=(1, []))
    cause = f"expected a header with the columns {', '.join(required)}, separated by commas, semicolons or tabs"
    raise MissingColumns.at(file, line, cause + (f"; the header lacks {', '.join(missing)}" if missing else ""))


def header_with(file: RecordingFile, text: str, names: Sequence[str]) -> Header | None:
    """The first line that has one of these columns beside others."""
    for header in _top_lines(file, text):
        for name in names:
            if header.position(name) is not None and len(header.cells) > 1:
                return find_header(file, text, (name,), ())
    return None


def csv_rows(file: RecordingFile, body: str, header: Header, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each row from the header on, with its line. Slow beside Polars."""
    reader = csv.reader(io.StringIO(body, newline=""), delimiter=header.separator, skipinitialspace=True, strict=strict)
    line = header.line
    try:
        for row in reader:
            yield line, row
            line = header.line + reader.line_num
    except csv.Error as problem:
        raise InputError.at(file, line, f"not valid CSV: {problem}") from None


def _top_lines(file: RecordingFile, text: str) -> Iterator[Header]:
    start = 0
    for number in range(1, _MOST_TITLE_LINES + 1):
        end = text.find("\n", start) + 1 or len(text)
        for separator in _SEPARATORS if text[start:end].strip() else "":
            try:
                cells = next(csv.reader([text[start:end]], delimiter=separator, skipinitialspace=True))
            except csv.Error as error:
                raise InputError.at(file, number, f"not valid CSV: {error}") from None
            yield Header(number, start, separator, [cell.strip() for cell in cells])
        start = end
