"""Past alerts, from the ALERTS series that Prometheus writes as it evaluates its rules."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from connectors.core.errors import SourceError
from connectors.core.telemetry.queries import Window
from connectors.prometheus.client import Prometheus
from connectors.prometheus.promql import any_of, label_name, quoted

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
            window.start if start - first.timestamp() < _SAME_FIRING_SECONDS else datetime.fromtimestamp(start, UTC),
            None if window.end.timestamp() - end < _STEP else datetime.fromtimestamp(end, UTC),
        )
        for labels, times in moments.items()
        for start, end in _stretches(sorted(times))
    ]
    return sorted(found, key=lambda firing: (firing.start, sorted(firing.labels.items())))


def exact_start(prometheus: Prometheus, firing: Firing) -> datetime:
    """To the second. Raises SourceError."""
    matchers = "".join(f',{label_name(key)}="{quoted(value)}"' for key, value in firing.labels.items())
    window = Window(start=firing.start - timedelta(seconds=_STEP), end=firing.start)
    matrix = prometheus.range(f'count_over_time(ALERTS{{alertstate="firing"{matchers}}}[{_STEP}s])', window, 1)
    times = [series.points[0, 0] for series in matrix.series if len(series.points)]
    return datetime.fromtimestamp(min(times), UTC) if times else firing.start


def _stretches(times: Sequence[float]) -> Iterator[tuple[float, float]]:
    breaks = [n for n, (one, other) in enumerate(pairwise(times), 1) if other - one > _SAME_FIRING_SECONDS]
    for start, stop in pairwise([0, *breaks, len(times)]):
        yield times[start], times[stop - 1]
