"""A service's processes: how they start, die and are replaced."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from simpy import Environment, Event, Resource

from tests.simulator.resources import Cpu, Pool, Steps
from tests.simulator.system import Service
from tests.simulator.telemetry import Change, Meter, Origin, Telemetry
from tests.simulator.words import RUNTIMES, Failure

_REQUEST_MEMORY = 0.002  # Of the limit.
_UNLIST_SECONDS = 5  # Until health checks take a dead instance out.


@dataclass(frozen=True)
class Behaviour:
    """What a release, a setting or a fault can alter in a process."""

    workers: int
    cores: float
    version: tuple[int, int, int]
    busy_threads: int = 0
    timeout_for: tuple[str, float] | None = None  # A target, and the timeout that replaces its own.
    can_start: bool = True
    route: str | None = None  # The rest apply to this route, or to all.
    extra_cpu: float = 0
    extra_wait: float = 0
    repeats: tuple[str, int] | None = None  # A target, and how many times as often it is called.
    throws: float = 0  # The share of requests.
    panics: float = 0
    leaks: float = 0  # Of the memory limit, for each request.
    hangs: bool = False


class Instance:
    def __init__(self, env: Environment, service: Service, name: str, behaviour: Behaviour, restarts: int) -> None:
        self.service, self.name, self.behaviour, self.restarts = service, name, behaviour, restarts
        self.origin = Origin(service, name, ".".join(map(str, behaviour.version)))
        self.workers, self.cpu = Pool(env, behaviour.workers), Cpu(env, behaviour.cores)
        self.cpu.add_threads(behaviour.busy_threads)
        self.connections: dict[str, Pool] = defaultdict(lambda: Pool(env, service.connections))
        self.served, self.called = Meter(), Meter()
        self.replies: dict[Event, None] = {}  # Those that it owes, in order.
        self.started, self.leaked = env.now, 0.0
        self.is_alive, self.is_ready, self.is_listed = True, False, False

    @property
    def memory(self) -> float:
        """Of the limit."""
        return self.service.memory_at_rest + self.leaked + self.workers.busy * _REQUEST_MEMORY

    def slowdown(self, now: float) -> float:
        """A young process has cold caches, and one that is short of memory collects garbage ever more often."""
        factor = 1.4 if now - self.started < 25 else 1.0
        if self.leaked and RUNTIMES[self.service.runtime].collects_garbage:
            factor *= max(1, 0.25 / max(1 - self.memory, 0.02))
        return factor

    def behave(self, behaviour: Behaviour) -> None:
        self.cpu.add_threads(behaviour.busy_threads - self.behaviour.busy_threads)
        self.cpu.cores, self.behaviour = behaviour.cores, behaviour
        self.workers.resize(behaviour.workers)


class Deployment:
    def __init__(self, env: Environment, random: Random, telemetry: Telemetry, service: Service, pods: bool) -> None:
        self._env, self._random, self._telemetry, self.service, self._pods = env, random, telemetry, service, pods
        self.behaviour = Behaviour(service.workers, service.cores, service.version)
        self.on_ready: Callable[[], None] = lambda: None
        self._rollouts = Resource(env)
        self.instances = [Instance(env, service, name, self.behaviour, 0) for name in self._names()]
        for instance in self.instances:
            instance.is_ready = instance.is_listed = True
            instance.started = -random.uniform(3600, 86400)

    def pick(self) -> Instance | None:
        listed = [instance for instance in self.instances if instance.is_listed]
        return listed[int(self._random.random() * len(listed))] if listed else None

    def alter(self, values: dict[str, Any], change: str | None = None, only_one: bool = False) -> dict[str, Any]:
        """Returns the values that undo it. A deploy or a config change replaces the instances in turn."""
        before = self.behaviour
        if change == "deploy" and "version" not in values:
            major, minor, patch = before.version
            values = values | {"version": (major, minor, patch + self._random.randint(1, 2))}
        if not only_one:
            self.behaviour = replace(before, **values)
        if change:
            versions = (".".join(map(str, one.version)) for one in (self.behaviour, before))
            self._telemetry.changes.append(Change(self._env.now, self.service.name, change, *versions))
        if change in ("deploy", "config"):
            self._env.process(self._roll_out())
        else:
            for instance in self.instances[: 1 if only_one else None]:
                instance.behave(replace(instance.behaviour, **values))
                if not instance.behaviour.can_start:
                    self.kill(instance)
        return {name: getattr(before, name) for name in values}

    def kill(self, instance: Instance, last_words: str = "") -> None:
        if not instance.is_alive:
            return
        if last_words:
            self._telemetry.log(instance.origin, "FATAL", last_words)
        instance.is_alive = instance.is_ready = False
        for reply in instance.replies:
            if not reply.triggered:
                reply.succeed(Failure.RESET)
        self._env.process(self._restart(instance))

    def _names(self) -> list[str]:
        name, slots = self.service.name, range(self.service.replicas)
        if not self._pods:
            return [f"{name}-{slot + 1}" for slot in slots]
        template, letters = self._random.getrandbits(36), "bcdfghjklmnpqrstvwxz2456789"
        return [f"{name}-{template:09x}-{''.join(self._random.choices(letters, k=5))}" for _ in slots]

    def _boot(self, instance: Instance) -> Steps[None]:
        self._telemetry.log(instance.origin, "INFO", f"Starting {self.service.name} {instance.origin.version}")
        yield from instance.cpu.run(self._random.uniform(1, 3) * min(1, instance.cpu.cores))
        yield self._env.timeout(self._random.uniform(2, 8))
        if not instance.behaviour.can_start:
            self.kill(instance, str(RUNTIMES[self.service.runtime].bugs[0]))
        elif instance.is_alive:
            instance.is_ready = instance.is_listed = True
            self._telemetry.log(instance.origin, "INFO", "Ready")

    def _restart(self, dead: Instance) -> Steps[None]:
        yield self._env.timeout(_UNLIST_SECONDS)
        dead.is_listed = False
        yield self._env.timeout(min(10 * 2**dead.restarts, 300) - _UNLIST_SECONDS if self._pods else 3)
        if dead in self.instances:
            new = Instance(self._env, self.service, dead.name, self.behaviour, dead.restarts + 1)
            self.instances[self.instances.index(dead)] = new
            yield from self._boot(new)
            self.on_ready()

    def _roll_out(self) -> Steps[None]:
        """Each new process is ready before the old one leaves, and the old one finishes its requests."""
        with self._rollouts.request() as turn:
            yield turn
            for slot, name in enumerate(self._names()):
                restarts = 0 if self._pods else self.instances[slot].restarts + 1
                new = Instance(self._env, self.service, name, self.behaviour, restarts)
                yield from self._boot(new)
                self._telemetry.log(self.instances[slot].origin, "INFO", "Received SIGTERM, shutting down")
                self.instances[slot] = new
                self.on_ready()
