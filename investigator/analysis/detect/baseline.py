"""Which part of the past is calm. Series and shares of requests both take what is usual from that part alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from investigator.analysis.detect import thresholds


@dataclass(frozen=True)
class Baseline:
    calm: NDArray[np.bool_]
    episodes: int  # How often it was this bad before, and calmed down again.
    as_at_first: bool  # It began like this. Where more is not worse, the rise is then a return to normal.

    @classmethod
    def whole(cls, length: int, as_at_first: bool = False) -> "Baseline":
        return cls(np.ones(length, dtype=np.bool_), 0, as_at_first)

    @classmethod
    def of(
        cls, high: NDArray[np.bool_], may_wander: bool = False, as_bad: NDArray[np.bool_] | None = None
    ) -> "Baseline":
        """Of what came before an anomaly. `high` is left out, and `as_bad` marks where that rivals the anomaly.

        `may_wander` says that a healthy service, too, could move so far.
        """
        if not high.any():
            return cls.whole(len(high))
        begins = high.copy()
        begins[1:] &= ~high[:-1]
        episodes = set(begins.cumsum()[high if as_bad is None else high & as_bad].tolist())
        as_at_first = bool(high[0] and 1 in episodes)
        # What was so from the start was not seen to come, and may be the usual.
        if high[0] and (may_wander or 2 * np.count_nonzero(high) > len(high)):
            return cls.whole(len(high), as_at_first)
        return cls(~high, len(episodes), as_at_first)


def novelty(episodes: int) -> float:
    return thresholds.EPISODE_FACTOR**episodes
