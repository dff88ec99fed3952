"""When a suggested rollback may be carried out, and the request that a person decides on."""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from connectors.core.config.secrets import SecretFile, SettingsWithSecrets
from connectors.core.errors import requiring
from connectors.core.http.settings import HeaderValue, check_url
from investigator.domain.report import Action
from investigator.domain.user_input import Person

SERVICE = "investigator"  # Who acts, where no person does.
_DAY = 86_400
_RETRY_SECONDS = 5.0
_WORKLOAD = re.compile(r"[a-z0-9-]+/[a-z0-9.-]+")
_NAMED_IN_FULL = requiring(
    lambda names: all(map(_WORKLOAD.fullmatch, names)), "expected each as NAMESPACE/DEPLOYMENT, with no wildcard"
)

State = Literal[
    "not_offered", "waiting", "approved", "acting", "rolled_back", "rejected", "expired", "withdrawn", "void", "failed"
]
Recovery = Literal["checking", "recovered", "not_recovered", "unknown"]
Choice = Literal["approve", "reject"]


class RollbackSettings(SettingsWithSecrets, frozen=True):
    enabled: bool = False
    """Whether rollbacks are offered for approval. It needs `token` and `kubernetes`."""
    workloads: Annotated[tuple[str, ...], _NAMED_IN_FULL] = ()
    """Each `NAMESPACE/DEPLOYMENT` that may be rolled back, with no wildcards."""
    min_confidence: float = Field(default=0.85, ge=0.85, le=1)
    """The confidence needed that the change broke the service. It can only be raised."""
    approver_token: HeaderValue | None = None
    """The only token that can decide. It must differ from those that Alertmanager and pipelines hold."""
    approver_token_file: SecretFile | None = None
    url: Annotated[str, AfterValidator(check_url)] | None = None
    """Another name for `external_url`, which wins."""
    expire_seconds: float = Field(default=1800, gt=0, le=_DAY)
    """How long a request waits for a decision."""
    act_within_seconds: float = Field(default=300, gt=0, le=_DAY)
    """How long the service may take to act on an approval."""
    recover_within_seconds: float = Field(default=900, gt=0, le=_DAY)
    """How long it checks for a recovery."""
    quiet_seconds: float = Field(default=120, gt=0, le=3600)
    """How long the alert's expression must be false to count as recovered."""
    check_every_seconds: float = Field(default=30, gt=0, le=3600)
    """The time between those checks."""


class Decision(BaseModel, frozen=True, extra="forbid"):
    by: Person
    note: str | None = Field(default=None, max_length=2000)


class AuditEvent(BaseModel, frozen=True):
    time: AwareDatetime
    who: str
    what: str
    outcome: str
    detail: str | None = None


class Rollback(BaseModel, frozen=True):
    id: str
    incident_id: str
    action: Action
    state: State
    reason: str | None = None  # Why it is in this state, or what the check of the symptom saw.
    created_at: AwareDatetime
    deadline: AwareDatetime | None = None  # Of what is under way: the decision, the rollback or the recovery.
    decided_by: str | None = None
    rolled_back_at: AwareDatetime | None = None
    recovery: Recovery | None = None
    audit: list[AuditEvent] = Field(default_factory=list)

    @property
    def title(self) -> str:
        target, version = self.action.target, self.action.to_version
        if target is None:
            return f"{self.action.service} to {version or 'its previous version'}"
        revisions = f"{target.namespace}/{target.deployment} from revision {target.from_revision}"
        cluster = f" in cluster {target.cluster}" if target.cluster else ""
        return f"{revisions} to {target.to_revision}" + (f" (version {version})" if version else "") + cluster

    @property
    def standing(self) -> str:
        """The state in words."""
        words = ", ".join(filter(None, (self.state, self.recovery))).replace("_", " ")
        return f"{words}: {self.reason}" if self.reason else words

    def seconds_to_next_turn(self, settings: RollbackSettings, now: datetime) -> float | None:
        """None once it has ended."""
        if self.deadline is None:
            return None
        wait = left = max(0.0, (self.deadline - now).total_seconds())
        if self.state == "approved":
            wait = 0
        elif self.state == "acting":
            wait = _RETRY_SECONDS
        elif self.rolled_back_at:
            too_soon = settings.quiet_seconds - (now - self.rolled_back_at).total_seconds()
            wait = too_soon if too_soon > 0 else settings.check_every_seconds
        return min(wait, left)


class Rollbacks(BaseModel, frozen=True):
    rollbacks: list[Rollback]


class DecisionResult(BaseModel, frozen=True):
    """What came of a decision. Only an accepted one changed anything."""

    outcome: Literal["accepted", "repeated", "refused"]
    detail: str
    rollback: Rollback
