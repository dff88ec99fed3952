"""The whole fleet at two instants, which costs a fraction of a range, to see which services changed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

import polars as pl

from connectors.core.telemetry.callers_view import AT_CALLERS
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import MetricQuery, QueryResult, Window
from connectors.core.telemetry.tables import IDENTITY_COLUMNS, SECOND, to_nanoseconds
from investigator.analysis.gather.plan import metric_query
from investigator.domain.problem import Problem

# For each signal, the level below which a change does not matter.
_FLOORS = {
    "error_ratio": 0.005,
    "latency_mean": 0.005,
    AT_CALLERS["error_ratio"]: 0.005,
    AT_CALLERS["latency_mean"]: 0.005,
    "request_rate": 1,
    "cpu_cores": 0.1,
    "memory_bytes": 64 * 2**20,
    "restarts": 0,
    "up": 0.1,
    "connection_utilization": 0.5,
    "missing_brokers": 0.5,
    "rejected_writes_rate": 0.1,
    "lock_waits": 2,
    "filesystem_utilization": 0.5,
}
_SUSPECT_RATIO = 1.5
_RESTART_RATIO = 3  # A running count has no ratio. A restart ranks like a clear change, below an outage.
_OF_REQUESTS = ("error_ratio", "latency_mean", "request_rate", *AT_CALLERS.values())
_OF_LOAD = ("request_rate", "cpu_cores", "memory_bytes")

Levels = dict[Identity, float]


@dataclass(frozen=True)
class Changed:
    """The most changed first."""

    unhealthy: list[Identity]  # They fail, slow down, restart or stop.
    busy: list[Identity]  # They only do more, as some in a large fleet always will.
    silenced: dict[str, float] = field(default_factory=dict)  # For a signal, the share of services in which it stopped.
    unscraped: list[Identity] = field(default_factory=list)  # Some instance of each does not answer Prometheus.

    def __contains__(self, service: Identity) -> bool:
        return any(map(service.may_be, (*self.unhealthy, *self.busy)))


def screening_queries(
    problem: Problem, signals: Collection[str], on_paths: Sequence[Identity] = ()
) -> list[MetricQuery]:
    """Each has two points: at the start of the window, and at the alert.

    Requests have by far the most series, and matter only on a call path, so they are kept to `on_paths` if it is given.
    """
    end = min(problem.fired_at, problem.window.end)
    step = max(1, int((end - problem.window.start).total_seconds()))
    window = Window(start=end - timedelta(seconds=step), end=end)
    queries = (
        metric_query(problem, signal, on_paths if signal in _OF_REQUESTS else (), window)
        for signal in _FLOORS
        if signal in signals
    )
    return [query.model_copy(update={"step_seconds": step}) for query in queries]


def changed_services(queries: Sequence[MetricQuery], results: Sequence[QueryResult]) -> Changed:
    unhealthy: Levels = {}
    busy: Levels = {}
    silenced, unscraped = {}, []
    for query, result in zip(queries, results, strict=True):
        early = pl.col("time") < to_nanoseconds(query.window.start) + query.step_seconds * SECOND // 2
        usual, current = (_levels(query.signal, result.table.filter(part)) for part in (early, ~early))
        if query.signal == "up":
            unscraped = sorted(service for service, value in current.items() if not value)
        if query.signal in ("up", "request_rate") and not result.problem:  # What is gone has no series, not a 0.
            current = dict.fromkeys(usual, 0.0) | current
            if active := [service for service, value in usual.items() if value]:
                silenced[query.signal] = sum(not current[service] for service in active) / len(active)
        for service, value in current.items():
            change = busy if query.signal in _OF_LOAD and value else unhealthy
            if (ratio := _ratio(query.signal, usual.get(service), value)) >= _SUSPECT_RATIO:
                change[service] = max(change.get(service, 0), ratio)
    only_busy = [service for service in _ranked(busy) if service not in unhealthy]
    return Changed(_ranked(unhealthy), only_busy, silenced, unscraped)


def _levels(signal: str, table: pl.DataFrame) -> Levels:
    value = pl.col("value")
    worst = value.min() if signal == "up" else value.sum() if signal in ("request_rate", "restarts") else value.max()
    return {Identity(*row[:3]): row[3] for row in table.group_by(IDENTITY_COLUMNS).agg(worst).iter_rows()}


def _ranked(change: Levels) -> list[Identity]:
    return sorted(change, key=lambda service: (-change[service], service))


def _ratio(signal: str, usual: float | None, value: float) -> float:
    if signal == "restarts":
        return _RESTART_RATIO if value > (usual or 0) else 1
    floor = _FLOORS[signal]
    ratio = max(value, floor) / max(float(signal == "up") if usual is None else usual, floor)
    if signal == "request_rate":  # Traffic follows the time of day, so it has to move further.
        return float(max(ratio, 1 / ratio) ** 0.5)
    return 1 / ratio if signal == "up" else ratio
