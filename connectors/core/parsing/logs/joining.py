"""Stack traces that arrive as one record for each line, put together again."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby, islice, pairwise
from typing import NamedTuple

import polars as pl

from connectors.core.parsing.logs.levels import stated_level
from connectors.core.parsing.logs.line import READ_AS, LogRow, lines_at, with_lines
from connectors.core.parsing.logs.stacks import RECORD, TRACE_LINE, TRACE_ROLES, read_stack, role_of
from connectors.core.parsing.logs.streams import in_streams
from connectors.core.telemetry.tables import SECOND, Severity

# A trace is written at once, but its lines get their times as a shipper reads them.
_MAX_GAP = SECOND
# A crash must not pass for the trace of some warning before it.
_MAX_GAP_AFTER_WARNING = SECOND // 10
# No trace has more lines than this between two that are surely its own.
_REACH = 32
# How an entry begins: with its time, or as Django's and Node's libraries begin one that has a trace.
_STAMPED = (
    r"^\[?(?:[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}|[0-9]{2}:[0-9]{2}:[0-9]{2})"
    r"|^Internal Server Error: /|^\[[a-z-]+\] .*Error: "
)
_HEADLESS = re.compile(r"(?:[Ew][i_]*)?[amcfhou]|to|[Tp][^XYxg]*$")
_USUAL_ORDER = "eEbNURBp_gTfiutwXYxoacmhz"


class _Fragment(NamedTuple):
    number: int
    time: int
    place: int
    role: str
    warns: bool


class _Grouping(NamedTuple):
    """The records that one order of a stretch's lines gives. Fewer flaws and fewer lines left over is better."""

    flaws: int
    leftover: int
    records: list[list[int]]


def with_traces_joined(table: pl.DataFrame) -> pl.DataFrame:
    """Every record holds a line that only a trace has, and becomes final. So no two results ever join."""
    body = pl.col("body")
    single = pl.col("open") & ~body.str.contains("\n", literal=True)
    marked = table.with_columns(single=single, sure=single & body.str.contains(TRACE_LINE))
    if not marked["sure"].any():
        return table
    records = list(_records(list(_stretches(marked))))
    heads = pl.Series([record[0] for record in records], dtype=pl.UInt32)
    members = pl.Series([row for record in records for row in record], dtype=pl.UInt32)
    parts = lines_at(table, members)
    table = with_lines(table, heads, (_joined(list(islice(parts, len(record)))) for record in records))
    row = pl.int_range(pl.len(), dtype=pl.UInt32)
    table = table.with_columns(open=pl.col("open") & ~row.is_in(heads.implode()))
    return table.filter(row.is_in(heads.implode()) | ~row.is_in(members.implode()))


def _stretches(table: pl.DataFrame) -> Iterator[list[_Fragment]]:
    """Runs of one stream's lines, in order of time, around those that are surely of a trace."""
    time, body = pl.col("time"), pl.col("body")
    lines = table.with_row_index("row").with_columns(time.fill_null(0))
    tick = time // _MAX_GAP
    near = pl.concat([lines.filter("sure").select((tick + step).unique()) for step in range(-2, 3)]).to_series()
    lines = in_streams(lines.filter(tick.is_in(near.implode())))
    lines = lines.sort("stream", "time", "place", "row").with_row_index("position")
    lines = lines.filter(pl.col("sure").cast(pl.UInt8).rolling_max(2 * _REACH + 1, center=True, min_samples=1) > 0)
    apart = (pl.col("stream") != pl.col("stream").shift()) | (time.diff() > _MAX_GAP) | (pl.col("position").diff() > 1)
    lines = lines.with_columns(stretch=apart.fill_null(True).cum_sum()).filter(pl.col("sure").any().over("stretch"))
    unsure = pl.when(~pl.col("sure")).then(body)
    lines = lines.with_columns(lines.select(body=unsure).select(stated=stated_level()))
    described = lines.select(
        "stretch",
        "row",
        "time",
        "place",
        pl.when("single").then(body),
        "sure",
        "severity",
        "stated",
        stamped=body.str.contains(_STAMPED),
        thrown=pl.col("attributes").str.contains('"exception.stacktrace"', literal=True),
    )
    for _, rows in groupby(described.iter_rows(), key=lambda row: row[0]):
        yield [_fragment(*row[1:]) for row in rows]


def _fragment(
    number: int,
    time: int,
    place: int,
    body: str | None,
    sure: bool,
    own: int,
    stated: int | None,
    stamped: bool,
    thrown: bool,
) -> _Fragment:
    role, level = "e" if body is None or thrown else role_of(body), stated or own
    if role in TRACE_ROLES and not sure:
        role = "i"  # What counts as a trace's line must not depend on the lines around it.
    elif role == "X" and own:
        role = "Y"  # It is a whole record, unless frames follow.
    elif role in "txY" and (stated or stamped):
        role = "E" if not level or level >= Severity.WARN else "e"
    elif role == "t" and own >= Severity.WARN:
        role = "w"
    return _Fragment(number, time, place, role, role in "Ew" and level < Severity.ERROR)


def _records(stretches: list[list[_Fragment]]) -> Iterator[list[int]]:
    """Sources that give the newest first differ on the order of lines with one time, so each order is tried.

    Where a stretch reads as well either way, it goes the way that suits the others, or else the way time ran.
    """
    forwards = [_group(rows) for rows in stretches]
    backwards = [
        _group(turned) if (turned := _ties_by(rows, lambda row: -row.number)) != rows else grouping
        for rows, grouping in zip(stretches, forwards, strict=True)
    ]
    votes = sum((b[:2] < f[:2]) - (f[:2] < b[:2]) for f, b in zip(forwards, backwards, strict=True))
    falling = Counter(b.number < a.number for rows in stretches for a, b in pairwise(rows) if a.time != b.time)
    backwards_first = votes > 0 if votes else falling[True] > falling[False]
    for rows, *groupings in zip(stretches, forwards, backwards, strict=True):
        best = min(reversed(groupings) if backwards_first else groupings, key=lambda grouping: grouping[:2])
        if best.flaws:  # Several shards shuffle such lines. The order of frames is lost, but it is still one error.
            tidied = _group(_ties_by(rows, lambda row: _USUAL_ORDER.index(row.role)))
            best = tidied if tidied.flaws < best.flaws else best
        yield from best.records


def _ties_by(rows: list[_Fragment], order: Callable[[_Fragment], int]) -> list[_Fragment]:
    return sorted(rows, key=lambda row: (row.time, row.place, order(row)))


def _group(rows: list[_Fragment]) -> _Grouping:
    letters = [row.role for row in rows]
    for index, (row, following) in enumerate(pairwise(rows)):
        if row.warns and following.time - row.time > _MAX_GAP_AFTER_WARNING:
            letters[index] = "e"
    found = list(RECORD.finditer("".join(letters)))
    records = [[rows[index].number for index in range(*match.span()) if letters[index] != "e"] for match in found]
    flaws = sum(_HEADLESS.match(match[0]) is not None for match in found)
    return _Grouping(flaws, len(rows) - sum(len(record) - 1 for record in records), records)


def _joined(parts: list[LogRow]) -> LogRow:
    line = parts[0]
    line.body = "\n".join(part.body for part in parts).rstrip("\n")
    for part in parts[1:]:
        line.trace_id, line.span_id = line.trace_id or part.trace_id, line.span_id or part.span_id
        line.attributes = part.attributes | line.attributes
    read_stack(line)
    line.attributes[READ_AS] = "lines"
    return line
