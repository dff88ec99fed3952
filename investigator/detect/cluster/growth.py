"""How a measure has grown."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from connectors.core.cluster_objects import Origin, Usage
from investigator.detect.rise import median

_RESET = 0.7  # A fall to this share is a restart, or a clean-up.
_KNEE = 0.03  # The climb has begun once this share of it is done.
_LEVEL_POINTS = 3
_LATELY_SECONDS = 600


@dataclass(frozen=True)
class Climb:
    low: float
    peak: float
    start: float  # In seconds.
    seconds: float
    sudden: bool  # Most of it came in one step, after a level stretch.
    steps: int
    origin: Origin

    @property
    def began(self) -> datetime:
        return datetime.fromtimestamp(self.start, UTC)

    @property
    def per_second(self) -> float:
        return (self.peak - self.low) / self.seconds if self.seconds else 0


def climbs(series: Sequence[Usage]) -> list[Climb]:
    """One for each stretch between restarts, up to its peak. The oldest first."""
    found = []
    for each in series:
        times, values = np.array(each.times), np.array(each.values)
        resets = np.flatnonzero(values[1:] < values[:-1] * _RESET) + 1
        for when, run in zip(np.split(times, resets), np.split(values, resets), strict=True):
            top = int(run.argmax())
            low, peak = float(run[: top + 1].min()), float(run[top])
            first = int(np.flatnonzero(run[: top + 1] <= low + _KNEE * (peak - low))[-1])
            rises = np.diff(run[first : top + 1])
            sudden = bool(first >= _LEVEL_POINTS and rises.max(initial=0) >= (peak - low) / 2)
            found.append(
                Climb(
                    float(run[first]),
                    peak,
                    when[first],
                    when[top] - when[first],
                    sudden,
                    int(np.count_nonzero(rises)),
                    each.origin,
                )
            )
    return sorted(found, key=lambda climb: climb.start)


def level_at(usage: Usage, moment: datetime) -> float | None:
    """The median of the last minutes before a moment."""
    times, end = np.array(usage.times), moment.timestamp()
    lately = np.array(usage.values)[(times > end - _LATELY_SECONDS) & (times <= end + 60)]
    return median(lately) if len(lately) else None


def above_since(usage: Usage, level: float, moment: datetime) -> datetime | None:
    """None if it has been for as long as the data shows."""
    times, values = np.array(usage.times), np.array(usage.values)
    below = times[(values < level) & (times <= moment.timestamp())]
    later = times[times > below[-1]] if len(below) else below
    return datetime.fromtimestamp(later[0], UTC) if len(later) else None
