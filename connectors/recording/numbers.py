"""Numbers with a decimal point or a decimal comma, and with marks between thousands."""

import polars as pl

from connectors.recording.csv_table import CsvTable

# Grafana writes the last where a joined series has no point.
NO_VALUE = ("", "null", "na", "n/a", "#n/a", "none", "undefined")
_WITH_POINT = r"^[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?$"
_WITH_COMMA = r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?$"
_SPACED = r"^[-+]?\d{1,3}([\s'\u2019]\d{3})+([.,]\d*)?$"
_FIX = "write numbers as 1234.5"


def read_numbers(table: CsvTable, column: str) -> pl.Series:
    """Null where a cell says that it has no value."""
    numbers = table.rows[column].cast(pl.Float64, strict=False)
    if table.separator != ";" and not numbers.has_nulls():
        return numbers
    text = pl.col(column)
    blank = text.str.to_lowercase().is_in(NO_VALUE)
    if table.separator != ";" and table.rows.filter(numbers.is_null()).select(blank.all()).item():
        return numbers
    text = pl.when(text.str.contains(_SPACED)).then(text.str.replace_all(r"[\s'\u2019]", "")).otherwise(text)
    point, comma = text.str.contains(_WITH_POINT), text.str.contains(_WITH_COMMA)
    if _has_decimal_commas(table, column, point, comma):
        plain = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    else:
        plain = text.str.replace_all(",", "", literal=True)
    number = pl.when(point | comma).then(plain).otherwise(text).cast(pl.Float64, strict=False)
    table.refuse(number.is_null() & ~blank, column, f"is not a number; {_FIX}, or leave the cell empty")
    return table.rows.select(number).to_series()


def _has_decimal_commas(table: CsvTable, column: str, point: pl.Expr, comma: pl.Expr) -> bool:
    """One convention holds for the whole column, so 0,5 anywhere settles what 1,234 means."""
    only_point, only_comma = table.first(point & ~comma, column), table.first(comma & ~point, column)
    if only_point and only_comma:
        cause = f"has a decimal comma, but {only_point.text!r} on line {only_point.line} has a decimal point"
        table.refuse(comma & ~point, column, f"{cause}; {_FIX}")
    if only_point:
        return False
    has_comma, has_point = (point & comma & pl.col(column).str.contains(mark, literal=True) for mark in ",.")
    if table.separator != ";" and not only_comma:
        table.refuse(has_comma, column, f"may have a decimal comma or a comma between thousands; {_FIX}")
        return False
    unsettled = None if only_comma else table.first(has_comma, column)
    commas = bool(only_comma or unsettled)
    if cell := table.first(has_point, column) or unsettled:
        taken = "comma, and points between thousands" if commas else "point"
        cause = f"{column} {cell.text!r} can be read in two ways; numbers were taken to have a decimal {taken}"
        table.file.note(cell.line, f"{cause}; if that is wrong, write them with nothing between thousands")
    return commas
