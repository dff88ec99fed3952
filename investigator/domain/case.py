"""All that people are shown of one incident, on its page, in Slack and in its postmortem."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from pydantic import AwareDatetime, BaseModel

from investigator.domain.alert import Alert, in_focus, inferred_end
from investigator.domain.enrichment import Enrichment
from investigator.domain.feedback import RATINGS, StoredFeedback
from investigator.domain.fix import FixJob
from investigator.domain.guidance import Hints, is_meant
from investigator.domain.incident import Incident
from investigator.domain.links import Runbook
from investigator.domain.report import Report
from investigator.domain.rollback import Rollback
from investigator.domain.visuals import Visuals


class SimilarIncident(BaseModel, frozen=True):
    """An earlier incident with the same findings."""

    id: str
    title: str
    started_at: AwareDatetime
    why: str
    cause: str | None = None  # As a person recorded it.
    fix: str | None = None
    misled: bool = False  # A person marked its report as wrong, so this one may be too.


class TrackRecord(BaseModel, frozen=True):
    """How the reviewed reports of about this confidence fared."""

    band: str
    right: int
    of: int


class InvestigationRequest(BaseModel, frozen=True):
    """A person asked for another investigation."""

    time: AwareDatetime
    by: str
    hints: Hints


class EarlierFinding(BaseModel, frozen=True):
    """A root cause that the latest revision no longer finds, as when a source went down meanwhile."""

    revision: int
    summary: str


class EarlierEnrichment(BaseModel, frozen=True):
    """The model is not asked again while the finding stays the same. Its ids are those of that revision's report."""

    revision: int
    additions: Enrichment


class Case(Incident, frozen=True):
    revision: int | None = None  # The one that `report` is of.
    looking: bool = False  # An investigation is waiting or under way.
    requests: Sequence[InvestigationRequest] = ()
    feedback: Sequence[StoredFeedback] = ()  # Oldest first.
    rollbacks: Sequence[Rollback] = ()
    fixes: Sequence[FixJob] = ()
    similar: Sequence[SimilarIncident] = ()
    recurrences: int = 0  # How many similar incidents there are, shown or not.
    track_record: TrackRecord | None = None
    runbook: Runbook | None = None
    earlier_finding: EarlierFinding | None = None
    earlier_additions: EarlierEnrichment | None = None

    @classmethod
    def of_recording(cls, report: Report, alerts: list[Alert], ended_at: datetime | None) -> "Case":
        return cls(
            id="",
            title=report.title,
            status="closed" if ended_at else "open",
            started_at=min(alert.starts_at for alert in alerts),
            closed_at=ended_at,
            merged_into=None,
            verdict=report.verdict,
            alerts=sorted(alerts, key=lambda alert: alert.starts_at),
            revisions=[],
            report=report,
        )

    @property
    def exhibits(self) -> Visuals:
        return (self.report and self.report.exhibits) or Visuals()

    @property
    def review(self) -> StoredFeedback | None:
        return self.feedback[-1] if self.feedback else None

    @property
    def is_reviewed(self) -> bool:
        return self.review is not None and self.review.is_about(self.report)

    @property
    def is_overruled(self) -> bool:
        """Whether a person has said that the fault was not where this report puts it."""
        review, lead = self.review, self.report.lead if self.report else None
        if review is None or lead is None:
            return self.is_reviewed and review is not None and review.rating == "wrong"
        if truth := review.true_service:
            return not is_meant(truth, lead.identity)
        return self.is_reviewed or review.was_healthy

    @property
    def unknown_subject(self) -> str | None:
        """Why the report may not be about what a person asked for."""
        gaps = self.report.gaps if self.report and self.is_question else ()
        return next((gap.reason for gap in gaps if gap.source == "alert"), None)

    @property
    def marked(self) -> str:
        """As in "Ada marked the report wrong"."""
        review = self.review
        if review is None:
            return ""
        return f"marked {'the report' if self.is_reviewed else review.subject} {RATINGS[review.rating].lower()}"

    @property
    def hints(self) -> Hints:
        return self.requests[-1].hints if self.requests else self.exhibits.hints

    @property
    def failure(self) -> str | None:
        return self.revisions[-1].error if self.revisions else None

    @property
    def is_question(self) -> bool:
        """Whether a person asked, and no alert fired."""
        return bool(self.alerts) and all(alert.is_manual for alert in self.alerts)

    @property
    def resolved_at(self) -> datetime | None:
        return None if self.is_question else self.closed_at

    @property
    def inferred_end(self) -> str | None:
        """Why it may not be over, though it counts as resolved."""
        return inferred_end(self.alerts) if self.resolved_at else None

    @cached_property
    def runbook_url(self) -> str | None:
        urls = (alert.annotations.get("runbook_url", "").strip() for alert in (*in_focus(self.alerts), *self.alerts))
        return next(filter(None, urls), None)
