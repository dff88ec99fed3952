"""Calls that succeed although the callee leaves no span, where it used to leave one."""

from collections.abc import Iterator

import numpy as np

from investigator.detect.calls import Calls
from investigator.detect.rise import AlertClock, Flags, Ints, Rise, find_rise
from investigator.detect.samples import samples_by_key
from investigator.detect.spans import NONE, Spans

_CERTAIN = 0.5  # The newest traces of any sample lack spans that are still on their way.


def vanished_callees(spans: Spans, calls: Calls, clock: AlertClock) -> dict[int, Rise]:
    """By the callee's number."""
    return dict(rises_in_unanswered(spans, calls, calls.callee != NONE, calls.callee, clock))


def rises_in_unanswered(
    spans: Spans, calls: Calls, among: Flags, key: Ints, clock: AlertClock
) -> Iterator[tuple[int, Rise]]:
    succeeded = calls.is_call & ~spans.failed
    unanswered = succeeded & among & ~calls.answered
    if not unanswered.any():
        return
    wanted = succeeded & (among | calls.answered) & np.isin(key, key[unanswered])
    for samples in samples_by_key(spans, wanted, key, unanswered.astype(np.float64)):
        rise = find_rise(samples.times, samples.total > 0, clock)
        if rise and rise.certainty > _CERTAIN:
            yield samples.key, rise
