"""Telemetry that stops everywhere at once. That is a failure of the monitoring, not of the services."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SECOND, to_datetime
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.coverage import Blackout
from investigator.domain.finding import Finding
from investigator.domain.problem import ALERT_EXPRESSION

_LEAST_SERVICES = 3
_NEARLY_ALL = 0.8
_AT_ONCE = 90 * SECOND  # Targets are scraped in turn, over a minute or so.
_SHORTEST = 90 * SECOND  # Any source lags a little.
_LINGERING = timedelta(minutes=6)  # A gauge outlasts its last scrape by longer than a rate does.


def find_blackout(view: TelemetryView) -> Blackout | None:
    silenced = view.telemetry.cluster.silenced
    for signal in (None, "up", "request_rate"):
        # In a large fleet, the services that get detailed queries were picked for having changed.
        if silenced and (silenced.get(signal, 0) if signal else max(silenced.values())) < _NEARLY_ALL:
            continue
        heard, step = _last_heard(view, signal)
        until = view.clock.fired_at - max(_SHORTEST, thresholds.SILENT_STEPS * step)
        ended = sorted(time for time in heard.values() if time <= until)
        if not ended:
            continue
        # Services that were retired earlier are neither for it nor against it.
        since = max(ended, key=lambda start: (sum(start <= time <= start + _AT_ONCE + step for time in ended), start))
        dark = sorted(
            service for service, time in heard.items() if since <= time <= min(until, since + _AT_ONCE + step)
        )
        reporting = sum(time >= since for time in heard.values())
        if len(dark) >= max(_LEAST_SERVICES, _NEARLY_ALL * reporting) and not _went_with_a_node(view, dark):
            others = (times for times in (view.spans.trace_times, view.lines.time) if len(times))
            total = not any(times.max() > since + 2 * _AT_ONCE + step for times in others)
            return Blackout(since=to_datetime(since), services=tuple(dark), reporting=reporting, total=total)
    return None


def without_blackout_effects(findings: Sequence[Finding], blackout: Blackout | None) -> list[Finding]:
    if blackout is None:
        return list(findings)

    def is_echo(finding: Finding) -> bool:
        with_it = finding.onset is not None and abs(finding.onset - blackout.since) <= _LINGERING
        is_absence = "blackout" in finding.traits.caused_by or finding.normal
        is_dark = with_it or finding.subject in blackout.services
        return is_absence and is_dark and finding.source == "metrics" and not finding.query

    return [finding for finding in findings if not is_echo(finding)]


def _last_heard(view: TelemetryView, signal: str | None) -> tuple[dict[Identity, int], int]:
    """With no signal, by any series. The alert's own expression may go on, as one that counts absences does."""
    heard: dict[Identity, int] = defaultdict(int)
    step = 0
    for series in view.series:
        own = "up" if series.signal == "exporter_up" else series.signal
        is_wanted = own == signal if signal else own != ALERT_EXPRESSION
        if is_wanted and heard.get(series.service, 0) < view.clock.fired_at:
            times = series.times[: series.around(view.clock).stop]
            # An `up` with no instance is no scrape's, so something that still reports says that the service is down.
            if series.signal == "exporter_up" or (series.signal == "up" and series.instance):
                times = times[np.flatnonzero(series.values[: len(times)])]
            if len(times):
                heard[series.service] = max(heard[series.service], int(times[-1]))
                step = max(step, series.step)
    return heard, step


def _went_with_a_node(view: TelemetryView, dark: Sequence[Identity]) -> bool:
    cluster = view.telemetry.cluster
    down = {node.ref.name for node in cluster.nodes if "Ready" in node.conditions}
    stranded = {cluster.service_of(pod.ref).name for pod in cluster.pods if pod.node in down}
    return sum(service.name in stranded for service in dark) >= _NEARLY_ALL * len(dark)
