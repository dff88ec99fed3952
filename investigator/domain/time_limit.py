"""The time limit on one investigation.

Past it, no optional step starts, and the report is made from what is known. A step that never ends cannot be stopped
from inside its process. So a supervisor is told of each step, kills the process, and starts over without that step.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from connectors.core.config.patterns import PATTERN_SECONDS, TimedPattern
from investigator.domain.overrun import Overrun

OnStage = Callable[[str], None]  # Told the name of each stage as it starts. Metrics and traces carry these names.

_GRACE_SHARE, _LEAST_GRACE_SECONDS = 1 / 6, 5  # To end the step under way, and to write the report.
_MOST_LEFT_OUT = 2
_LEAST_SECONDS_AGAIN = 15  # Each new start has half the time, down to this.
_REPLAY_FACTOR = 10  # A pattern that was in time must be so again, on a slower machine too.


@dataclass(frozen=True)
class Progress:
    """The step that is under way."""

    step: str
    is_optional: bool
    kill_at: float  # On the monotonic clock, which processes share.


def is_hopeless(stuck: Sequence[Progress]) -> bool:
    """Whether all that is left to do is a report with no telemetry."""
    return len(stuck) > _MOST_LEFT_OUT or not all(progress.is_optional for progress in stuck)


@dataclass(frozen=True)
class Supervisor:
    tell: Callable[[Progress | None], None] = lambda _: None  # None once the investigation has ended.
    stuck: Sequence[Progress] = ()  # Where it has killed this investigation before.


class TimeLimit:
    def __init__(self, seconds: float, supervisor: Supervisor) -> None:
        allowed = max(seconds / 2 ** len(supervisor.stuck), min(seconds, _LEAST_SECONDS_AGAIN))
        self.is_hopeless = is_hopeless(supervisor.stuck)
        self._seconds, self._tell, self._end = seconds, supervisor.tell, time.monotonic() + allowed
        self._kill_at = self._end + max(allowed * _GRACE_SHARE, _LEAST_GRACE_SECONDS)
        self._stuck = [progress.step for progress in supervisor.stuck]
        self._late: dict[str, int] = {}
        self._slow: dict[str, int] = {}
        self._runs, self._searches = Counter[str](), Counter[str]()
        self._patterns: dict[str, TimedPattern] = {}
        self._pattern_seconds = PATTERN_SECONDS

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    @property
    def overrun(self) -> Overrun:
        seconds = self._seconds if self._stuck or self._late else 0
        stuck = tuple(dict.fromkeys(self._stuck))
        return Overrun(seconds=seconds, stuck=stuck, late=dict(self._late), patterns=dict(self._slow))

    def replay(self, saved: Overrun) -> None:
        self._seconds, self._pattern_seconds = saved.seconds or self._seconds, PATTERN_SECONDS * _REPLAY_FACTOR
        self._stuck, self._late, self._slow = [*saved.stuck, *self._stuck], dict(saved.late), dict(saved.patterns)

    def start(self, step: str) -> None:
        """For one that no report can do without. A step lasts until the next one starts."""
        self._tell(Progress(step, False, self._kill_at))

    def unless_stuck(self, step: str) -> bool:
        """Whether to take an optional step that is still worth it after the limit."""
        if step in self._stuck:
            return False
        self._tell(Progress(step, True, self._kill_at))
        return True

    def has_time_for(self, step: str) -> bool:
        """Whether to take an optional step."""
        if not self.unless_stuck(step):
            return False
        if self.seconds_left <= 0:
            self._late.setdefault(step, self._runs[step])
        self._runs[step] += 1
        return self._runs[step] <= self._late.get(step, math.inf)

    def search(self, pattern: str, text: str) -> dict[str, str | None] | None:
        """The named groups of a playbook's pattern, in any case. Raises TimeoutError once it has run out of time."""
        if self._searches[pattern] >= self._slow.get(pattern, math.inf):
            raise TimeoutError
        if pattern not in self._patterns:
            self._patterns[pattern] = TimedPattern(pattern, self._pattern_seconds, ignore_case=True)
        try:
            found = self._patterns[pattern].search(text)
        except TimeoutError:
            self._slow[pattern] = self._searches[pattern]
            raise
        self._searches[pattern] += 1
        return found


_supervisor: ContextVar[Supervisor] = ContextVar("supervisor")
_current: ContextVar[TimeLimit] = ContextVar("time_limit")


@contextmanager
def supervised(supervisor: Supervisor) -> Iterator[None]:
    token = _supervisor.set(supervisor)
    try:
        yield
    finally:
        _supervisor.reset(token)


@contextmanager
def time_limit(seconds: float = math.inf) -> Iterator[TimeLimit]:
    """Inside another, the outer one holds."""
    if outer := _current.get(None):
        yield outer
        return
    supervisor = _supervisor.get(Supervisor()) if math.isfinite(seconds) else Supervisor()
    token = _current.set(limit := TimeLimit(seconds, supervisor))
    try:
        limit.start("preparing the investigation")
        yield limit
    finally:
        _current.reset(token)
        supervisor.tell(None)


def current_limit() -> TimeLimit:
    """Outside an investigation, one that never ends."""
    return _current.get(None) or TimeLimit(math.inf, Supervisor())
