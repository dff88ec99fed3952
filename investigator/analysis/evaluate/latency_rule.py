"""A simple rule that the method has to match: blame the service whose latency rose most beyond its callees'."""

import math
import statistics
from collections import defaultdict

import numpy as np

from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.change_points import Floats, Ints
from investigator.analysis.detect.view import TelemetryView

_MEDIAN = "latency_p50"  # The steadiest, so it is used alone where a service has it.
_SIGNALS = (_MEDIAN, "latency_mean", "latency_p90", "latency_p95", "latency_p99")


def blamed_by_latency(view: TelemetryView) -> Identity | None:
    rises = _rises_in_spans(view) | _rises_in_metrics(view)

    def beyond_its_callees(service: Identity) -> float:
        return rises[service] - max([0, *(rises.get(callee, 0) for callee in view.graph.callees(service))])

    return max(sorted(rises), key=beyond_its_callees, default=None)


def _rises_in_metrics(view: TelemetryView) -> dict[Identity, float]:
    """Of each service's worst instance."""
    rises: dict[Identity, dict[str, float]] = defaultdict(dict)
    for series in view.series:
        if series.signal in _SIGNALS and (rise := _log_ratio(series.times, series.values, view)) is not None:
            own = rises[series.service]
            own[series.signal] = max(rise, own.get(series.signal, rise))
    return {service: own.get(_MEDIAN, statistics.fmean(own.values())) for service, own in rises.items()}


def _rises_in_spans(view: TelemetryView) -> dict[Identity, float]:
    if view.telemetry.traces.is_empty():
        return {}
    spans, rises = view.spans, {}
    for number in np.unique(spans.service).tolist():
        served = spans.entry & (spans.service == number)
        if (rise := _log_ratio(spans.time[served], spans.seconds[served], view)) is not None:
            rises[view.service_index[number]] = rise
    return rises


def _log_ratio(times: Ints, seconds: Floats, view: TelemetryView) -> float | None:
    """The mean since the alert's range began, over the median before. A latency of 0 means no requests."""
    is_later, is_measured = times > view.clock.earliest, seconds > 0
    before, during = seconds[is_measured & ~is_later], seconds[is_measured & is_later]
    return math.log(during.mean()) - math.log(np.median(before)) if len(before) and len(during) else None
