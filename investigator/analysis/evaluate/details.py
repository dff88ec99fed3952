"""What `evaluate` needs from an investigation, beyond its report."""

from dataclasses import dataclass, field
from typing import NamedTuple

from connectors.core.telemetry.identity import Identity
from investigator.domain.policy import Policy
from investigator.domain.visibility import Visibility


class SuspectScore(NamedTuple):
    identity: Identity
    group: int
    score: float
    confidence: float


@dataclass(frozen=True)
class RunDetails:
    abnormal: frozenset[Identity] = frozenset()  # All that have an abnormal finding.
    suspects: tuple[SuspectScore, ...] = ()  # All that competed. The report names only the likelier ones.
    services: frozenset[str] = frozenset()  # The names in the telemetry.
    visibility: Visibility | None = None  # None where no telemetry was examined.
    latency_rule: Identity | None = None  # Whom that rule blames.
    policy: Policy = field(default_factory=Policy)  # A saved recording has its own.
