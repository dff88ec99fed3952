"""Reading metrics.csv and calls.csv."""

import csv
import io
from collections.abc import Sequence

import polars as pl

from connectors.core.errors import InputError
from connectors.core.tables import CALL_ENDS, CALL_PLACES, CALLS, METRICS, SECOND
from connectors.recording.files import File

_NO_VALUE = ("", "null", "na", "n/a", "none")
# Epoch times from 1973 to 2262 fall in separate ranges for seconds, milliseconds, microseconds and nanoseconds.
_EPOCH_UNITS = ((1e8, 9.2e9, SECOND), (1e11, 9.2e12, 1_000_000), (1e14, 9.2e15, 1000), (1e17, 9.2e18, 1))
_ROUNDED = r"^\d(\.\d{1,5})?E\+\d+$"


def read_metrics(file: File) -> pl.DataFrame:
    rows = _read(file, ("time", "service", "signal", "value"), ("instance", "namespace", "cluster", "node"))
    spellings = rows.select(pl.col("time").unique())
    times = spellings.with_columns(parsed=_parse_time(pl.col("time")))
    rows = rows.join(times, on="time", how="left", maintain_order="left").with_columns(
        number=pl.col("value").cast(pl.Float64, strict=False)
    )
    # Finding a line is slow, so each check first asks whether there is one to find.
    if times["parsed"].has_nulls():
        _refuse(file, rows, pl.col("parsed").is_null(), "time", "is not an RFC 3339 time with a zone, or an epoch time")
    if times["time"].str.contains(_ROUNDED).any():
        _refuse(
            file, rows, pl.col("time").str.contains(_ROUNDED), "time", "was rounded by a spreadsheet; export it in full"
        )
    if rows["number"].has_nulls():
        unreadable = pl.col("number").is_null() & ~pl.col("value").str.to_lowercase().is_in(_NO_VALUE)
        _refuse(file, rows, unreadable, "value", "is not a number")
    for column in ("service", "signal"):
        if (rows[column] == "").any():
            _refuse(file, rows, pl.col(column) == "", column, "is empty")
    samples = rows.filter(pl.col("number").is_finite()).with_columns(time="parsed", value="number")
    return samples.select(METRICS.names()).cast(METRICS)


def read_calls(file: File) -> pl.DataFrame:
    rows = _read(file, CALL_ENDS, CALL_PLACES)
    for column in CALL_ENDS:
        _refuse(file, rows, pl.col(column) == "", column, "is empty")
    return rows.select(CALLS.names())


def _read(file: File, required: Sequence[str], optional: Sequence[str]) -> pl.DataFrame:
    """The named columns as trimmed text, with each row's line number, and without empty rows."""
    text = file.text()
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    body = text.lstrip("\n")
    header_line = text.count("\n", 0, len(text) - len(body)) + 1
    try:
        header = [name.strip().lower() for name in next(csv.reader([body.partition("\n")[0]]), [])]
    except csv.Error as error:
        raise InputError.at(file, header_line, f"not valid CSV: {error}") from None
    if not body:
        header, body = list(required), ",".join(required)
    if missing := [name for name in required if name not in header]:
        cause = f"the header lacks {', '.join(missing)}; expected comma-separated columns {','.join(required)}"
        raise InputError.at(file, header_line, cause)
    if repeated := [name for name in (*required, *optional) if header.count(name) > 1]:
        raise InputError.at(file, header_line, f"the header has {repeated[0]} twice")
    try:
        rows = pl.read_csv(body.encode(), infer_schema=False)
    except pl.exceptions.PolarsError as error:
        unplaced = InputError.at(file, None, f"not valid CSV: {str(error).splitlines()[0]}")
        raise _bad_row(file, text, len(header), quotes=True) or unplaced from None
    # Polars pads a short row with nulls, so a line that was cut off would pass for one with no value.
    uneven = rows[:, -1].has_nulls() and body.count(",") != (len(header) - 1) * (len(rows) + 1)
    if uneven and (problem := _bad_row(file, text, len(header), quotes=False)):
        raise problem
    line = pl.int_range(pl.len()) + header_line + 1
    if body.count("\n", 0, -1) > len(rows):  # A quoted field may span lines.
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
        line += breaks.cum_sum() - breaks
    padded = " " in body or "\t" in body or '"' in body or not body.isascii()

    def column(name: str) -> pl.Expr:
        values = pl.nth(header.index(name)).fill_null("") if name in header else pl.lit("")
        return (values.str.strip_chars() if padded else values).alias(name)

    columns = map(column, (*required, *optional))
    rows = rows.select(*columns, line=line)
    return rows.filter(pl.any_horizontal(pl.col(name) != "" for name in required))


def _bad_row(file: File, text: str, width: int, *, quotes: bool) -> InputError | None:
    """Polars does not say which line it choked on, so find it the slow way."""
    reader = csv.reader(io.StringIO(text, newline=""), strict=True)
    line = 1
    try:
        for row in reader:
            if len(row) > width or (len(row) < width and "".join(row).strip()):
                return InputError.at(file, line, f"has {len(row)} fields where the header has {width}")
            if quotes and any(field.count('"') % 2 for field in row):
                return InputError.at(file, line, "has a stray quote")
            line = reader.line_num + 1
    except csv.Error as problem:
        return InputError.at(file, line, f"not valid CSV: {problem}")
    return None


def _parse_time(text: pl.Expr) -> pl.Expr:
    number = text.cast(pl.Float64, strict=False)
    # Whole microseconds: a float cannot hold an epoch time to the nanosecond.
    epochs = [
        pl.when(number.is_between(low, high)).then((number * (unit / 1000)).round().cast(pl.Int64, strict=False) * 1000)
        for low, high, unit in _EPOCH_UNITS
    ]
    written = text.str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False)
    return pl.coalesce(pl.when(written.dt.year().is_between(1970, 2261)).then(written.dt.epoch("us") * 1000), *epochs)


def _refuse(file: File, rows: pl.DataFrame, wrong: pl.Expr, column: str, cause: str) -> None:
    for line, value in rows.filter(wrong).select("line", column).head(1).iter_rows():
        raise InputError.at(file, line, f"{column} {value[:60]!r} {cause}" if value else f"{column} is empty")
