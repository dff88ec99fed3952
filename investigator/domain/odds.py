"""From log-odds to probabilities."""

import math
from collections.abc import Sequence

from pydantic import BaseModel, Field

# However good the evidence looks, the telemetry may not show the true cause.
MAX_CONFIDENCE = 0.98


def shares(scores: Sequence[float]) -> list[float]:
    """Log-odds as probabilities that add up to 1."""
    top = max(scores)
    odds = [math.exp(score - top) for score in scores]
    total = sum(odds)
    return [weight / total for weight in odds]


class Calibration(BaseModel, frozen=True, extra="forbid"):
    """A suspect's log-odds are `scale * score + offset`. The defaults come from `investigator evaluate --fit`."""

    scale: float = Field(default=1.05, gt=0, le=10)
    """The factor on a suspect's score."""
    offset: float = Field(default=0.4, ge=-20, le=20)
    """The log-odds that are added to it."""

    def confidences(self, scores: Sequence[float]) -> list[float]:
        """For rivals that compete with each other and with "none of these", whose log-odds are 0."""
        _, *chances = shares([0, *(self.scale * score + self.offset for score in scores)])
        return [chance * MAX_CONFIDENCE for chance in chances]
