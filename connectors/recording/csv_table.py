"""A CSV file as named columns of text, wherever its header is and whatever separates its fields."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from connectors.core.errors import InputError
from connectors.core.text import excerpt
from connectors.recording.csv_text import Header, csv_rows, find_header
from connectors.recording.files import RecordingFile


class Cell(NamedTuple):
    line: int
    text: str


@dataclass(frozen=True)
class CsvTable:
    file: RecordingFile
    rows: pl.DataFrame  # Trimmed text, with each row's `line`, and without empty rows.
    separator: str
    open_column: str | None  # Of the file's last cell, if no line end shows that cell to be whole.

    def first(self, where: pl.Expr, column: str) -> Cell | None:
        found = self.rows.filter(where).select("line", column).head(1)
        return next((Cell(line, excerpt(text, 60)) for line, text in found.iter_rows()), None)

    def refuse(self, wrong: pl.Expr, column: str, cause: str) -> None:
        if cell := self.first(wrong, column):
            raise InputError.at(self.file, cell.line, f"{column} {cell.text!r} {cause}")

    def require(self, *columns: str) -> None:
        for column in columns:
            # Finding a line is slow, so first ask whether there is one to find.
            if (self.rows[column] == "").any() and (cell := self.first(pl.col(column) == "", column)):
                raise InputError.at(self.file, cell.line, f"{column} is empty")


def read_table(file: RecordingFile, text: str, required: Sequence[str], optional: Sequence[str]) -> CsvTable:
    """Raises MissingColumns."""
    if not text or text.isspace():
        text = ",".join(required)
    header = find_header(file, text, required, optional)
    places = {name: place for name in (*required, *optional) if (place := header.position(name)) is not None}
    return table_below(file, text, header, places, required, optional)


def table_below(
    file: RecordingFile,
    text: str,
    header: Header,
    places: Mapping[str, int],
    required: Sequence[str],
    optional: Sequence[str] = (),
) -> CsvTable:
    """`places` has the position of each column that the file holds."""
    body = _without_cut_row(file, text[header.start :], header)
    cells = _cells(file, body, header)
    line = pl.int_range(pl.len()) + header.line + 1
    if body.count("\n", 0, -1) > len(cells):  # A quoted field may span lines.
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
        line += breaks.cum_sum() - breaks
    padded = " " in body or "\t" in body or '"' in body or not body.isascii()

    def column(name: str) -> pl.Expr:
        values = pl.nth(places[name]).fill_null("") if name in places else pl.lit("")
        return (values.str.strip_chars() if padded else values).alias(name)

    rows = cells.select(*map(column, (*required, *optional)), line=line)
    filled = pl.any_horizontal(pl.col(name) != "" for name in required)
    # Joined files have a header each.
    rows = rows.filter(filled & pl.any_horizontal(pl.col(name) != header.cells[places[name]] for name in required))
    last = next((name for name, place in places.items() if place == len(header.cells) - 1), None)
    is_open = not body.endswith(("\n", '"')) and len(rows) > 0 and rows["line"][-1] == text.count("\n") + 1
    return CsvTable(file, rows, header.separator, last if is_open else None)


def _without_cut_row(file: RecordingFile, body: str, header: Header) -> str:
    """A last row that lacks fields, or stops inside quotes, was cut short."""
    end = len(body)
    while end and body[end - 1] in "\n\0":  # A crash can leave a file padded with NULs.
        end -= 1
    start = body.rfind("\n", 0, end) + 1
    last = body[start:end]
    if not start or not last.replace(header.separator, "").strip():
        return body
    quoted = '"' in body
    if quoted and body.count('"', 0, start) % 2:  # It ends a field that began on an earlier line.
        return body
    outside_quotes = "".join(last.split('"')[::2])
    whole = last.count('"') % 2 == 0 and outside_quotes.count(header.separator) + 1 >= len(header.cells)
    if whole and not body.endswith("\0"):
        return body
    file.note_cut(header.line + body.count("\n", 0, start))
    return body[:start]


def _cells(file: RecordingFile, body: str, header: Header) -> pl.DataFrame:
    separator, width = header.separator, len(header.cells)
    if '"' in body and f'{separator} "' in body:  # Polars would keep such quotes as part of the text.
        tidy = io.StringIO()
        writer = csv.writer(tidy, delimiter=separator, lineterminator="\n")
        writer.writerows(row for _, row in csv_rows(file, body, header))
        body = tidy.getvalue()
    try:
        cells = pl.read_csv(body.encode(), separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError as error:
        _refuse_bad_row(file, body, header, quotes=True)  # Polars does not say which line it choked on.
        raise InputError.at(file, None, f"not valid CSV: {str(error).splitlines()[0]}") from None
    # Polars pads a short row with nulls, so it would pass for one with no value.
    if cells[:, -1].has_nulls() and body.count(separator) != (width - 1) * (len(cells) + 1):
        _refuse_bad_row(file, body, header, quotes=False)
    return cells


def _refuse_bad_row(file: RecordingFile, body: str, header: Header, *, quotes: bool) -> None:
    width = len(header.cells)
    for line, row in csv_rows(file, body, header):
        if len(row) > width or (len(row) < width and "".join(row).strip()):
            fix = f"; put quotes around a field that holds {header.separator!r}" if len(row) > width else ""
            raise InputError.at(file, line, f"has {len(row)} fields where the header has {width}{fix}")
        if quotes and any(field.count('"') % 2 for field in row):
            raise InputError.at(file, line, "has a stray quote")
