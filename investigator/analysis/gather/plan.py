"""What to ask: which stretches of time to sample, and at what step."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise

import polars as pl

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import MetricQuery, Window
from connectors.core.telemetry.tables import IDENTITY_COLUMNS
from connectors.prometheus.promql import range_of
from investigator.domain.problem import Problem
from investigator.domain.slices import DEFAULT_RATE_SECONDS, slice_offsets

MAX_TRACED_SERVICES = 3
TRACES_A_SLICE = 60
LINES_A_SLICE = 200
TRACE_LINES_A_SLICE = 2000


def slices(problem: Problem) -> list[Window]:
    """Stretches that double in length away from the alert.

    A source returns only its newest matches, so one query over the whole window would show no baseline at all.
    """
    window, edges = problem.window, {problem.window.start, problem.window.end}
    for offset in (timedelta(seconds=seconds) for seconds in slice_offsets(problem.range_seconds, window.seconds)):
        edges |= {edge for edge in (problem.fired_at - offset, problem.fired_at + offset) if edge in window}
    return [Window(start=start, end=end) for start, end in pairwise(sorted(edges))]


def metric_query(problem: Problem, signal: str, services: Sequence[Identity], window: Window) -> MetricQuery:
    rule = problem.rule
    known_range = rule and (rule.ranges.short if rule.ranges else range_of(rule.expression))
    rate = min(problem.range_seconds, DEFAULT_RATE_SECONDS) if known_range else DEFAULT_RATE_SECONDS
    return MetricQuery(
        signal=signal,
        window=window,
        services=tuple(services),
        step_seconds=problem.step_seconds,
        rate_seconds=max(rate, problem.step_seconds),
    )


def services_in(table: pl.DataFrame) -> list[Identity]:
    """The busiest first."""
    counts = table.group_by(IDENTITY_COLUMNS).len().sort("len", *IDENTITY_COLUMNS, descending=True)
    return [Identity(*row) for row in counts.drop("len").iter_rows()]
