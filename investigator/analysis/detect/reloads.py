"""The reloads of a configuration that a program's own metrics or lines show. No pipeline reports these."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl

from connectors.core.grouping import group_by
from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import IDENTITY_COLUMNS, SECOND, to_datetime
from investigator.analysis.detect.series import Series
from investigator.analysis.detect.service_index import ServiceIndex

_SIGNAL = re.compile(r"reloaded_at$|config_last_reload_success(ful)?_timestamp_seconds$")
# HAProxy's master writes the first, and only its old worker's line reaches syslog. Then nginx, and ingress-nginx.
_RELOADING = (
    r"Reloading HAProxy|stopped \(cumulated conns:"
    r"|\[notice\] [0-9]+#[0-9]+: (signal 1 .{0,40})?reconfiguring|Backend successfully reloaded"
)
_FAILED = r"Loading failure!|\[emerg\] [0-9]+#"  # The old configuration stays in use.
_ONE_RELOAD = timedelta(seconds=10)  # Its lines, its metric and its replicas need not agree more closely.
_CLOCK_SLACK = 300 * SECOND


@dataclass(frozen=True)
class Reload:
    service: Identity
    time: datetime
    source: Literal["metrics", "logs"]
    selection: str

    @property
    def change(self) -> Change:
        service, description = self.service, f"Seen in its own {self.source}"
        place = {"service": service.name[:253], "namespace": service.namespace, "cluster": service.cluster}
        return Change.model_validate({"time": self.time, "type": "reload", "description": description, **place})


def reloads_in(
    series: Sequence[Series], logs: pl.DataFrame, service_index: ServiceIndex
) -> dict[Identity, list[Reload]]:
    """Oldest first."""
    seen = sorted((*_in_metrics(series), *_in_lines(logs, service_index)), key=lambda one: (one.time, one.source))
    return {service: list(_distinct(own)) for service, own in group_by(seen, lambda one: one.service).items()}


def _distinct(reloads: Sequence[Reload]) -> Iterator[Reload]:
    last = None
    for reload in reloads:
        if last is None or reload.time - last > _ONE_RELOAD:
            last = reload.time
            yield reload


def _in_metrics(all_series: Sequence[Series]) -> Iterator[Reload]:
    """Only a new high counts. A first value may be the process's start, and an instance may miss a scrape."""
    for series in (series for series in all_series if _SIGNAL.search(series.signal)):
        highest = np.maximum.accumulate(series.values)
        for point in (np.flatnonzero((np.diff(highest) > 0) & (highest[:-1] > 0)) + 1).tolist():
            stated, seen = int(series.values[point] * SECOND), int(series.times[point])
            if stated >= int(series.times[point - 1]) - _CLOCK_SLACK:
                yield Reload(series.service, to_datetime(min(stated, seen)), "metrics", series.signal)


def _in_lines(logs: pl.DataFrame, service_index: ServiceIndex) -> Iterator[Reload]:
    marked = logs.filter(logs["body"].str.contains(f"{_RELOADING}|{_FAILED}")) if len(logs) else logs
    if marked.is_empty():
        return
    lines = marked.drop_nulls("time").select(*IDENTITY_COLUMNS, "time", pl.col("body").str.contains(_FAILED))
    for origin, own in group_by(lines.rows(), lambda line: line[:3]).items():
        service = service_index.resolve(Identity(*origin))
        failures = [to_datetime(time) for *_, time, failed in own if failed]
        for time in (to_datetime(time) for *_, time, failed in own if not failed):
            if not any(timedelta() <= failure - time <= _ONE_RELOAD for failure in failures):
                yield Reload(service, time, "logs", f"lines of {service} that tell of a reload")
