"""What requests compete for. SimPy's own resources cannot be resized, and cost two events even when they are free."""

from collections import deque
from collections.abc import Generator
from typing import Any, TypeVar

from simpy import Environment, Event

T = TypeVar("T")
Steps = Generator[Event, Any, T]

_TIME_SLICE = 0.05


def expire(env: Environment, event: Event, seconds: float, value: object) -> None:
    """Gives the event this value, unless it has one by then."""
    env.timeout(seconds).callbacks.append(lambda _: event.triggered or event.succeed(value))


class Pool:
    """Workers or connections: first come, first served."""

    def __init__(self, env: Environment, size: int) -> None:
        self._env, self.size, self.busy = env, size, 0
        self._waiters: deque[Event] = deque()

    @property
    def waiting(self) -> int:
        return sum(not waiter.triggered for waiter in self._waiters)

    @property
    def is_full(self) -> bool:
        return self.busy >= self.size

    def take(self, timeout: float | None = None) -> Steps[bool]:
        if self.busy < self.size:
            self.busy += 1
            return True
        self._waiters.append(turn := self._env.event())
        if timeout is not None:
            expire(self._env, turn, timeout, False)
        return (yield turn)

    def give_back(self) -> None:
        self.busy -= 1
        self._admit()

    def resize(self, size: int) -> None:
        self.size = size
        self._admit()

    def _admit(self) -> None:
        while self._waiters and self.busy < self.size:
            if not (turn := self._waiters.popleft()).triggered:
                self.busy += 1
                turn.succeed(True)


class Cpu:
    """A quota of cores, shared equally by the threads that can run."""

    def __init__(self, env: Environment, cores: float) -> None:
        self._env, self.cores, self._threads, self._since = env, cores, 0, env.now
        self.paused_until = 0.0
        self.used = self.active = self.throttled = 0.0  # Counters, in seconds.

    def run(self, work: float) -> Steps[None]:
        env = self._env
        if self.paused_until > env.now:
            yield env.timeout(self.paused_until - env.now)
        self.add_threads(1)
        while work > 0:
            piece = min(work, max(_TIME_SLICE, work / 4))
            work -= piece
            yield env.timeout(piece * max(1, self._threads / self.cores))
        self.add_threads(-1)

    def add_threads(self, count: int) -> None:
        """Also brings the counters up to date."""
        now = self._env.now
        if self._threads:
            elapsed = now - self._since
            self.used += elapsed * min(self._threads, self.cores)
            self.active += elapsed
            self.throttled += elapsed * (self._threads > self.cores)
        self._since = now
        self._threads += count
