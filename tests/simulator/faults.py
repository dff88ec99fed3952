"""Faults. Each alters only the parameters of a mechanism, and the symptoms follow from those."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any, Literal

from tests.simulator.resources import Steps
from tests.simulator.system import Route, Service, System
from tests.simulator.topology import expected_latency, log_uniform
from tests.simulator.world import World

_MIN_RATE = 0.25  # A fault in something that is used less often would seldom fire an alert.


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str
    values: dict[str, Any]
    part: Literal["deployments", "links", "stores", "third_parties", "demand"] = "deployments"
    change: str | None = None  # The type of the change that brings it about.
    only_one: bool = False  # One instance.
    adds_load: bool = False

    def cause(self, system: System) -> str:
        """A store that only one service uses counts as part of it."""
        users = system.callers(self.target)
        return users[0] if self.part == "stores" and len(users) == 1 else self.target

    def reach(self, system: System) -> set[str]:
        """The services that it can harm."""
        return set().union(*map(system.above, system.below(self.target) if self.adds_load else {self.target}))

    def run(self, world: World, start: float, seconds: float | None = None) -> Steps[None]:
        yield world.env.timeout(start - world.env.now)
        undo = self._alter(world, self.values)
        if seconds:
            yield world.env.timeout(seconds)
            self._alter(world, undo)

    def _alter(self, world: World, values: dict[str, Any]) -> dict[str, Any]:
        if self.part == "deployments":
            return world.deployments[self.target].alter(values, self.change, self.only_one)
        return getattr(world, self.part)[self.target].alter(values)


def draw_fault(name: str, random: Random, system: System) -> Fault | None:
    """None if the system has no place for it."""
    candidates = list(FAULTS[name](random, system))
    return random.choice(candidates) if candidates else None


def _services(system: System) -> list[Service]:
    return [service for service in system.services.values() if service.rate >= _MIN_RATE]


def _called(system: System) -> list[Service]:
    return [service for service in _services(system) if system.callers(service.name)]


def _rate_of(system: System, target: str) -> float:
    return sum(route.rate * call.probability * call.times for _, route, call in system.calls_to(target))


def _busiest(service: Service) -> Route:
    return max(service.routes.values(), key=lambda route: route.rate)


def _some_route(random: Random, service: Service) -> str | None:
    return random.choice((None, _busiest(service).name))


def _harm(random: Random, latency: float) -> float:
    """Seconds to add, from just enough to notice to far too many."""
    return max(latency, 0.05) * log_uniform(random, 3, 20)


def _harm_to_callers(random: Random, system: System, target: str) -> float:
    return _harm(random, min(route.latency for _, route, _ in system.calls_to(target)))


def _maybe(random: Random, chance: float, *changes: str) -> str | None:
    return random.choice(changes) if random.random() < chance else None


def _cpu_hog(random: Random, system: System) -> Iterator[Fault]:
    for service in _services(system):
        threads = round(service.cores * _harm(random, service.latency) / _busiest(service).cpu)
        if threads <= 64:
            change = _maybe(random, 0.2, "deploy")
            only_one = not change and random.random() < 0.4
            yield Fault("cpu", service.name, {"busy_threads": threads}, change=change, only_one=only_one)


def _cpu_throttle(random: Random, system: System) -> Iterator[Fault]:
    for service in _services(system):
        if (cores := _busiest(service).cpu / _harm(random, service.latency)) >= 0.02:
            yield Fault("cpu", service.name, {"cores": cores}, change=_maybe(random, 0.6, "config"))


def _slow_code(random: Random, system: System) -> Iterator[Fault]:
    for service in _services(system):
        kind, spends = random.choice((("cpu", "extra_cpu"), ("code", "extra_wait")))
        values = {"route": _some_route(random, service), spends: _harm(random, service.latency)}
        yield Fault(kind, service.name, values, change=_maybe(random, 0.75, "deploy", "deploy", "flag"))


def _exceptions(random: Random, system: System) -> Iterator[Fault]:
    for service in _services(system):
        values = {"route": _some_route(random, service), "throws": min(1, log_uniform(random, 0.2, 1.3))}
        yield Fault("code", service.name, values, change=_maybe(random, 0.65, "deploy", "deploy", "flag"))


def _small_pool(random: Random, system: System) -> Iterator[Fault]:
    for service in _called(system):
        if (busy := service.busy_workers / service.replicas) > 0.7:
            yield Fault(
                "config", service.name, {"workers": max(1, int(busy))}, change=_maybe(random, 1, "config", "deploy")
            )


def _short_timeout(random: Random, system: System) -> Iterator[Fault]:
    for service in _services(system):
        for call in _busiest(service).calls:
            if (latency := expected_latency(system, call)) > 0.01 and not call.optional:
                values = {"timeout_for": (call.target, round(latency * random.uniform(0.4, 1), 3))}
                change = _maybe(random, 1, "config", "deploy")
                yield Fault("config", service.name, values, change=change, adds_load=call.retries > 0)


def _memory_leak(random: Random, system: System) -> Iterator[Fault]:
    for service in _services(system):
        requests = service.rate / service.replicas * random.uniform(40, 130)
        values = {"leaks": (1 - service.memory_at_rest) / requests}
        yield Fault("memory", service.name, values, change=_maybe(random, 0.6, "deploy"))


def _crash(random: Random, system: System) -> Iterator[Fault]:
    for service in _services(system):
        if service.is_entry:
            continue  # Nothing that is measured would see it.
        if random.random() < 0.5:
            yield Fault("crash", service.name, {"can_start": False})
        else:
            values = {"panics": min(1, service.replicas / service.rate / random.uniform(3, 20))}
            yield Fault("crash", service.name, values, change=_maybe(random, 0.6, "deploy"))


def _network_delay(random: Random, system: System) -> Iterator[Fault]:
    for service in _called(system):
        yield Fault("network", service.name, {"delay": _harm_to_callers(random, system, service.name) / 2}, "links")


def _network_loss(random: Random, system: System) -> Iterator[Fault]:
    for service in _called(system):
        yield Fault("network", service.name, {"loss": random.uniform(0.2, 0.6)}, "links")


def _used(system: System, names: dict[str, Any]) -> list[str]:
    return [name for name in names if _rate_of(system, name) >= _MIN_RATE]


def _store_lock(random: Random, system: System) -> Iterator[Fault]:
    for name in _used(system, system.stores):
        if system.stores[name].engine != "redis":
            _, _, call = max(system.calls_to(name), key=lambda use: use[1].rate)
            yield Fault("database", name, {"locked_table": call.operation}, "stores")


def _store_slow(random: Random, system: System) -> Iterator[Fault]:
    for name in _used(system, system.stores):
        values = {random.choice(("extra_io", "extra_cpu")): _harm_to_callers(random, system, name)}
        yield Fault("database", name, values, "stores")


def _store_connections(random: Random, system: System) -> Iterator[Fault]:
    for name in _used(system, system.stores):
        yield Fault("database", name, {"other_sessions": system.stores[name].connections}, "stores")


def _n_plus_one(random: Random, system: System) -> Iterator[Fault]:
    for service in _services(system):
        route = _busiest(service)
        for call in route.calls:
            times = round(_harm(random, route.latency) / expected_latency(system, call) / call.times)
            is_callee = call.target in system.stores or call.target in system.services
            if is_callee and times >= 5 and times * route.rate * call.times <= 60:
                values = {"route": route.name, "repeats": (call.target, times)}
                yield Fault("code", service.name, values, change="deploy", adds_load=True)


def _third_party_slow(random: Random, system: System) -> Iterator[Fault]:
    for host in _used(system, system.third_parties):
        latency = system.third_parties[host].latency + _harm_to_callers(random, system, host)
        yield Fault("dependency", host, {"latency": latency}, "third_parties")


def _third_party_failing(random: Random, system: System) -> Iterator[Fault]:
    for host in _used(system, system.third_parties):
        yield Fault("dependency", host, {"error_ratio": min(1, random.uniform(0.4, 1.3))}, "third_parties")


def _hung_consumer(random: Random, system: System) -> Iterator[Fault]:
    for name in _used(system, system.queues):
        yield Fault("crash", system.queues[name].consumer, {"hangs": True}, change=_maybe(random, 0.25, "deploy"))


def _surge(random: Random, system: System) -> Iterator[Fault]:
    """Enough to fill the tightest pool or CPU behind the entry, where a plausible surge can."""
    for entry in (service for service in _services(system) if service.is_entry):
        behind = [system.services[name] for name in system.below(entry.name) & system.services.keys()]
        room = [
            one.replicas * one.cores / sum(route.rate * route.cpu for route in one.routes.values()) for one in behind
        ] + [one.replicas * one.workers / one.busy_workers for one in behind if one is not entry]
        if (factor := min(room) * random.uniform(1.1, 1.6)) <= 8:
            yield Fault("traffic", entry.name, {"factor": factor}, "demand", adds_load=True)


FAULTS: dict[str, Callable[[Random, System], Iterator[Fault]]] = {
    "cpu_hog": _cpu_hog,
    "cpu_throttle": _cpu_throttle,
    "slow_code": _slow_code,
    "exceptions": _exceptions,
    "small_pool": _small_pool,
    "short_timeout": _short_timeout,
    "memory_leak": _memory_leak,
    "crash": _crash,
    "network_delay": _network_delay,
    "network_loss": _network_loss,
    "store_lock": _store_lock,
    "store_slow": _store_slow,
    "store_connections": _store_connections,
    "n_plus_one": _n_plus_one,
    "third_party_slow": _third_party_slow,
    "third_party_failing": _third_party_failing,
    "hung_consumer": _hung_consumer,
    "surge": _surge,
}
# These leave something behind when they are undone, so they cannot be an earlier fault that has ended.
LASTING = ("hung_consumer", "memory_leak")
