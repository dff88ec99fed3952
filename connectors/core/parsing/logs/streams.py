"""The lines of each container in the order written, and the prefix that its runtime puts on them."""

from collections.abc import Iterator

import polars as pl

from connectors.core.parsing.logs.line import READ_AS, LogRow, lines_at, rows_where, with_lines, with_rows
from connectors.core.telemetry.tables import IDENTITY_COLUMNS, attribute

_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}"
# CRI's prefix, where P marks a part of a long line, or that of `docker logs --timestamps`.
PREFIX = (
    rf"^(?:(?P<cri>{_TIME}[0-9.]*(?:Z|[+-][0-9:]{{5}})) (?P<stream>std(?:out|err)) (?P<tag>[FP])"
    rf"|(?P<docker>{_TIME}\.[0-9]{{9}}Z))(?: |$)"
)
_CONTAINER = ("k8s.container.name", "container.name", "container.id", "container", "log.file.path")
_OUTPUT = ("log.iostream", "stream")
_WRITTEN = "log.written_at"


def in_streams(table: pl.DataFrame) -> pl.DataFrame:
    """Adds `stream`, a number, and `place`, which orders lines of one time by their offset or written time."""
    resources = table.select(pl.col("resource").unique()).with_columns(text=pl.col("resource").cast(pl.String))
    resources = resources.select(
        "resource", container=attribute(*_CONTAINER, column="text"), output=attribute(*_OUTPUT, column="text")
    )
    stream = pl.struct(
        *IDENTITY_COLUMNS,
        "instance",
        pl.when(pl.col("instance") == "").then("resource"),
        pl.coalesce("container", _text_of(_CONTAINER)),
        pl.coalesce("output", _text_of(_OUTPUT)),
    )
    offset = pl.col("attributes").str.extract(r'"log\.offset":"?([0-9]+)').cast(pl.Int64, strict=False)
    place = pl.coalesce(offset, _nanoseconds(_text_of((_WRITTEN, "time"))), 0)
    known = table.join(resources, on="resource", how="left", maintain_order="left")
    return known.with_columns(stream=stream.hash(), place=place).drop("container", "output")


def _text_of(keys: tuple[str, ...]) -> pl.Expr:
    """Far cheaper than a JSON path for each key."""
    return pl.col("attributes").str.extract(f'"(?:{"|".join(map(pl.escape_regex, keys))})":"([^"]*)"')


def _nanoseconds(text: pl.Expr) -> pl.Expr:
    return text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="ns", strict=False).dt.epoch("ns")


def without_prefixes(table: pl.DataFrame) -> pl.DataFrame:
    rows = rows_where(table, pl.col("open") & pl.col("body").str.contains(PREFIX))
    if rows.is_empty():
        return table
    bodies = table["body"].gather(rows)
    parts = bodies.str.extract(PREFIX, 0).str.extract_groups(PREFIX).struct.unnest()
    parts = parts.select("stream", "tag", written=pl.coalesce("cri", "docker"), given=table["time"].gather(rows))

    def lines() -> Iterator[LogRow]:
        for line, stream, written in zip(lines_at(table, rows), parts["stream"], parts["written"], strict=True):
            line.attributes |= {READ_AS: "text", _WRITTEN: written} | ({_OUTPUT[0]: stream} if stream else {})
            yield line

    time = pl.coalesce("given", _nanoseconds(pl.col("written")))
    bare = with_rows(
        with_lines(table, rows, lines()), rows, parts.select(time=time, body=bodies.str.replace(PREFIX, ""))
    )
    return _with_parts_joined(bare, rows, parts["tag"] == "P") if (parts["tag"] == "P").any() else bare


def _with_parts_joined(table: pl.DataFrame, rows: pl.Series, partial: pl.Series) -> pl.DataFrame:
    """Parts may share one time. The last is then known by its tag, and a first that opens JSON by its brace."""
    lines = in_streams(table[rows].with_columns(row=rows, partial=partial.fill_null(False)))
    lines = lines.sort("stream", "time", "place", ~pl.col("partial"), ~pl.col("body").str.starts_with("{"), "row")
    goes_on = (pl.col("partial") & (pl.col("stream") == pl.col("stream").shift(-1))).shift(fill_value=False)
    whole = lines.group_by(whole=(~goes_on).cum_sum()).agg("row", pl.col("body").str.join())
    table = with_rows(table, whole["row"].list.first(), whole.select("body"))
    later = whole["row"].list.slice(1).explode().drop_nulls()
    return table.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(later.implode()))
