"""What a system is made of. Times are in seconds."""

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class Call:
    target: str  # A service, a store, a third party or a queue.
    operation: str  # A route, or a table.
    probability: float = 1
    times: int = 1
    timeout: float = 30
    retries: int = 0
    optional: bool = False  # The caller has a fallback.


@dataclass
class Route:
    name: str
    cpu: float
    wait: float = 0  # Holds a worker and no CPU, as reading a file does.
    stages: list[list[Call]] = field(default_factory=list)  # In turn. The calls of one stage run in parallel.
    error_ratio: float = 0
    rate: float = 0  # Expected. This and `latency` size the pools, the timeouts and the faults.
    latency: float = 0

    @property
    def calls(self) -> list[Call]:
        return [call for stage in self.stages for call in stage]


@dataclass
class Service:
    name: str
    routes: dict[str, Route] = field(default_factory=dict)
    is_entry: bool = False
    replicas: int = 1
    workers: int = 8
    backlog: int = 128  # Requests that may wait for a worker.
    cores: float = 1
    connections: int = 10  # Of each instance, to each store.
    memory_limit: float = 512 * 2**20
    memory_at_rest: float = 0.4  # Of the limit.
    spread: float = 0.3  # The sigma of its log-normal work.
    runtime: str = "python"
    version: tuple[int, int, int] = (1, 0, 0)
    grpc: bool = False
    old_conventions: bool = False
    traced: bool = True
    propagates: bool = True  # Whether it passes the trace on although it is not traced.
    measured: bool = True  # Without this, there are only its container's metrics.
    measures_pools: bool = False
    scrape_needs_worker: bool = False
    logs_requests: bool = False
    clock_skew: float = 0

    @property
    def rate(self) -> float:
        return sum(route.rate for route in self.routes.values())

    @property
    def busy_workers(self) -> float:
        """Expected, over all its instances."""
        return sum(route.rate * route.latency for route in self.routes.values())

    @property
    def latency(self) -> float:
        return self.busy_workers / self.rate

    @property
    def calls(self) -> list[Call]:
        return [call for route in self.routes.values() for call in route.calls]


@dataclass
class Store:
    name: str
    engine: str
    latency: float
    connections: int = 100
    cores: int = 2
    has_exporter: bool = False


@dataclass
class ThirdParty:
    name: str  # Its host.
    latency: float
    error_ratio: float = 0


@dataclass
class Queue:
    name: str
    consumer: str
    broker: str
    owner: str  # Whose metrics hold its length: the broker's, or the consumer's.


@dataclass
class System:
    services: dict[str, Service]  # Callers come before their callees.
    stores: dict[str, Store] = field(default_factory=dict)
    third_parties: dict[str, ThirdParty] = field(default_factory=dict)
    queues: dict[str, Queue] = field(default_factory=dict)
    on_kubernetes: bool = True  # A rollout then gives the instances new names.

    def calls_to(self, target: str) -> Iterator[tuple[Service, Route, Call]]:
        for service in self.services.values():
            for route in service.routes.values():
                yield from ((service, route, call) for call in route.calls if call.target == target)

    def callers(self, target: str) -> list[str]:
        return list(dict.fromkeys(service.name for service, _, _ in self.calls_to(target)))

    def above(self, name: str) -> set[str]:
        """It, and whatever waits for it."""
        return {name}.union(*map(self.above, self.callers(name)))

    def below(self, name: str) -> set[str]:
        """It, and whatever it gives work to."""
        if name in self.queues:
            return self.below(self.queues[name].consumer)
        calls = self.services[name].calls if name in self.services else []
        return {name}.union(*(self.below(target) for target in {call.target for call in calls}))
