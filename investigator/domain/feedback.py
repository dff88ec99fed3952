"""What a person says of a report, once they know better."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, BeforeValidator, Field

from connectors.core.telemetry.identity import Identity
from investigator.domain.guidance import is_meant
from investigator.domain.hypothesis import Kind
from investigator.domain.report import Report, Verdict
from investigator.domain.user_input import Person, Prose, TypedService

Rating = Literal["right", "partly", "wrong"]
RATINGS: dict[Rating, str] = {"right": "Right", "partly": "Not quite", "wrong": "Wrong"}


class Feedback(BaseModel, frozen=True, extra="forbid"):
    """A field that is left out keeps what an earlier person gave it."""

    by: Person
    rating: Rating
    revision: int | None = Field(default=None, ge=1, lt=2**31)  # The revision that they saw. By default, the latest.
    service: TypedService = None  # Where the fault really was.
    kind: Annotated[Kind | None, BeforeValidator(lambda value: value or None)] = None
    false_alarm: bool = False
    cause: Prose = ""
    fix: Prose = ""


class Claim(BaseModel, frozen=True):
    """What the report said."""

    verdict: Verdict
    service: Identity | None = None
    kind: Kind | None = None
    confidence: float = 0


class StoredFeedback(Feedback, frozen=True, extra="ignore"):
    """Feedback as it is stored. An incident's latest one counts."""

    cause: str = ""  # Masking may have made these longer than a person may type.
    fix: str = ""
    incident_id: str
    time: AwareDatetime
    claim: Claim
    unaided: Claim  # That of the latest revision without a hint. A hint that found the answer earns the method nothing.
    alerting: list[str]  # The alerts' services, or their names where they have none.

    @property
    def was_healthy(self) -> bool:
        agreed = self.rating == "right" and self.claim.verdict == "no_anomaly"
        return self.false_alarm or (agreed and self.service is None)

    @property
    def true_service(self) -> Identity | None:
        """None if nothing was wrong, or if no one said where the fault was."""
        claimed = self.claim.service
        if self.was_healthy or (self.service is None and self.rating == "wrong"):
            return None
        return claimed if self.service is None or (claimed and is_meant(self.service, claimed)) else self.service

    @property
    def true_kind(self) -> Kind | None:
        kind = self.kind or (self.claim.kind if self.rating == "right" else None)
        return kind if self.true_service and kind != "unknown" else None

    @property
    def named_the_service(self) -> bool:
        service = self.true_service
        return service is not None and self.unaided.service is not None and is_meant(service, self.unaided.service)

    @property
    def subject(self) -> str:
        """The report that it is about, where that is not the one in view."""
        blamed = f"blamed {self.claim.service.name}" if self.claim.service else "named no cause"
        return f"another report, which {blamed},"

    def is_about(self, report: Report | None) -> bool:
        """A later report with the same finding inherits the rating, and one with another does not."""
        return self.claim.service == (report.lead.identity if report and report.lead else None)
