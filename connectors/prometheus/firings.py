"""Past alerts, from the ALERTS series that Prometheus writes as it evaluates its rules."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from connectors.core.errors import SourceError
from connectors.core.telemetry.queries import Window
from connectors.prometheus.client import Prometheus
from connectors.prometheus.promql import any_of, label_name, quoted
from connectors.prometheus.replies import stretches

_STEP = 60
_A_QUERY = timedelta(days=1)
_SAME_FIRING_SECONDS = 5 * 60  # Rules are evaluated at least this often, or their series would go stale.


@dataclass(frozen=True)
class Firing:
    labels: dict[str, str]
    start: datetime  # Up to a minute late.
    end: datetime | None  # None while it goes on.


def firings_in(prometheus: Prometheus, window: Window, names: Sequence[str] = ()) -> list[Firing]:
    """Oldest first. Those that were firing already have the window's start. Raises SourceError."""
    named = f',alertname=~"{quoted(any_of(names))}"' if names else ""
    promql = f'count_over_time(ALERTS{{alertstate="firing"{named}}}[{_STEP}s])'
    first = window.end - timedelta(seconds=_STEP * math.ceil(window.seconds / _STEP))
    moments: dict[tuple[tuple[str, str], ...], set[float]] = defaultdict(set)
    for day in range(math.ceil((window.end - first) / _A_QUERY)):
        part = Window(start=first + day * _A_QUERY, end=min(first + (day + 1) * _A_QUERY, window.end))
        matrix = prometheus.range(promql, part, _STEP)
        if matrix.warning:
            raise SourceError(f"answered only in part: {matrix.warning}")
        for series in matrix.series:
            labels = tuple(sorted(pair for pair in series.metric.items() if pair[0] not in ("__name__", "alertstate")))
            moments[labels].update(series.points[:, 0].tolist())
    found = [
        Firing(
            dict(labels),
            window.start if run[0] - first.timestamp() < _SAME_FIRING_SECONDS else datetime.fromtimestamp(run[0], UTC),
            None if window.end.timestamp() - run[-1] < _STEP else datetime.fromtimestamp(run[-1], UTC),
        )
        for labels, times in moments.items()
        for run in stretches(np.array(sorted(times)), _SAME_FIRING_SECONDS)
    ]
    return sorted(found, key=lambda firing: (firing.start, sorted(firing.labels.items())))


def exact_start(prometheus: Prometheus, firing: Firing) -> datetime:
    """To the second. Raises SourceError."""
    matchers = "".join(f',{label_name(key)}="{quoted(value)}"' for key, value in firing.labels.items())
    window = Window(start=firing.start - timedelta(seconds=_STEP), end=firing.start)
    matrix = prometheus.range(f'count_over_time(ALERTS{{alertstate="firing"{matchers}}}[{_STEP}s])', window, 1)
    times = [series.points[0, 0] for series in matrix.series if len(series.points)]
    return datetime.fromtimestamp(min(times), UTC) if times else firing.start
