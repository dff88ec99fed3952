"""A caller that makes more calls for each request than it used to: retries, or a loop."""

from collections.abc import Iterator

import numpy as np

from connectors.core.telemetry.tables import SECOND
from investigator.analysis.detect import thresholds
from investigator.analysis.detect.change_points import Floats, Ints, find_change_point, median, scale
from investigator.analysis.detect.samples import samples_by_key
from investigator.analysis.detect.spans import NONE, Spans, numbered
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType

_NOTICEABLE_GROWTH = 1.3  # Any callee has this much room.
_RARE_BEFORE = 4  # Loops over data run long now and then. That must have become this many times as common.


def detect_amplification(view: TelemetryView) -> Iterator[Finding]:
    spans, calls = view.spans, view.calls
    # By the calling operation, so that a shift towards a heavier kind of request is not taken for a change.
    call_site = numbered(np.where(spans.parent == NONE, NONE, spans.operation[spans.parent]), calls.callee)
    made = (calls.callee != NONE) & (spans.parent != NONE)
    if not made.any():
        return
    # Counted within the calling span. A service that is called more often itself makes no more calls for each.
    batch = numbered(spans.parent, call_site)
    repeats = np.bincount(batch)[batch].astype(np.float64)
    for samples in samples_by_key(spans, made, call_site, repeats):
        counts = repeats[samples.row]
        usual = median(counts[: max(len(counts) // 4, 1)])
        change_point = find_change_point(samples.times, counts >= usual * thresholds.MIN_CALL_GROWTH, view.clock)
        if not change_point or change_point.share_during < _RARE_BEFORE * change_point.share_before:
            continue
        before, now = (
            float(counts[: change_point.start][change_point.baseline.calm].mean()),
            float(counts[change_point.during].mean()),
        )
        growth = now / before
        strength = change_point.certainty * scale(growth, _NOTICEABLE_GROWTH, 2 * thresholds.MIN_CALL_GROWTH)
        if strength <= thresholds.MIN_STRENGTH:
            continue
        caller, callee = view.service_of(samples.row[0]), view.callee_of(samples.row[0])
        # A loop may overload its callee until its first call fails, so it shows best in how the trouble began.
        first_tries = (counts - _retries(spans, batch)[samples.row])[change_point.bad_samples]
        is_loop = first_tries >= usual * thresholds.MIN_CALL_GROWTH
        after_failure = not (is_loop[: thresholds.MIN_BAD_SAMPLES].all() or is_loop.mean() > 0.5)
        summary = (
            f"{caller} {'retries, and ' if after_failure else ''}calls {callee} "
            f"{wording.number(now)} times for each request, up from {wording.number(before)}"
        )
        check = FindingType.RETRIES if after_failure else FindingType.EXTRA_CALLS
        fields = {"peer": callee, "growth": round(growth, 4), "operation": None}
        yield samples.finding(check, caller, strength, summary, change_point, **fields)


def _retries(spans: Spans, batch: Ints) -> Floats:
    """For each span, how many calls of its batch may be retries: each needs a failure of its own before it."""
    # Some clients end a failed call's span only once the next has begun.
    halfway = spans.time + (spans.seconds * SECOND / 2).astype(np.int64)
    first_failure = np.full(batch.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(first_failure, batch[spans.failed], halfway[spans.failed])
    later = np.bincount(batch, spans.time > first_failure[batch])
    return np.minimum(later, np.bincount(batch, spans.failed))[batch].astype(np.float64)
