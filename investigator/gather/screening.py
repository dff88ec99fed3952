"""The whole fleet at two instants, which costs a fraction of a range, to see which services changed."""

from collections.abc import Collection, Sequence

import polars as pl

from connectors.core.identity import Identity
from connectors.core.queries import MetricQuery, Result, Window
from connectors.core.tables import IDENTITY_COLUMNS
from investigator.domain.problem import Problem
from investigator.gather.plan import metric_query

# For each signal, the level below which a change does not matter.
_FLOORS = {
    "error_ratio": 0.005,
    "latency_mean": 0.005,
    "request_rate": 1,
    "cpu_cores": 0.1,
    "memory_bytes": 64 * 2**20,
    "restarts": 0,
    "up": 0.1,
}
_SUSPECT_RATIO = 1.5
_RESTART_RATIO = 3  # A running count has no ratio. A restart ranks like a clear change, below an outage.

Levels = dict[Identity, float]


def screening_queries(problem: Problem, signals: Collection[str]) -> list[MetricQuery]:
    moments = (problem.window.start, min(problem.fired_at, problem.window.end))
    return [
        metric_query(problem, signal, (), Window(start=moment, end=moment))
        for signal in _FLOORS
        if signal in signals
        for moment in moments
    ]


def changed_services(queries: Sequence[MetricQuery], results: Sequence[Result]) -> list[Identity]:
    """The most changed first."""
    change: Levels = {}
    for query, before, now in zip(queries[0::2], results[0::2], results[1::2], strict=True):
        usual, current = levels(query.signal, before), levels(query.signal, now)
        if query.signal in ("up", "request_rate") and not now.problem:  # A target that is gone has no series, not a 0.
            current = dict.fromkeys(usual, 0.0) | current
        for service, value in current.items():
            change[service] = max(change.get(service, 0), _ratio(query.signal, usual.get(service), value))
    return sorted((each for each in change if change[each] >= _SUSPECT_RATIO), key=lambda each: (-change[each], each))


def levels(signal: str, result: Result) -> Levels:
    value = pl.col("value")
    worst = value.min() if signal == "up" else value.sum() if signal in ("request_rate", "restarts") else value.max()
    return {Identity(*row[:3]): row[3] for row in result.table.group_by(IDENTITY_COLUMNS).agg(worst).iter_rows()}


def _ratio(signal: str, usual: float | None, value: float) -> float:
    if signal == "restarts":
        return _RESTART_RATIO if value > (usual or 0) else 1
    floor = _FLOORS[signal]
    ratio = max(value, floor) / max(float(signal == "up") if usual is None else usual, floor)
    if signal == "request_rate":  # Traffic follows the time of day, so it has to move further.
        return float(max(ratio, 1 / ratio) ** 0.5)
    return 1 / ratio if signal == "up" else ratio
