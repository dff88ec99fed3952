"""The figures for a set of labelled reports."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from pydantic import BaseModel

from investigator.analysis.evaluate.labels import Label
from investigator.domain.report import Cause

_BANDS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
_BRIER_TOLERANCE = 0.005  # Scores are rounded, and differ in the last digit between machines.


@dataclass(frozen=True)
class ScoredReport:
    label: Label
    causes: Sequence[Cause]
    claims: int  # How many causes the report confirms.
    seconds: float = 0
    error: str | None = None

    @property
    def claimed(self) -> bool:
        return self.claims > 0

    @property
    def rank(self) -> int | None:
        """Where the labelled service stands among the causes, from 1."""
        ranks = (rank for rank, cause in enumerate(self.causes, 1) if self.label.service in _spellings(cause))
        return next(ranks, None)

    @property
    def confidence(self) -> float:
        return self.causes[0].confidence if self.causes else 0

    @property
    def is_miss(self) -> bool:
        return bool(self.error) or (self.rank != 1 if self.label.service else self.claimed)


class Scores(BaseModel, frozen=True):
    faults: int
    top1: int
    top3: int
    kind_labelled: int  # Of the faults whose service is right.
    kind_right: int
    claimed: int
    claimed_wrong: int
    further_claims: int  # Second faults. A label names only one, so these cannot be checked.
    healthy: int
    false_alarms: int
    unreadable: int
    brier: float
    median_seconds: float

    @classmethod
    def of(cls, cases: Sequence[ScoredReport]) -> "Scores":
        faults = [case for case in cases if case.label.service]
        with_kind = [case for case in faults if case.rank == 1 and case.label.kind]
        return cls(
            faults=len(faults),
            top1=sum(case.rank == 1 for case in faults),
            top3=sum(case.rank in (1, 2, 3) for case in faults),
            kind_labelled=len(with_kind),
            kind_right=sum(case.causes[0].kind == case.label.kind for case in with_kind),
            claimed=sum(case.claimed for case in faults),
            claimed_wrong=sum(case.claimed and case.rank != 1 for case in faults),
            further_claims=sum(max(case.claims - 1, 0) for case in cases),
            healthy=len(cases) - len(faults),
            false_alarms=sum(case.claimed for case in cases if not case.label.service),
            unreadable=sum(case.error is not None for case in cases),
            brier=round(statistics.fmean((case.confidence - (case.rank == 1)) ** 2 for case in cases), 3),
            median_seconds=round(statistics.median(case.seconds for case in cases), 2),
        )

    def drops_from(self, before: "Scores") -> Iterator[str]:
        if (self.faults, self.healthy) != (before.faults, before.healthy):
            yield "it has other cases than the baseline had"
        for name in ("top1", "top3", "kind_right", "claimed"):
            if getattr(self, name) < getattr(before, name):
                yield f"{name} fell from {getattr(before, name)} to {getattr(self, name)}"
        for name in ("claimed_wrong", "further_claims", "false_alarms", "brier"):
            if getattr(self, name) > getattr(before, name) + (_BRIER_TOLERANCE if name == "brier" else 0):
                yield f"{name} rose from {getattr(before, name)} to {getattr(self, name)}"


class Band(BaseModel, frozen=True):
    """A row of the reliability table: how often the first cause is right, when its confidence is in this band."""

    low: float
    high: float
    cases: int
    mean_confidence: float
    share_right: float


def reliability(cases: Sequence[ScoredReport]) -> list[Band]:
    bands = []
    for low, high in pairwise(_BANDS):
        if members := [case for case in cases if low <= case.confidence < high or case.confidence == high == 1]:
            mean = round(statistics.fmean(case.confidence for case in members), 3)
            right = round(statistics.fmean(case.rank == 1 for case in members), 3)
            bands.append(Band(low=low, high=high, cases=len(members), mean_confidence=mean, share_right=right))
    return bands


def _spellings(cause: Cause) -> tuple[str, ...]:
    return cause.service, f"{cause.namespace}/{cause.service}", f"{cause.cluster}/{cause.namespace}/{cause.service}"
