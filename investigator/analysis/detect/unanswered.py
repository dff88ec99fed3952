"""Calls that succeed although the callee leaves no span, where it used to leave one."""

from collections.abc import Iterator

import numpy as np

from investigator.analysis.detect.calls import Calls
from investigator.analysis.detect.change_points import AlertClock, ChangePoint, Flags, Ints, find_change_point
from investigator.analysis.detect.samples import samples_by_key
from investigator.analysis.detect.spans import NONE, Spans

_CERTAIN = 0.5  # The newest traces of any sample lack spans that are still on their way.


def vanished_callees(spans: Spans, calls: Calls, clock: AlertClock) -> dict[int, ChangePoint]:
    """By the callee's number."""
    return dict(rises_in_unanswered(spans, calls, calls.callee != NONE, calls.callee, clock))


def rises_in_unanswered(
    spans: Spans, calls: Calls, among: Flags, key: Ints, clock: AlertClock
) -> Iterator[tuple[int, ChangePoint]]:
    succeeded = calls.is_call & ~spans.failed
    unanswered = succeeded & among & ~calls.answered
    if not unanswered.any():
        return
    wanted = succeeded & (among | calls.answered) & np.isin(key, key[unanswered])
    for samples in samples_by_key(spans, wanted, key, unanswered.astype(np.float64)):
        change_point = find_change_point(samples.times, samples.total > 0, clock)
        if change_point and change_point.certainty > _CERTAIN:
            yield samples.key, change_point
