"""What a playbook's probe made of one service."""

from collections.abc import Mapping

from pydantic import BaseModel

from connectors.core.telemetry.identity import Identity
from investigator.domain.finding import Finding
from investigator.domain.playbook_probes import Rule


class ProbeResult(BaseModel, frozen=True):
    finding: Finding  # A normal one, where the probe answered and found nothing.
    facts: dict[str, str] = {}

    @property
    def found(self) -> bool:
        return not self.finding.normal


Question = tuple[Identity, str]
ProbeResults = Mapping[Question, ProbeResult]


def question(subject: Identity, rule: Rule) -> Question:
    return subject, rule.question


class LoopStep(BaseModel, frozen=True):
    """One probe of the loop."""

    name: str
    subject: Identity
    round: int
    rule: Rule | None = None  # None for those that look for the service, which no playbook names.
    fetch: str | None = None  # The key of what it asked the sources.
    reading: ProbeResult | None = None
