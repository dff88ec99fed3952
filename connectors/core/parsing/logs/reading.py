"""The steps from a record's text to its message, level, ids and exception.

Each step finds its rows with one pass in Polars, so a line with nothing to take out never reaches Python.
"""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from connectors.core.parsing.logs.access import lift_access
from connectors.core.parsing.logs.access_fields import STATUS_FIELD, STATUS_PAIR, access_in_fields, access_in_pairs
from connectors.core.parsing.logs.access_text import ACCESS_HINTS, ACCESS_LINE, access_in_text
from connectors.core.parsing.logs.fields import JSON_START, LOGFMT_START
from connectors.core.parsing.logs.joining import with_traces_joined
from connectors.core.parsing.logs.levels import implied_level, stated_level
from connectors.core.parsing.logs.line import COLOUR, READ_AS, LogRow, lines_at, rows_where, with_lines, with_rows
from connectors.core.parsing.logs.stacks import TRACE_LINE, read_stack
from connectors.core.parsing.logs.streams import PREFIX, without_prefixes
from connectors.core.parsing.logs.structured import read_fields
from connectors.core.telemetry.tables import Severity

_BODY, _OPEN = pl.col("body"), pl.col("open")
_STRUCTURED = f"{JSON_START}|{LOGFMT_START}"
# PHP-FPM wraps each line that a worker writes, so that of a stack trace too.
_PHP_WORKERS = r'^(?:(?:\[[^\]]*\] )?WARNING: \[pool [^\]]*\] child [0-9]+ said into std(?:err|out): ")+(?s:(.*?))"?$'
_ODD_START = f"{_STRUCTURED}|{_PHP_WORKERS}|{PREFIX}|{TRACE_LINE}"
# Not null for the rest: Polars would still search the text behind it.
_HINTED = pl.when(pl.any_horizontal(map(_BODY.str.contains, ACCESS_HINTS))).then(_BODY).otherwise(pl.lit(""))
_MAY_BE_ACCESS = (
    _HINTED.str.contains(ACCESS_LINE)
    | _BODY.str.contains(STATUS_PAIR)
    | pl.col("attributes").str.contains(STATUS_FIELD)
)
_ID = r"(?-u:\b)(?i-u:{}[_.-]?id)[\"']? ?[=:] ?[\"']?([0-9a-fA-F]{{{}}})(?-u:\b)"
_OUR_OWN = rf'"{READ_AS}":"[a-z]*"|"access\.[a-z_]+":(?:"[^"]*"|[0-9]+)'
_TRACE_ID, _SPAN_ID = _ID.format("trace", "16,32"), _ID.format("span", "16")


def with_text_read(table: pl.DataFrame) -> pl.DataFrame:
    """A record's own level, ids and attributes win over its text. Reading the result again changes nothing."""
    final = pl.col("attributes").str.contains(f'"{READ_AS}":', literal=True).fill_null(False)
    table = table.with_columns(open=~final, was_open=~final)
    odd = _BODY.str.contains(_ODD_START) | _BODY.str.contains(r"[\x1b\n\r]")
    if table.select((_OPEN & odd).any()).item():
        table = _tidied(table)
        table = without_prefixes(table)
        table = _set(table, _BODY.str.contains(_PHP_WORKERS), body=_BODY.str.replace(_PHP_WORKERS, "$1"))
        table = _read_rows(table, _BODY.str.contains(_STRUCTURED), read_fields)
        table = with_traces_joined(table)
        unread = ~pl.col("attributes").str.contains('"exception.stacktrace":', literal=True).fill_null(False)
        table = _read_rows(table, _BODY.str.contains("\n", literal=True) & unread, _read_lines)
    # Lines that were joined just now may begin with an access line.
    table = _read_rows(table.drop("open").rename({"was_open": "open"}), _MAY_BE_ACCESS, _read_access)
    return _with_ids(_with_levels(table.drop("open")))


def holds_any(phrases: Sequence[str]) -> pl.Expr:
    """Whether a row has one of these phrases, in any case, in its body or in a field that was taken out of it."""
    fields = pl.when(pl.col("attributes").str.contains(f'"{READ_AS}":', literal=True)).then("attributes")
    values = fields.str.replace_all(_OUR_OWN, "").str.replace_many(['\\"', "\\\\"], ['"', "\\"])
    text = pl.concat_str(_BODY, values, separator="\n", ignore_nulls=True)
    return text.str.to_lowercase().str.contains_any([phrase.lower() for phrase in phrases])


def _tidied(table: pl.DataFrame) -> pl.DataFrame:
    tidy = _BODY.str.replace_all(COLOUR, "").str.replace_all(r"\r+\n", "\n").str.strip_chars_end("\r\n")
    return _set(table, _OPEN & _BODY.str.contains(r"[\x1b\n\r]"), body=tidy)


def _read_lines(line: LogRow) -> None:
    read_stack(line)
    line.attributes.setdefault(READ_AS, "lines")


def _read_access(line: LogRow) -> None:
    """Some frameworks write the line as text and add its fields, which hold more."""
    if (
        access := access_in_fields(line.attributes, line.body)
        or access_in_text(line.body)
        or access_in_pairs(line.body)
    ):
        lift_access(line, access)


def _with_levels(table: pl.DataFrame) -> pl.DataFrame:
    unknown = pl.col("severity") == Severity.UNKNOWN
    table = _set(table, unknown, severity=stated_level().fill_null(Severity.UNKNOWN.value))
    return _set(table, unknown, severity=implied_level())


def _with_ids(table: pl.DataFrame) -> pl.DataFrame:
    if not table["trace_id"].has_nulls():
        return table
    trace_id = _BODY.str.extract(_TRACE_ID).str.to_lowercase().str.pad_start(32, "0")
    span_id = _BODY.str.extract(_SPAN_ID).str.to_integer(base=16, dtype=pl.UInt64)
    return _set(
        table,
        pl.col("trace_id").is_null() & _BODY.str.contains(_TRACE_ID),
        trace_id=pl.when(trace_id != "0" * 32).then(trace_id),
        span_id=pl.coalesce("span_id", pl.when(span_id != 0).then(span_id)),
    )


def _set(table: pl.DataFrame, condition: pl.Expr, **columns: pl.Expr) -> pl.DataFrame:
    """Unlike `when`, this works nothing out for the other rows."""
    rows = rows_where(table, condition)
    return table if rows.is_empty() else with_rows(table, rows, table[rows].select(**columns))


def _read_rows(table: pl.DataFrame, condition: pl.Expr, read: Callable[[LogRow], None]) -> pl.DataFrame:
    rows = rows_where(table, _OPEN & condition)
    if rows.is_empty():
        return table

    def lines() -> Iterator[LogRow]:
        for line in lines_at(table, rows):
            read(line)
            yield line

    return with_lines(table, rows, lines())
