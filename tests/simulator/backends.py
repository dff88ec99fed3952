"""What services use and do not run: the network, stores, third parties and queues."""

from collections import deque
from dataclasses import dataclass, field
from random import Random
from typing import Any

from simpy import Environment

from tests.simulator.resources import Cpu, Steps
from tests.simulator.system import Queue, Store, ThirdParty
from tests.simulator.telemetry import Context, Meter
from tests.simulator.words import Failure

_RETRANSMIT_SECONDS = 0.2  # Linux's least, which doubles with each loss.
_LOCK_POLL_SECONDS = 0.25


class Alterable:
    def alter(self, values: dict[str, Any]) -> dict[str, Any]:
        """Returns the values that undo it."""
        before = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        return before


@dataclass
class Link(Alterable):
    """The network in front of a service."""

    delay: float = 0
    loss: float = 0

    def crossing(self, random: Random) -> float:
        seconds = (0.0004 + self.delay) * (0.75 + random.random() / 2)
        retransmit = _RETRANSMIT_SECONDS
        while self.loss and random.random() < self.loss:
            seconds, retransmit = seconds + retransmit, retransmit * 2
        return seconds


@dataclass
class Demand(Alterable):
    """What users ask of an entry service, as a multiple of the usual."""

    factor: float = 1


class RunningStore(Alterable):
    def __init__(self, env: Environment, random: Random, store: Store) -> None:
        self._env, self._random, self.store = env, random, store
        self.cpu, self.served, self.refused = Cpu(env, store.cores), Meter(), Meter()
        self.sessions = self.lock_waits = 0
        self.other_sessions = store.connections // 5
        self.extra_io = self.extra_cpu = self.locked_at = 0.0
        self.locked_table: str | None = None

    def alter(self, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("locked_table"):
            self.locked_at = self._env.now
        return super().alter(values)

    def query(self, table: str, timeout: float) -> Steps[Failure | None]:
        env, start = self._env, self._env.now
        if self.sessions + self.other_sessions >= self.store.connections:
            self.refused.ended.append((start, 0, True))
            yield env.timeout(0.002)
            return Failure.TOO_MANY_CONNECTIONS
        self.sessions += 1
        self.lock_waits += 1
        while table == self.locked_table and env.now < start + timeout:
            yield env.timeout(_LOCK_POLL_SECONDS)
        self.lock_waits -= 1
        size = self._random.lognormvariate(0, 0.4)
        if env.now < start + timeout:
            yield from self.cpu.run(min(size * (self.store.latency + self.extra_cpu), timeout))
        if self.extra_io:
            yield env.timeout(max(0, min(size * self.extra_io, start + timeout - env.now)))
        self.sessions -= 1
        timed_out = env.now >= start + timeout - 1e-6
        self.served.ended.append((env.now, env.now - start, timed_out))
        return Failure.QUERY_TIMEOUT if timed_out else None


class RunningThirdParty(Alterable):
    def __init__(self, env: Environment, random: Random, party: ThirdParty) -> None:
        self._env, self._random = env, random
        self.latency, self.error_ratio = party.latency, party.error_ratio

    def ask(self, timeout: float) -> Steps[Failure | None]:
        seconds = self.latency * self._random.lognormvariate(0, 0.35)
        yield self._env.timeout(min(seconds, timeout))
        if seconds > timeout:
            return Failure.TIMEOUT
        return Failure.ERROR if self._random.random() < self.error_ratio else None


@dataclass
class RunningQueue:
    queue: Queue
    messages: deque[Context | None] = field(default_factory=deque)
