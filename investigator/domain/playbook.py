"""A playbook: what may be wrong with a service, how to tell, and what to do."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import BaseModel, Field

from investigator.domain.finding import FindingType, is_among
from investigator.domain.hypothesis import Kind
from investigator.domain.playbook_probes import FindingRule, LogOdds, Rule

Link = Annotated[str, Field(pattern=r"^https?://\S+$")]


def first_match(patterns: Sequence[str], names: Sequence[str]) -> str | None:
    return next((name for pattern in patterns for name in names if fnmatchcase(name.lower(), pattern.lower())), None)


class When(BaseModel, frozen=True, extra="forbid"):
    """Each part that is given must match. `*` in a name matches anything."""

    findings: tuple[FindingType, ...] = Field(
        default=(), description="The service has one of these, of its own making."
    )
    services: tuple[str, ...] = ()
    alerts: tuple[str, ...] = ()

    def matches(self, names: tuple[str, ...], alerts: tuple[str, ...], checks: set[FindingType]) -> bool:
        found = not self.findings or any(is_among(check, self.findings) for check in checks)
        stated = ((self.services, names), (self.alerts, alerts))
        return found and all(first_match(patterns, given) is not None for patterns, given in stated if patterns)


class PlaybookHypothesis(BaseModel, frozen=True, extra="forbid", title="Hypothesis"):
    claim: str = Field(min_length=1, description="A sentence without its full stop.")
    kind: Kind | None = Field(default=None, description="The mechanism that it details. Not for children.")
    prior: LogOdds = -2
    alongside: bool = Field(default=False, description="It can be true together with its siblings.")
    probes: tuple[Rule, ...] = Field(min_length=1)
    advice: str | None = Field(default=None, description="What to do once it is confirmed.")
    command: str | None = Field(default=None, description="The first step of the advice. It is shown, and never run.")
    check: str | None = Field(default=None, description="What a person should check while it is open.")
    prevent: str | None = Field(default=None, description="A follow-up for the postmortem, so that it does not recur.")
    runbook: Link | None = None
    children: tuple["PlaybookHypothesis", ...] = ()

    @property
    def patterns(self) -> set[str]:
        return {pattern for rule in self.probes if isinstance(rule, FindingRule) for pattern in rule.patterns}


class Playbook(BaseModel, frozen=True, extra="forbid"):
    name: str = Field(default="", description="The default is the file's. It replaces a shipped one of that name.")
    description: str = ""
    enabled: bool = True
    when: When = When()
    runbook: Link | None = None
    hypotheses: tuple[PlaybookHypothesis, ...] = ()
