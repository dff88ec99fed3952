"""The figures for a set of labelled reports."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from pydantic import BaseModel

from connectors.core.grouping import group_by
from connectors.core.telemetry.identity import Identity
from investigator.analysis.evaluate.details import RunDetails
from investigator.analysis.evaluate.labels import Label, is_named
from investigator.domain.report import Cause, Report
from investigator.domain.visibility import VISIBILITIES, Visibility

_BANDS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
_MUST_NOT_FALL = ("top1", "top3", "kind_right", "claimed", "seen", "right_rollbacks")
_MAY_RISE_BY = {
    "claimed_wrong": 0,
    "further_claims": 0,
    "false_alarms": 0,
    "all_clears": 0,
    "wrong_rollbacks": 0,
    "brier": 0.005,  # Scores are rounded, and differ in the last digit between machines.
    "others_seen": 0.5,  # Seeing more of a fault also shows more of its victims.
    "healthy_seen": 0.1,
}


@dataclass(frozen=True)
class ScoredReport:
    label: Label
    causes: Sequence[Cause] = ()
    threshold: float = 1  # The confidence that a claim needs.
    is_all_clear: bool = False
    rollbacks: Sequence[Identity] = ()  # The services for which one is suggested.
    details: RunDetails = field(default_factory=RunDetails)
    seconds: float = 0
    error: str | None = None
    blames_the_rule: bool = False

    @classmethod
    def of(cls, label: Label, report: Report, details: RunDetails, seconds: float) -> "ScoredReport":
        rollbacks = [
            Identity(action.service or "", action.namespace or "", action.cluster or "")
            for action in report.actions
            if action.type == "rollback"
        ]
        threshold, is_all_clear = details.policy.confidence_threshold, report.verdict == "no_anomaly"
        blames = report.blames_the_rule
        return cls(label, report.causes, threshold, is_all_clear, rollbacks, details, seconds, blames_the_rule=blames)

    @property
    def claims(self) -> int:
        """How many causes the report confirms."""
        return sum(cause.confidence >= self.threshold for cause in self.causes)

    @property
    def claimed(self) -> bool:
        return self.claims > 0

    @property
    def is_wrong_claim(self) -> bool:
        """On a fault or on a false alarm."""
        return self.claimed and self.rank != 1

    @property
    def rank(self) -> int | None:
        """Where the labelled service stands among the causes, from 1."""
        ranks = (rank for rank, cause in enumerate(self.causes, 1) if self._is_labelled(cause.identity))
        return next(ranks, None)

    @property
    def seen(self) -> bool:
        """Whether the labelled service has an abnormal finding."""
        return any(map(self._is_labelled, self.details.abnormal))

    @property
    def others_seen(self) -> int:
        return sum(not self._is_labelled(subject) for subject in self.details.abnormal)

    @property
    def confidence(self) -> float:
        return self.causes[0].confidence if self.causes else 0

    @property
    def wrong_rollbacks(self) -> list[Identity]:
        """Those of innocent changes."""
        return [service for service in self.rollbacks if self.label.rollback is False or not self._is_labelled(service)]

    @property
    def has_right_rollback(self) -> bool:
        return bool(self.label.rollback) and any(map(self._is_labelled, self.rollbacks))

    @property
    def latency_rule_is_right(self) -> bool:
        return self.details.latency_rule is not None and self._is_labelled(self.details.latency_rule)

    def _is_labelled(self, subject: Identity) -> bool:
        return bool(self.label.service) and is_named(subject, [self.label.service])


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
    # An older baseline has none of these, and a mean over no recording is None too.
    seen: int | None = None  # Faults whose cause has an abnormal finding.
    others_seen: float | None = None  # The mean count of other services that have one, in a fault.
    healthy_seen: float | None = None  # The same in a healthy recording.
    latency_rule: int | None = None  # Faults whose cause that rule names.
    all_clears: int | None = None  # Faults with the verdict `no_anomaly`, or put down to the alert's rule.
    wrong_rollbacks: int | None = None  # Reports that suggest rolling back an innocent change.
    rollbacks_needed: int | None = None  # Faults whose label says that a rollback is the cure.
    right_rollbacks: int | None = None  # Those of them that got it.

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
            claimed_wrong=sum(case.is_wrong_claim for case in faults),
            further_claims=sum(max(case.claims - 1, 0) for case in cases),
            healthy=len(cases) - len(faults),
            false_alarms=sum(case.claimed for case in cases if not case.label.service),
            unreadable=sum(case.error is not None for case in cases),
            brier=round(statistics.fmean((case.confidence - (case.rank == 1)) ** 2 for case in cases), 3),
            median_seconds=round(statistics.median(case.seconds for case in cases), 2),
            seen=sum(case.seen for case in faults),
            others_seen=_mean_of_others(faults),
            healthy_seen=_mean_of_others([case for case in cases if not case.label.service]),
            latency_rule=sum(case.latency_rule_is_right for case in faults),
            all_clears=sum(case.is_all_clear or case.blames_the_rule for case in faults),
            wrong_rollbacks=sum(bool(case.wrong_rollbacks) for case in cases),
            rollbacks_needed=sum(bool(case.label.rollback) for case in faults),
            right_rollbacks=sum(case.has_right_rollback for case in faults),
        )

    def drops_from(self, before: "Scores") -> Iterator[str]:
        if (self.faults, self.healthy) != (before.faults, before.healthy):
            yield "it has other cases than the baseline had"
        for name in (*_MUST_NOT_FALL, *_MAY_RISE_BY):
            was, now = getattr(before, name), getattr(self, name)
            if was is None or now is None:
                continue
            if name in _MUST_NOT_FALL and now < was:
                yield f"{name} fell from {was} to {now}"
            elif name in _MAY_RISE_BY and now > was + _MAY_RISE_BY[name]:
                yield f"{name} rose from {was} to {now}"


def by_set(cases: Sequence[ScoredReport]) -> dict[str, Scores]:
    return {name: Scores.of(own) for name, own in group_by(cases, lambda case: case.label.set_name).items()}


def by_visibility(cases: Sequence[ScoredReport]) -> dict[Visibility, Scores]:
    groups = group_by(cases, lambda case: case.details.visibility)
    return {visibility: Scores.of(groups[visibility]) for visibility in VISIBILITIES if visibility in groups}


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


def _mean_of_others(cases: Sequence[ScoredReport]) -> float | None:
    return round(statistics.fmean(case.others_seen for case in cases), 2) if cases else None
