"""What the running system says about itself, before it is given a format."""

from collections import deque
from dataclasses import dataclass, field
from enum import IntEnum
from random import Random
from typing import NamedTuple

from simpy import Environment

from tests.simulator.system import Service
from tests.simulator.words import Failure, Thrown


class SpanKind(IntEnum):
    SERVER = 2
    CLIENT = 3
    PRODUCER = 4
    CONSUMER = 5


class Context(NamedTuple):
    trace_id: int
    span_id: int
    sampled: bool


@dataclass(frozen=True, eq=False)
class Origin:
    """One run of one process."""

    service: Service
    instance: str
    version: str


class Span(NamedTuple):
    origin: Origin
    context: Context
    parent: Context | None
    kind: SpanKind
    target: str
    operation: str
    start: float
    end: float
    failure: Failure | None
    thrown: Thrown | None


class Line(NamedTuple):
    origin: Origin
    time: float
    level: str
    text: str
    context: Context | None


class Change(NamedTuple):
    time: float
    service: str
    type: str
    version: str
    previous_version: str


class Meter:
    """Requests, counted when they end."""

    def __init__(self) -> None:
        self.ended: deque[tuple[float, float, bool]] = deque()  # When, how long it took, and whether it failed.

    def since(self, time: float) -> deque[tuple[float, float, bool]]:
        """Forgets what is older."""
        while self.ended and self.ended[0][0] <= time:
            self.ended.popleft()
        return self.ended


@dataclass
class Telemetry:
    env: Environment
    sampling: float
    ids: Random  # Its own, so that what is observed has no effect on what happens.
    spans: list[Span] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)

    def child_of(self, parent: Context | None, service: Service) -> Context | None:
        """The context of a new span, or what an untraced service passes on. A trace is sampled at its head."""
        if not service.traced:
            return parent if service.propagates else None
        if parent is None:
            return Context(self.ids.getrandbits(128), self.ids.getrandbits(64), self.ids.random() < self.sampling)
        return Context(parent.trace_id, self.ids.getrandbits(64), True) if parent.sampled else parent

    def log(self, origin: Origin, level: str, text: str, context: Context | None = None) -> None:
        self.lines.append(Line(origin, self.env.now, level, text, context if origin.service.traced else None))
