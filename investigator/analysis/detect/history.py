"""A baseline for series that begin late, borrowed from older instances of the service."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from investigator.analysis.detect import thresholds
from investigator.analysis.detect.change_points import Floats, Ints
from investigator.analysis.detect.series import Series

_SHARES_OF_FAILURES = ("error_ratio", "rejected_ratio")
# These add up over instances, or count from each one's start.
_OWN_PAST_ONLY = ("request_rate", "restarts", "up", "exporter_up")


def with_history(of_service: Sequence[Series]) -> list[Series]:
    """A rollout replaces every instance, and the new ones must be compared with the old ones."""
    oldest: dict[str, Series] = {}
    for series in sorted(of_service, key=lambda series: (series.times[0], -len(series.times))):
        oldest[series.signal] = _continued(oldest.get(series.signal, series), series)
    first_of_all = next(iter(oldest.values()))
    extended = []
    for series in of_service:
        earliest = oldest[series.signal]
        if series.signal in _OWN_PAST_ONLY:
            extended.append(series)
            continue
        whole = _preceded(series, earliest.times, earliest.values)
        if series.signal in _SHARES_OF_FAILURES:  # Such a series often does not exist until the first failure.
            whole = _preceded(whole, first_of_all.times, np.zeros(len(first_of_all.times)))
        extended.append(whole)
    return extended


def _continued(series: Series, successor: Series) -> Series:
    """After several rollouts, the oldest instance alone would leave a hole in the past."""
    if successor.times[-1] <= series.times[-1]:
        return series
    later = successor.times > series.times[-1]
    times, values = np.append(series.times, successor.times[later]), np.append(series.values, successor.values[later])
    return replace(series, times=times, values=values)


def _preceded(series: Series, times: Ints, values: Floats) -> Series:
    count = int(times.searchsorted(series.times[0])) if times[0] < series.times[0] else 0
    if count <= thresholds.SILENT_STEPS:
        return series
    return replace(
        series,
        times=np.concatenate((times[:count], series.times)),
        values=np.concatenate((values[:count], series.values)),
        extremes=None,
        inherited=series.inherited + count,
    )
