"""What people tell an investigation: hints for one incident, and what their feedback on earlier ones adds up to."""

from dataclasses import replace

from pydantic import BaseModel, Field

from connectors.core.telemetry.identity import Identity
from investigator.domain import wording
from investigator.domain.hypothesis import Kind

MAX_HINTS = 10
# Less than a quarter of what one clear finding is worth, so feedback only decides between near equals.
MAX_ADJUSTMENT = 0.75


class Hints(BaseModel, frozen=True):
    rule_out: tuple[Identity, ...] = Field(default=(), max_length=MAX_HINTS)
    look_at: tuple[Identity, ...] = Field(default=(), max_length=MAX_HINTS)

    def __bool__(self) -> bool:
        return bool(self.rule_out or self.look_at)

    def __str__(self) -> str:
        parts = (("rule out", self.rule_out), ("look at", self.look_at))
        return "; ".join(f"{verb} {wording.listed(names, MAX_HINTS)}" for verb, names in parts if names)

    def rules_out(self, service: Identity) -> bool:
        return any(is_meant(typed, service) for typed in self.rule_out)

    def names(self, service: Identity) -> bool:
        return any(is_meant(typed, service) for typed in (*self.rule_out, *self.look_at))


class PriorAdjustment(BaseModel, frozen=True):
    """A shift of the prior that a service is the cause, or with `kind`, that this is its mechanism."""

    service: Identity
    kind: Kind | None = None
    log_odds: float = Field(ge=-MAX_ADJUSTMENT, le=MAX_ADJUSTMENT)


class Guidance(BaseModel, frozen=True):
    hints: Hints = Hints()
    leanings: tuple[PriorAdjustment, ...] = ()


def is_meant(typed: Identity, service: Identity) -> bool:
    """A phone's keyboard makes capitals of its own."""
    return typed.name.casefold() == service.name.casefold() and replace(typed, name=service.name).may_be(service)
