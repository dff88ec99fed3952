"""What is taken to have happened: the report's finding, as far as no person has corrected it."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from investigator.domain.case import Case
from investigator.domain.guidance import is_meant
from investigator.domain.hypothesis import Kind
from investigator.domain.report import SURE_OF_KIND, Cause, NearbyChange, Report

_SURE = 0.7


class OpenQuestion(str):
    """Something that only people know."""


@dataclass(frozen=True)
class PostmortemFacts:
    case: Case
    report: Report

    @cached_property
    def was_healthy(self) -> bool:
        review = self.case.review
        return review.was_healthy if review else self.report.verdict == "no_anomaly"

    @cached_property
    def cause(self) -> Cause | None:
        """The report's, if it stands by one and no one has overruled it, or if a person has confirmed its lead."""
        review = self.case.review
        if review is None or not (self.case.is_reviewed or review.true_service or review.was_healthy):
            return self.report.lead if self.report.verdict == "root_cause" else None
        truth = review.true_service
        return next((cause for cause in self.report.causes if truth and is_meant(truth, cause.identity)), None)

    @cached_property
    def service(self) -> str | None:
        told = self.case.review.true_service if self.case.review else None
        return told.name if told else self.cause.service if self.cause else None

    @cached_property
    def kind(self) -> Kind | None:
        if self.case.review and self.case.review.true_kind:
            return self.case.review.true_kind
        return self.cause.kind if self.cause and self.cause.kind_confidence >= SURE_OF_KIND else None

    @cached_property
    def holds_in_full(self) -> bool:
        """Whether the report's details still apply."""
        cause = self.cause
        return cause is not None and cause == self.report.lead and self.kind in (None, cause.kind)

    @cached_property
    def onset(self) -> datetime | None:
        """One that is later than the alert only shows when the data began to tell."""
        onset = self.first_sign.onset if self.first_sign else None
        return onset if onset and onset <= self.case.started_at else None

    @cached_property
    def first_sign(self) -> Cause | None:
        """What was measured dates the anomaly, even where it was not the cause."""
        return None if self.was_healthy else self.cause or self.report.lead

    @cached_property
    def further(self) -> list[Cause]:
        """Separate faults at the same time."""
        if self.cause is None or not self.holds_in_full:
            return []
        return [other for other in self.report.causes if other.group != self.cause.group and other.confidence >= _SURE]

    @cached_property
    def triggers(self) -> list[NearbyChange]:
        parts = ("began", "worsened", "restart")
        return [change for change in self.report.changes if change.role in parts and change.service == self.service]
