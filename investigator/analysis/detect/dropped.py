"""Where the spans that were dropped belong. They cannot be measured, but their ids still show who called whom."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from investigator.analysis.detect.change_points import Flags, Ints
from investigator.analysis.detect.service_index import ServiceIndex
from investigator.analysis.detect.spans import NONE, Spans


@dataclass(frozen=True)
class DroppedSpans:
    child_service: Ints  # For each kept span, the other service whose dropped span is its child.
    child_failed: Flags
    calls: list[tuple[int, int]]  # Those with a dropped span at either end, as caller and callee.

    @classmethod
    def of(cls, dropped: pl.DataFrame, spans: Spans, service_index: ServiceIndex) -> "DroppedSpans":
        child_service, child_failed = np.full(len(spans), NONE), np.zeros(len(spans), dtype=np.bool_)
        if dropped.is_empty():
            return cls(child_service, child_failed, [])
        columns = ("trace_id", "span_id", "parent_id", "failed")
        kept = spans.details(np.arange(len(spans)), *columns).with_columns(
            service=spans.service, row=np.arange(len(spans))
        )
        lost = dropped.select(columns).with_columns(service=service_index.numbers(dropped), row=pl.lit(NONE, pl.Int64))
        above, below = _linked(pl.concat([kept, lost]), lost), _linked(lost, kept)
        answers = above.filter(pl.col("row") != NONE).sort("failed_child", "service_child")
        child_service[answers["row"].to_numpy()] = answers["service_child"].to_numpy()
        child_failed[answers["row"].to_numpy()] = answers["failed_child"].to_numpy()
        calls = pl.concat([above, below]).select("service", "service_child").unique().rows()
        return cls(child_service, child_failed, sorted(calls))


def _linked(parents: pl.DataFrame, children: pl.DataFrame) -> pl.DataFrame:
    """Pairs in different services. Ids need only be unique within a trace, so with no trace they must be unique."""
    keys = {"left_on": ["trace_id", "span_id"], "right_on": ["trace_id", "parent_id"]}
    in_a_trace = parents.join(children, suffix="_child", **keys)  # type: ignore[arg-type]
    by_id_alone = (
        parents.filter(pl.col("span_id").is_unique())
        .join(children, left_on="span_id", right_on="parent_id", suffix="_child")
        .filter(pl.col("trace_id").is_null() | pl.col("trace_id_child").is_null())
    )
    columns = ("row", "service", "service_child", "failed_child")
    pairs = pl.concat([in_a_trace.select(columns), by_id_alone.select(columns)])
    return pairs.filter(pl.col("service") != pl.col("service_child"))
