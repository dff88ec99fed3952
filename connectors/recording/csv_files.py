"""Reading metrics.csv and calls.csv."""

import re
from dataclasses import replace
from datetime import datetime

import polars as pl

from connectors.core.telemetry.tables import CALL_ENDS, CALL_PLACES, CALLS, METRICS, SECOND, to_nanoseconds
from connectors.core.text import excerpt
from connectors.recording.csv_table import CsvTable, read_table
from connectors.recording.csv_text import MissingColumns, csv_text
from connectors.recording.files import RecordingFile
from connectors.recording.grafana_csv import read_panel
from connectors.recording.prometheus_json import read_range_queries
from connectors.recording.signals import known_signal
from connectors.recording.times import ROUNDED, read_times
from connectors.recording.units import has_unit, read_values

_PLACES = ("instance", "namespace", "cluster", "node")
_SERIES = ("service", "signal", *_PLACES)
# Epoch times from 1973 to 2262 fall in separate ranges for seconds, milliseconds, microseconds and nanoseconds.
_EPOCH_UNITS = ((1e8, 9.2e9, SECOND), (1e11, 9.2e12, 1_000_000), (1e14, 9.2e15, 1000), (1e17, 9.2e18, 1))
_HALF_A_NUMBER = re.compile(r"[-+]?([\d.,]*([.,]|[eE][-+]?))?")
_JSON = re.compile(r'^\s*\{\s*"\w+"\s*:', re.MULTILINE)
_JSON_WITHIN = 2000  # A title may come first.
_MOST_RATIO = 1.5  # Two rates that are sampled apart can give a little over 1.
_COMPARED = 20  # Enough that a whole number is seldom the shortest by chance.


def read_metrics(file: RecordingFile, near: datetime | None = None) -> pl.DataFrame:
    text = csv_text(file)
    if _JSON.search(text, 0, _JSON_WITHIN):
        samples = read_range_queries(file)
    else:
        table = _without_cut_cell(_samples_table(file, text))
        times, values = _times(table, near), read_values(table)
        table.require("service", "signal")
        samples = table.rows.with_columns(time=times, value=values).filter(pl.col("value").is_finite())
    samples = _with_known_signals(samples.select(METRICS.names()).cast(METRICS))
    if len(over := samples.filter(pl.col("signal") == "error_ratio", pl.col("value") > _MOST_RATIO)):
        seen = f"error_ratio of {excerpt(over['service'][0], 60)} reaches {over['value'][0]:g}"
        file.note(None, f"{seen}, and was read as a fraction; if it is a percentage, divide it by 100")
    return samples


def _samples_table(file: RecordingFile, text: str) -> CsvTable:
    try:
        return read_table(file, text, ("time", "service", "signal", "value"), _PLACES)
    except MissingColumns:
        if (panel := read_panel(file, text)) is None:
            raise
        return panel


def read_calls(file: RecordingFile) -> pl.DataFrame:
    table = read_table(file, csv_text(file), CALL_ENDS, CALL_PLACES)
    if table.open_column in CALL_ENDS and not table.rows[table.open_column][-1]:
        file.note_cut(table.rows["line"][-1])
        table = replace(table, rows=table.rows.head(-1))
    table.require(*CALL_ENDS)
    return table.rows.select(CALLS.names())


def _without_cut_cell(table: CsvTable) -> CsvTable:
    """Many whole files lack a last line end, so the cell itself must look cut: 52 after 52428800 and 52430000."""
    if not (column := table.open_column):
        return table
    last, before = table.rows.row(-1, named=True), table.rows.head(-1)
    text = last[column]
    if column == "value" and has_unit(text, last["signal"]):
        return table
    earlier = before.filter(pl.col(name) == last[name] for name in _SERIES if name != column)[column]
    widths = earlier.tail(_COMPARED).str.len_chars()
    shorter = len(widths) > 1 and (widths > len(text)).all() and (column == "value" or text not in earlier)
    if not shorter and not (column == "value" and _HALF_A_NUMBER.fullmatch(text)):
        return table
    cause = f"{column} {excerpt(text, 60)!r} looks cut short, so the line was left out"
    table.file.note(last["line"], f"{cause}; if it is whole, add a line end after it")
    return replace(table, rows=before)


def _times(table: CsvTable, near: datetime | None) -> pl.Series:
    """Polars reads RFC 3339 and epoch times. Only other spellings go through Python, once each."""
    text = pl.col("time")
    spellings = table.rows.select(text.unique()).with_columns(parsed=_usual_time(text))
    if spellings["parsed"].has_nulls():
        others = table.rows.filter(text.is_in(spellings.filter(pl.col("parsed").is_null())["time"].implode()))
        lines = dict(others.unique("time", keep="first", maintain_order=True).select("time", "line").iter_rows())
        read = {written: to_nanoseconds(time) for written, time in read_times(table.file, lines, near).items()}
        spellings = spellings.with_columns(pl.coalesce("parsed", text.replace_strict(read, default=None)))
        if all(time % (60 * SECOND) == 0 for time in read.values()):
            _note_lost_seconds(replace(table, rows=others))
    return table.rows.select("time").join(spellings, on="time", how="left", maintain_order="left")["parsed"]


def _note_lost_seconds(table: CsvTable) -> None:
    if cell := table.first(~pl.struct("time", *_SERIES).is_first_distinct(), "time"):
        cause = f"time {cell.text!r} comes twice in one series, as when a spreadsheet drops the seconds"
        table.file.note(cell.line, f"{cause}; export times with their seconds")


def _usual_time(text: pl.Expr) -> pl.Expr:
    number = pl.when(~text.str.contains(ROUNDED)).then(text.cast(pl.Float64, strict=False))
    # Whole microseconds: a float cannot hold an epoch time to the nanosecond.
    epochs = [
        pl.when(number.is_between(low, high)).then((number * (unit / 1000)).round().cast(pl.Int64, strict=False) * 1000)
        for low, high, unit in _EPOCH_UNITS
    ]
    written = text.str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False)
    return pl.coalesce(pl.when(written.dt.year().is_between(1970, 2261)).then(written.dt.epoch("us") * 1000), *epochs)


def _with_known_signals(samples: pl.DataFrame) -> pl.DataFrame:
    known = {name: known_signal(name) or name for name in samples["signal"].unique()}
    if all(name == signal for name, signal in known.items()):
        return samples
    return samples.with_columns(pl.col("signal").cast(pl.String).replace(known).cast(pl.Categorical))
