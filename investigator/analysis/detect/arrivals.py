"""A surge, seen in how closely requests follow each other.

A request counter counts a request when it ends, so it understates a surge that the system cannot keep up with.
The spacing of traces does not, and it holds in a sample of the newest ones too, once the time between the samples
is taken out.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from connectors.core.telemetry.tables import SECOND
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.change_points import AlertClock, ChangePoint, Ints, find_change_point, median, scale
from investigator.analysis.detect.samples import Samples, samples_by_key
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType
from investigator.domain.slices import slice_offsets

_RUN = 10  # The time that this many requests take is steady, where the time between two is not.
_MOSTLY = 0.6
_MIN_GROWTH, _FULL_GROWTH = 2.5, 5
# Tail sampling keeps more traces when requests go bad, which looks the same. So a counter has to show some of the
# rise, or good requests have to come faster too. With neither, it is as likely as not.
_COUNTED_GROWTH = 1.2
_GOOD_GROWTH = 1.5
_UNCONFIRMED = 0.42  # At this strength a surge and the service that it seems to overload score about alike.


def detect_arrivals(view: TelemetryView, findings: Sequence[Finding]) -> Iterator[Finding]:
    spans = view.spans
    counted = {finding.subject for finding in findings if finding.check == FindingType.TRAFFIC and not finding.normal}
    belief, entry_services = 0.0, set()
    for samples in samples_by_key(spans, spans.root, spans.service, spans.seconds):
        entry_services.add(samples.key)
        if view.service_index[samples.key] in counted:
            belief = 1
        elif (surge := _surge(view, samples)) and (confirmed := _confirmation(view, samples, surge)):
            belief = max(belief, confirmed)
            yield _finding(view, samples, surge, confirmed)
    if belief:  # Follow it inward, to the services that it may have overloaded.
        for samples in samples_by_key(spans, spans.entry, spans.service, spans.seconds):
            unknown = samples.key not in entry_services and view.service_index[samples.key] not in counted
            if unknown and (surge := _surge(view, samples)):
                yield _finding(view, samples, surge, belief)


def _slice_edges(times: Ints, clock: AlertClock) -> Iterator[int]:
    farthest = max(clock.fired_at - times[0], times[-1] - clock.fired_at) / SECOND
    for offset in slice_offsets(clock.range_seconds, farthest):
        yield from (clock.fired_at + side * round(offset * SECOND) for side in (-1, 1))


def _sampled_time(times: Ints, clock: AlertClock) -> Ints:
    """The times, with the wait from one slice's sample to the next cut down to a usual wait.

    That wait shows how long the slice is, and slices grow shorter toward the alert.
    """
    waits = np.diff(times)
    between = np.zeros(len(waits), dtype=np.bool_)
    for edge in _slice_edges(times, clock):
        # A source may round the end of a slice up to a whole second.
        first, stop = np.maximum(times.searchsorted((edge - 1, edge + SECOND), "right") - (1, 0), 0)
        if len(near := waits[first:stop]):
            between[first + near.argmax()] = True
    within = np.flatnonzero(~between)
    for index in np.flatnonzero(between):
        at = int(within.searchsorted(index))
        if len(beside := waits[within[max(at - _RUN, 0) : at + _RUN]]):
            waits[index] = min(waits[index], beside.mean())
    return np.concatenate(([0], waits.cumsum()))


def _runs(view: TelemetryView, samples: Samples) -> Ints:
    times = _sampled_time(samples.times, view.clock)
    return times[_RUN:] - times[:-_RUN]


def _surge(view: TelemetryView, samples: Samples) -> ChangePoint | None:
    times = samples.times
    if len(times) < 5 * _RUN:
        return None
    took = _runs(view, samples)
    quick = took < median(took[: len(took) // 4].astype(np.float64)) / _MIN_GROWTH
    hits = np.concatenate((np.zeros(_RUN, dtype=np.bool_), quick))
    change_point = find_change_point(times, hits, view.clock)
    if (
        not change_point
        or change_point.share_before > 0.1
        or change_point.episodes
        or change_point.hits_during < 2 * _RUN
        or change_point.start <= _RUN
    ):
        return None
    # Chance alone packs a few runs close together. It does not do so to most of them.
    return change_point if change_point.share_during >= _MOSTLY else None


def _finding(view: TelemetryView, samples: Samples, change_point: ChangePoint, belief: float) -> Finding:
    service = view.service_index[samples.key]
    took = np.maximum(_runs(view, samples), 1) / SECOND
    start, stop = change_point.start - _RUN, change_point.stop - _RUN
    usual, now = median(took[:start]), median(took[start:stop])
    strength = (0.5 + scale(usual / now, _MIN_GROWTH, _FULL_GROWTH) / 2) * belief
    rates = f"{wording.number(_RUN / now)} traced requests/s, up from {wording.number(_RUN / usual)}"
    fields = {"growth": round(usual / now, 4), "operation": None, "traces": ()}
    summary = f"{service} receives {rates}"
    return samples.finding(FindingType.TRAFFIC, service, strength, summary, change_point, **fields)


def _confirmation(view: TelemetryView, samples: Samples, change_point: ChangePoint) -> float:
    service, onset = view.service_index[samples.key], int(samples.times[change_point.start])
    if rates := view.series_of(service, "request_rate"):
        before = sum(series.level_between(0, onset) or 0 for series in rates)
        peak = sum(float(series.values[series.times >= onset].max(initial=0)) for series in rates)
        return float(peak >= before * _COUNTED_GROWTH)
    slow_from = median(samples.mean[: change_point.start]) * thresholds.MIN_SLOWDOWN
    good = (samples.mean < slow_from) & ~view.spans.failed[samples.row]
    times = _sampled_time(samples.times, view.clock)
    usual = np.count_nonzero(good[: change_point.start]) / max(times[change_point.start], 1)
    now = np.count_nonzero(good[change_point.during]) / max(times[change_point.stop - 1] - times[change_point.start], 1)
    return 1 if now >= usual * _GOOD_GROWTH else _UNCONFIRMED
