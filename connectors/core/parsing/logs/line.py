"""One row of the logs table as a Python object, for the few steps that Polars cannot do."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec
import polars as pl

from connectors.core.telemetry.tables import LOGS

# The attribute that says how a row's text was read. Such a row is final: a saved recording reads back as it was
# written, whatever masking did to it and whichever rows now stand beside it.
READ_AS = "log.read_as"
# A lone escape goes too, so that taking codes out never makes a new one.
COLOUR = r"\x1b(?:\[[0-9;:?]*[ -/]*[@-~])?"

_COLUMNS = ("body", "severity", "trace_id", "span_id", "attributes")
_BATCH = 10_000


class LogRow(msgspec.Struct, gc=False):
    body: str
    severity: int
    trace_id: str | None
    span_id: int | None
    attributes: dict[str, Any]

    def keep(self, key: str, value: object) -> None:
        """Adds an attribute. One that is there already keeps its name."""
        while self.attributes.setdefault(key, value) != value:
            key = f"log.{key}"


def lines_at(table: pl.DataFrame, rows: pl.Series) -> Iterator[LogRow]:
    for body, severity, trace_id, span_id, attributes in table.select(_COLUMNS)[rows].iter_rows():
        yield LogRow(body, severity, trace_id, span_id, msgspec.json.decode(attributes) if attributes else {})


def with_lines(table: pl.DataFrame, rows: pl.Series, lines: Iterable[LogRow]) -> pl.DataFrame:
    """The table with these lines in place of these rows."""
    schema, encode = {name: LOGS[name] for name in _COLUMNS}, msgspec.json.Encoder().encode
    values = (
        (line.body, line.severity, line.trace_id, line.span_id, encode(line.attributes).decode()) for line in lines
    )
    parts = []
    while batch := list(islice(values, _BATCH)):
        parts.append(pl.DataFrame(dict(zip(_COLUMNS, zip(*batch, strict=True), strict=True)), schema))
    return with_rows(table, rows, pl.concat(parts)) if parts else table


def with_rows(table: pl.DataFrame, rows: pl.Series, new: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(table[column.name].clone().scatter(rows, column) for column in new)


def rows_where(table: pl.DataFrame, condition: pl.Expr) -> pl.Series:
    return table.select(condition.arg_true()).to_series()


def any_pattern(*patterns: str) -> str:
    """One pattern that finds the rows which any of these matches. Their groups lose their names, which would clash."""
    return re.sub(r"\?P<[a-z]+>", "?:", "|".join(patterns))
