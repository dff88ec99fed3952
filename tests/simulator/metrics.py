"""Scrapes a running system."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from random import Random

from tests.simulator.instances import Deployment, Instance
from tests.simulator.monitoring import Monitoring
from tests.simulator.resources import Cpu, Steps
from tests.simulator.world import World

Values = dict[str, float]
Ended = Collection[tuple[float, float, bool]]


def quantile(ordered: Sequence[float], share: float, buckets: Sequence[float] | None) -> float:
    """With buckets, as Prometheus's histogram_quantile gives it."""
    rank = share * len(ordered)
    exact = ordered[math.ceil(rank) - 1]
    if not buckets:
        return exact
    if (index := bisect_left(buckets, exact)) == len(buckets):
        return buckets[-1]
    low, high = buckets[index - 1] if index else 0, buckets[index]
    below, within = bisect_right(ordered, low), bisect_right(ordered, high)
    return low + (high - low) * (rank - below) / (within - below)


class Scraper:
    def __init__(self, world: World, monitoring: Monitoring, random: Random) -> None:
        self._world, self._monitoring, self._random = world, monitoring, random
        self.samples: list[tuple[float, str, str, Values]] = []  # With the time, the service and the instance.
        kept = monitoring.window // monitoring.step + 1
        self._counters: dict[Cpu, deque[tuple[float, ...]]] = defaultdict(lambda: deque(maxlen=kept))
        self._idle_cores = {name: random.uniform(0.003, 0.04) for name in (*world.deployments, *world.stores)}
        self._time = 0.0

    def scrape(self) -> Steps[dict[tuple[str, str], Values]]:
        """Returns what the alert rules see, by service and queue."""
        world, env = self._world, self._world.env
        self._time = env.now
        instances = [instance for one in world.deployments.values() for instance in one.instances]
        waits = {
            one: env.process(self._wait_for_worker(one))
            for one in instances
            if one.service.scrape_needs_worker and one.workers.is_full
        }
        seen = {}
        for name, queue in world.queues.items():
            consumers = sum(one.is_ready for one in world.deployments[queue.queue.consumer].instances)
            values = {"queued_messages": len(queue.messages), "queue_consumers": consumers}
            seen[queue.queue.owner, name] = self._add(queue.queue.owner, name, values)
        self._scrape_stores()
        if self._monitoring.has_callers_view:
            for name, meter in world.at_callers.items():
                values = self._requests(meter.since(self._start), with_mean=True)
                wanted = ("request_rate", "error_ratio", "latency_mean")
                self._add(name, "", {f"{signal}_at_callers": values[signal] for signal in wanted if signal in values})
        late = [one for one in world.deployments.values() if any(instance in waits for instance in one.instances)]
        for name, deployment in world.deployments.items():
            if deployment not in late:
                seen[name, ""] = self._scrape_service(deployment, ())
        yield env.all_of(waits.values())
        timed_out = [instance for instance, wait in waits.items() if not wait.value]
        return seen | {(one.service.name, ""): self._scrape_service(one, timed_out) for one in late}

    @property
    def _start(self) -> float:
        return self._world.env.now - self._monitoring.window

    def _add(self, service: str, instance: str, values: Values) -> Values:
        self.samples.append((self._time, service, instance, values))
        return values

    def _wait_for_worker(self, instance: Instance) -> Steps[bool]:
        if answered := (yield from instance.workers.take(min(10, self._monitoring.step - 1))):
            instance.workers.give_back()
        return answered

    def _scrape_service(self, deployment: Deployment, timed_out: Collection[Instance]) -> Values:
        service, monitoring = deployment.service, self._monitoring
        served, called, answered = [], [], False
        for instance in deployment.instances:
            values = self._container(instance)
            is_up = instance.is_ready and instance not in timed_out
            if service.measured and monitoring.has_up:
                values["up"] = is_up
            if service.measured and is_up:
                answered = True
                served += instance.served.since(self._start)
                called += instance.called.since(self._start)
                if monitoring.by_instance:
                    values |= self._application(instance.served.ended, instance.called.ended)
                if service.measures_pools:
                    values["worker_utilization"] = min(1, instance.workers.busy / instance.workers.size)
                    if pools := instance.connections.values():
                        values["pool_utilization"] = max(pool.busy / pool.size for pool in pools)
                        values["pool_waiters"] = sum(pool.waiting for pool in pools)
            self._add(service.name, instance.name, values)
        whole = self._application(served, called) if answered else {}
        return whole if monitoring.by_instance else self._add(service.name, "", whole)

    def _application(self, served: Ended, called: Ended) -> Values:
        values = self._requests(served, self._monitoring.has_mean) | self._quantiles("latency", served)
        return values | self._quantiles("client_latency", called) if self._monitoring.has_client_latency else values

    def _requests(self, ended: Ended, with_mean: bool) -> Values:
        values = {"request_rate": len(ended) / self._monitoring.window}
        if ended:
            _, seconds, failed = zip(*ended, strict=True)
            values["error_ratio"] = sum(failed) / len(ended)
            if with_mean:
                values["latency_mean"] = sum(seconds) / len(ended)
        return values

    def _quantiles(self, signal: str, ended: Ended) -> Values:
        ordered, buckets = sorted([one[1] for one in ended]), self._monitoring.buckets
        return {f"{signal}_p{q}": quantile(ordered, q / 100, buckets) for q in self._monitoring.quantiles if ordered}

    def _container(self, instance: Instance) -> Values:
        values: Values = {"restarts": instance.restarts}
        if instance.is_alive:
            memory = min(1, instance.memory * self._random.uniform(0.98, 1.02))  # Garbage comes and goes.
            values |= self._cpu(instance.service.name, instance.cpu)
            values["memory_bytes"] = memory * instance.service.memory_limit
            if self._monitoring.has_limits:
                values["memory_utilization"] = memory
        return values

    def _cpu(self, name: str, cpu: Cpu) -> Values:
        cpu.add_threads(0)
        counters = self._counters[cpu]
        counters.append((self._world.env.now, cpu.used, cpu.active, cpu.throttled))
        elapsed, used, active, throttled = (new - old for new, old in zip(counters[-1], counters[0], strict=True))
        if not elapsed:
            return {}
        cores = min(cpu.cores, used / elapsed + self._idle_cores[name] * self._random.uniform(0.8, 1.2))
        if not self._monitoring.has_limits:
            return {"cpu_cores": cores}
        # The kernel counts the periods in which anything ran, and background threads wake in about half of them.
        ratio = throttled / (active + (elapsed - active) / 2)
        return {"cpu_cores": cores, "cpu_utilization": cores / cpu.cores, "cpu_throttled_ratio": ratio}

    def _scrape_stores(self) -> None:
        window = self._monitoring.window
        for name, running in self._world.stores.items():
            if not running.store.has_exporter:
                continue
            values = self._cpu(name, running.cpu) | {
                "request_rate": len(running.served.since(self._start)) / window,
                "connection_utilization": min(
                    1, (running.sessions + running.other_sessions) / running.store.connections
                ),
            }
            if running.store.engine != "postgresql":
                values["rejected_connections_rate"] = len(running.refused.since(self._start)) / window
            if running.store.engine != "redis":
                values["lock_waits"] = running.lock_waits
            if running.store.engine == "postgresql":
                values["longest_transaction_seconds"] = self._time - running.locked_at if running.locked_table else 0
            self._add(name, "", values)
