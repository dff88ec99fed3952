"""How a rule's threshold lies against the past of what it measures."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel

from connectors.prometheus.thresholds import Operator

ThresholdState = Literal[
    "within_usual_range",  # Ordinary variation crosses it.
    "always_crossed",  # For a day or more, with no change.
    "too_little_history",  # Likewise, but for less. It may as well be a standing fault.
    "not_applied",  # The rule compares with `bool`, and so fires whatever the value.
    "recurring",  # It is far from usual, but has been so before.
    "worse_than_before",  # It has been crossed before, but never as far or for as long.
    "drifted",  # It moved before the investigation's window.
]


class ThresholdHistory(BaseModel, frozen=True):
    state: ThresholdState
    expression: str  # What the rule compares with the threshold.
    operator: Operator
    threshold: float
    level: float  # The worst value around the alert.
    usual_low: float
    usual_high: float
    since: AwareDatetime  # Where the history begins.
    crossings: int  # Before this one. A short one can fall between two readings.
    share_crossed: float  # Of the time.
    longest_crossing_seconds: float
    crossing_seconds: float = 0  # Of this one, so far.

    @property
    def is_unchanged(self) -> bool:
        return self.state not in ("recurring", "worse_than_before", "drifted")

    @property
    def is_past_usual(self) -> bool:
        return self.level > self.usual_high if ">" in self.operator else self.level < self.usual_low

    @property
    def blames_the_rule(self) -> bool:
        return self.state in ("within_usual_range", "not_applied")
