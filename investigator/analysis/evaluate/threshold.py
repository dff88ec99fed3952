"""Choosing the confidence that a claim needs, by a bound on the share of claims that are wrong."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from pydantic import BaseModel

from investigator.analysis.evaluate.scores import ScoredReport

CONFIDENCE_LEVEL = 0.95
_Z = NormalDist().inv_cdf(CONFIDENCE_LEVEL)
_THRESHOLDS = [percent / 100 for percent in range(70, 98)]


class ClaimThreshold(BaseModel, frozen=True):
    value: float
    claims: int  # On faults and on false alarms.
    wrong: int
    bound: float  # On the share of wrong claims.
    limit: float

    @property
    def is_within_limit(self) -> bool:
        return self.bound <= self.limit

    @property
    def claims_needed(self) -> int:
        """The fewest that can keep the bound within the limit, if none is wrong."""
        return math.ceil(_Z**2 * (1 - self.limit) / self.limit)


def choose_threshold(cases: Sequence[ScoredReport], weights: Sequence[float], limit: float) -> ClaimThreshold:
    """The lowest whose bound is within the limit, or failing that the one with the lowest bound."""
    outcomes = [
        (max(cause.confidence for cause in case.causes), case.rank != 1, weight)
        for case, weight in zip(cases, weights, strict=True)
        if case.causes
    ]

    def at(value: float) -> ClaimThreshold:
        claims = [(is_wrong, weight) for confidence, is_wrong, weight in outcomes if confidence >= value]
        wrong = [weight for is_wrong, weight in claims if is_wrong]
        bound = wilson_upper_bound(sum(wrong), sum(weight for _, weight in claims))
        return ClaimThreshold(value=value, claims=len(claims), wrong=len(wrong), bound=round(bound, 4), limit=limit)

    return min(map(at, _THRESHOLDS), key=lambda threshold: max(threshold.bound, limit))


def wilson_upper_bound(hits: float, trials: float) -> float:
    """One-sided, on the true share of hits."""
    if not trials:
        return 1
    spread = _Z * math.sqrt(hits * (trials - hits) / trials + _Z**2 / 4)
    return (hits + _Z**2 / 2 + spread) / (trials + _Z**2)
