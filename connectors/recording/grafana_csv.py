"""The CSV of a Grafana panel: a column for each series, or a row for each sample with its labels."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import polars as pl

from connectors.core.config.spelling import folded
from connectors.core.errors import InputError
from connectors.core.text import excerpt
from connectors.recording.csv_table import CsvTable, table_below
from connectors.recording.csv_text import header_with
from connectors.recording.files import RecordingFile
from connectors.recording.numbers import NO_VALUE
from connectors.recording.series_names import NAMING_LABELS, ExportedSeries, named_samples

TIME_COLUMNS = ("time", "timestamp")
_LEGEND_COLUMNS = ("metric", "series")  # After "Series to rows", and before Grafana 7.
_LABEL_BY_FOLD = {folded(label): label for label in (*sorted(NAMING_LABELS), "signal")}
_VALUE_COLUMN = re.compile(r"value( #\w+)?", re.IGNORECASE)
_NUMBER = r"^[-+]?\d[\d,]*(\.\d*)?([eE][-+]?\d+)?[\s%/\p{L}]*$"
_WITH_LABELS = re.compile(r'([^{}()]*)\{\s*([\w.]+=".*")?\s*\}', re.DOTALL)
_LABEL = re.compile(r'([\w.]+)="(.*?)"(?=,\s*[\w.]+="|$)', re.DOTALL)  # Grafana does not escape a value's quotes.


def read_panel(file: RecordingFile, text: str) -> CsvTable | None:
    """With a row for each sample, and the columns of metrics.csv. None if the file has no column of times."""
    if (header := header_with(file, text, TIME_COLUMNS)) is None:
        return None
    time = next(place for name in TIME_COLUMNS if (place := header.position(name)) is not None)
    names = {str(place): cell for place, cell in enumerate(header.cells) if place != time}
    places = {"time": time} | {column: int(column) for column in names}
    table = table_below(file, text, header, places, list(places))
    if not (values := _value_columns(table.rows, names)):
        raise InputError.at(file, header.line, "the header lacks value, or a column for each series")
    labels = [column for column in names if column not in values]
    values = _with_numbers(table, values, names)
    cells = table.rows.unpivot(values, index=["line", "time", *labels], variable_name="column")
    cells = cells.filter(~pl.col("value").str.to_lowercase().is_in(NO_VALUE)).sort("line", maintain_order=True)
    if cells.is_empty():
        file.note(None, "it holds no values")
    heads = cells.group_by("column", *labels, maintain_order=True).agg(pl.col("value").str.ends_with("%").any())
    exported = [
        _series(names[column], zip(map(names.__getitem__, labels), texts, strict=True), in_percent)
        for column, *texts, in_percent in heads.rows()
    ]
    numbered = heads.drop("value").with_columns(series=pl.int_range(pl.len()))
    rows = named_samples(file, exported, cells.join(numbered, on=["column", *labels], maintain_order="left"))
    is_open = len(rows) > 0 and (rows["line"][-1], rows["column"][-1]) == (table.rows["line"][-1], table.open_column)
    return replace(table, rows=rows, open_column="value" if is_open else None)


def _value_columns(rows: pl.DataFrame, names: Mapping[str, str]) -> list[str]:
    """Beside a column named Value, the others are labels. Elsewhere a label's name may be a series' legend too."""
    if named := [column for column, name in names.items() if _VALUE_COLUMN.fullmatch(name)]:
        return named
    labels = {*_LABEL_BY_FOLD, *_LEGEND_COLUMNS}
    return [
        column
        for column, name in names.items()
        if folded(name) not in labels or rows[column].str.contains(_NUMBER).any()
    ]


def _with_numbers(table: CsvTable, columns: list[str], names: Mapping[str, str]) -> list[str]:
    """A column of remarks is left out. If all are such, reading them gives the error."""
    cells = pl.col(columns)
    has_text = table.rows.select((~cells.str.to_lowercase().is_in((*NO_VALUE, "nan"))).any()).row(0, named=True)
    has_digits = table.rows.select(cells.str.contains(r"^[-+.,]?\d").any()).row(0, named=True)
    remarks = [column for column in columns if has_text[column] and not has_digits[column]]
    if not remarks or remarks == columns:
        return columns
    remark = excerpt(names[remarks[0]], 60)
    table.file.note(None, f"the column {remark!r} holds no numbers, and such columns were left out")
    return [column for column in columns if column not in remarks]


def _series(legend: str, cells: Iterable[tuple[str, str]], in_percent: bool) -> ExportedSeries:
    labels = {}
    for name, text in cells:
        if folded(name) in _LEGEND_COLUMNS:
            legend = text
        elif text:
            labels[_LABEL_BY_FOLD.get(folded(name), name)] = text
    if match := _WITH_LABELS.fullmatch(legend):
        legend, labels = match[1].strip(), labels | dict(_LABEL.findall(match[2] or ""))
        if legend and " " not in legend and not _VALUE_COLUMN.fullmatch(legend):
            labels.setdefault("__name__", legend)
    return ExportedSeries(labels, legend, in_percent)
