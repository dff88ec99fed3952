"""How a measure has grown."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from connectors.core.telemetry.cluster_objects import Provenance, UsageSeries
from investigator.analysis.detect.change_points import median
from investigator.analysis.detect.series import foot_of_climb, resets_in

_KNEE = 0.03  # The climb has begun once this share of it is done.
_LEVEL_POINTS = 3
_LATELY_SECONDS = 600


@dataclass(frozen=True)
class Growth:
    low: float
    peak: float
    start: float  # In seconds.
    seconds: float
    sudden: bool  # Most of it came in one step, after a level stretch.
    steps: int
    origin: Provenance

    @property
    def began(self) -> datetime:
        return datetime.fromtimestamp(self.start, UTC)

    @property
    def per_second(self) -> float:
        return (self.peak - self.low) / self.seconds if self.seconds else 0


def climbs(series: Sequence[UsageSeries]) -> list[Growth]:
    """One for each stretch between restarts, up to its peak. The oldest first."""
    found = []
    for usage in series:
        times, values = np.array(usage.times), np.array(usage.values)
        resets = resets_in(values)
        for when, run in zip(np.split(times, resets), np.split(values, resets), strict=True):
            top = int(run.argmax())
            low, peak = float(run[: top + 1].min()), float(run[top])
            first = foot_of_climb(run[: top + 1], low, peak, _KNEE)
            rises = np.diff(run[first : top + 1])
            sudden = bool(first >= _LEVEL_POINTS and rises.max(initial=0) >= (peak - low) / 2)
            seconds, steps = when[top] - when[first], int(np.count_nonzero(rises))
            found.append(Growth(float(run[first]), peak, when[first], seconds, sudden, steps, usage.origin))
    return sorted(found, key=lambda climb: climb.start)


def level_at(usage: UsageSeries, moment: datetime) -> float | None:
    """The median of the last minutes before a moment."""
    times, end = np.array(usage.times), moment.timestamp()
    lately = np.array(usage.values)[(times > end - _LATELY_SECONDS) & (times <= end + 60)]
    return median(lately) if len(lately) else None


def above_since(usage: UsageSeries, level: float, moment: datetime) -> datetime | None:
    """None if it has been for as long as the data shows."""
    times, values = np.array(usage.times), np.array(usage.values)
    below = times[(values < level) & (times <= moment.timestamp())]
    later = times[times > below[-1]] if len(below) else below
    return datetime.fromtimestamp(later[0], UTC) if len(later) else None
