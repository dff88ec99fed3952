"""The probes that a playbook can name, and what each result counts for."""

import re
from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from connectors.core.errors import requiring
from connectors.core.telemetry.changes import ChangeType
from investigator.domain.error_words import ErrorClass
from investigator.domain.finding import FACTS as FINDING_FACTS
from investigator.domain.finding import Direction, FindingType

LogOdds = Annotated[float, Field(ge=-10, le=10)]


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]
_FACTS = ", ".join(sorted(FINDING_FACTS))
_Fact = Annotated[str, requiring(lambda name: name in FINDING_FACTS, f"no such fact; there are {_FACTS}")]


class _ProbeRule(BaseModel, frozen=True, extra="forbid"):
    FACTS: ClassVar[tuple[str, ...]] = ()

    found: LogOdds = Field(description="Added to the hypothesis's log-odds if the probe finds what it looks for.")
    absent: LogOdds = Field(default=0, description="Added if it answers and finds nothing. A failure adds nothing.")
    implicates: float = Field(default=0, ge=0, le=6, description="Added to the service's own log-odds if it finds it.")

    @property
    def facts(self) -> tuple[str, ...]:
        """The placeholders that it can fill."""
        return self.FACTS

    @cached_property
    def question(self) -> str:
        """Rules that differ only in their weights share one answer."""
        return repr([(name, value) for name, value in self if name not in _ProbeRule.model_fields])


class Movement(BaseModel, frozen=True, extra="forbid"):
    signal: Pattern | None = Field(default=None, description="A regular expression for the metric's name.")
    direction: Direction


class FindingRule(_ProbeRule, frozen=True):
    """Something that was already measured about the service. One finding must match each part that is given."""

    FACTS = ("operation", "instance", "peer", "signal", *FINDING_FACTS)

    probe: Literal["finding"]
    checks: tuple[FindingType, ...] = Field(
        default=(), description="With none, any. See docs/reference/playbooks.md for each."
    )
    error: Pattern | None = Field(
        default=None, description="For `operation: error`, and the stack trace. Named groups become placeholders."
    )
    error_class: tuple[ErrorClass, ...] = Field(default=(), description="Its error is of one of these classes.")
    moved: tuple[Movement, ...] = Field(default=(), description="Its metric changed in one of these ways.")
    matching: Pattern | None = Field(
        default=None, description="Like `error`, but for the finding's sentence, which a release may reword."
    )
    where: dict[_Fact, Pattern] = Field(
        default={},
        description="A regular expression for each of these facts. See docs/reference/playbooks.md for the facts.",
    )

    @model_validator(mode="after")
    def _looks_for_something(self) -> Self:
        if not self.checks and not self.is_specific:
            raise ValueError("needs checks, error, error_class, moved or where")
        return self

    @property
    def is_specific(self) -> bool:
        """Whether it asks for more than a type of finding."""
        return bool(self.patterns or self.error_class or self.moved)

    @property
    def patterns(self) -> tuple[str, ...]:
        signals = (movement.signal for movement in self.moved)
        return tuple(filter(None, (self.matching, self.error, *signals, *self.where.values())))

    @property
    def facts(self) -> tuple[str, ...]:
        return (*self.FACTS, *(name for pattern in self.patterns for name in re.compile(pattern).groupindex))


class ContrastRule(_ProbeRule, frozen=True):
    """Attribute values that set bad requests apart from good ones."""

    FACTS = ("values",)

    probe: Literal["contrast"]
    requests: Literal["bad", "first_in_queue"] = "bad"


class TraceComparisonRule(_ProbeRule, frozen=True):
    """How slow requests differ from those before the anomaly."""

    FACTS = ("operation", "statement", "table", "blocker")

    probe: Literal["trace_comparison"]
    shows: Literal["slower", "always_slower", "more_often", "queued", "held", "cache_misses"]
    among: Literal["database", "cache", "all"] = "all"


class ChangeRule(_ProbeRule, frozen=True):
    """A change to the service, by the part that it played."""

    FACTS = ("change", "version", "previous_version")

    probe: Literal["change"]
    role: Literal["began", "restart", "worsened"] = "began"
    types: tuple[ChangeType, ...] = ()


class PromqlRule(_ProbeRule, frozen=True):
    """An expression whose value is past a limit, or has risen, during the anomaly."""

    FACTS = ("value", "labels")

    probe: Literal["promql"]
    title: str = Field(min_length=1, description="What it measures.")
    query: str = Field(min_length=1)
    above: float | None = None
    below: float | None = None
    times_usual: float | None = Field(default=None, gt=1)

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.above is None and self.below is None and self.times_usual is None:
            raise ValueError("needs above, below or times_usual")
        return self


class LogSearchRule(_ProbeRule, frozen=True):
    """Lines with one of these phrases, far more often than before."""

    FACTS = ("line",)

    probe: Literal["log_search"]
    phrases: tuple[Annotated[str, Field(min_length=3)], ...] = Field(min_length=1, max_length=20)


class LockWaitsRule(_ProbeRule, frozen=True):
    """PostgreSQL sessions that wait for a lock."""

    FACTS = ("table", "blocker", "pid", "outsider")

    probe: Literal["lock_waits"]


class LongTransactionsRule(_ProbeRule, frozen=True):
    """PostgreSQL transactions that have been open for long."""

    FACTS = ("transaction", "pid")

    probe: Literal["long_transactions"]
    seconds: float = Field(default=30, ge=1)


class ConnectionsRule(_ProbeRule, frozen=True):
    """PostgreSQL has no connection to spare, or none of the service's own is idle."""

    FACTS = ("holder",)

    probe: Literal["connections"]
    of: Literal["server", "service"] = "server"


class QueryPlanRule(_ProbeRule, frozen=True):
    """The slow statement reads a large table whole, to keep few rows."""

    FACTS = ("table", "filter")

    probe: Literal["query_plan"]


class SlowCommandsRule(_ProbeRule, frozen=True):
    """Commands that held Redis up during the anomaly, from its slow log."""

    FACTS = ("command",)

    probe: Literal["slow_commands"]


class TargetRule(_ProbeRule, frozen=True):
    """An unhealthy answer from the address that the settings list for the service."""

    probe: Literal["dns", "tcp", "tls", "http"]


DatabaseRule = LockWaitsRule | LongTransactionsRule | ConnectionsRule | QueryPlanRule
Rule = Annotated[
    FindingRule
    | ContrastRule
    | TraceComparisonRule
    | ChangeRule
    | PromqlRule
    | LogSearchRule
    | DatabaseRule
    | SlowCommandsRule
    | TargetRule,
    Field(discriminator="probe"),
]
