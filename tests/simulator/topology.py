"""Draws a system, and sizes it as its owners would."""

import math
from random import Random

from tests.simulator import words
from tests.simulator.system import Call, Queue, Route, Service, Store, System, ThirdParty

_CALLS_PER_SECOND = 17  # In the whole system. The time that a seed takes is proportional to it.
_MAX_DEPTH = 4
_TIMEOUTS = (0.25, 0.5, 1, 2, 3, 5, 10, 15, 30)


def log_uniform(random: Random, low: float, high: float) -> float:
    return low * (high / low) ** random.random()


def draw_system(random: Random) -> System:
    names = words.Names(random)
    services = [_service(random, names.new()) for _ in range(round(log_uniform(random, 4, 25)))]
    system = System({service.name: service for service in services}, on_kubernetes=random.random() < 0.7)
    _connect_services(random, system, names)
    _add_stores(random, system, names)
    for _ in range(random.choice((0, 1, 1, 2))):
        host = f"api.{names.new()}.example"
        system.third_parties[host] = ThirdParty(host, log_uniform(random, 0.06, 0.4), random.choice((0, 0.002, 0.005)))
        for user in random.sample(services[1:], random.choice((1, 1, 2))):
            _add_call(random, user, host, f"/v1/{random.choice(words.NOUNS)}")
    _set_rates(random, system)
    for service in reversed(services):
        _size(random, system, service)
    return system


def _service(random: Random, name: str) -> Service:
    traced, runtime = random.random() < 0.87, random.choice(list(words.RUNTIMES))
    return Service(
        name,
        replicas=random.choice((1, 1, 2, 2, 3)),
        backlog=random.choice((16, 64, 128, 1024)),
        cores=random.choice((1, 1, 2, 4)),
        connections=random.choice((2, 5, 10)),
        memory_limit=random.choice((256, 512, 1024, 2048)) * 2**20,
        memory_at_rest=random.uniform(0.2, 0.7),
        spread=random.uniform(0.15, 0.6),
        runtime=runtime,
        version=(random.randint(0, 4), random.randint(1, 30), random.randint(0, 9)),
        grpc=random.random() < 0.25,
        old_conventions=random.random() < 0.35,
        traced=traced,
        propagates=traced or random.random() < 0.5,
        measured=traced or random.random() < 0.5,
        measures_pools=random.random() < 0.35,
        scrape_needs_worker=random.random() < 0.3,
        logs_requests=random.random() < 0.25,
        clock_skew=random.choice((-1, 1)) * log_uniform(random, 0.002, 2) if random.random() < 0.15 else 0,
    )


def _new_route(random: Random, service: Service) -> Route:
    noun = random.choice([noun for noun in words.NOUNS if noun not in service.routes])
    service.routes[noun] = Route(
        noun,
        cpu=log_uniform(random, 0.004, 0.09),
        wait=log_uniform(random, 0.005, 0.12) if random.random() < 0.4 else 0,
        error_ratio=log_uniform(random, 0.0005, 0.01) if random.random() < 0.35 else 0,
    )
    return service.routes[noun]


def _connect_services(random: Random, system: System, names: words.Names) -> None:
    services = list(system.services.values())
    entries = 2 if len(services) > 7 and random.random() < 0.3 else 1
    broker, broker_owns = f"{names.new()}-mq", random.random() < 0.5
    depth: dict[str, int] = {}
    for index, service in enumerate(services):
        if index < entries:
            service.is_entry = service.measured = True
            service.grpc, depth[service.name] = False, 0
            for _ in range(random.randint(2, 4)):
                _new_route(random, service)
            continue
        earlier = [other for other in services[:index] if depth[other.name] < _MAX_DEPTH]
        callers = random.sample(earlier, min(len(earlier), random.choice((1, 1, 1, 2, 2, 3))))
        depth[service.name] = 1 + max(depth[caller.name] for caller in callers)
        if index > entries and random.random() < 0.13:
            route, name = _new_route(random, service), f"{names.new()}.events"
            system.queues[name] = Queue(name, service.name, broker, broker if broker_owns else service.name)
            service.scrape_needs_worker = False
            for caller in callers:
                _add_call(random, caller, name, route.name)
            continue
        for caller in callers:
            for _ in range(random.choice((1, 1, 2))):
                is_new = not service.routes or (len(service.routes) < 3 and random.random() < 0.5)
                route = _new_route(random, service) if is_new else random.choice(list(service.routes.values()))
                _add_call(random, caller, service.name, route.name)


def _add_stores(random: Random, system: System, names: words.Names) -> None:
    services = [service for service in system.services.values() if not service.is_entry]
    for _ in range(random.randint(1, 1 + len(services) // 4)):
        users = random.sample(services, random.choice((1, 1, 2, 3)))
        engine = random.choice(("postgresql", "postgresql", "mysql", "redis"))
        store = Store(
            f"{names.new()}-{'cache' if engine == 'redis' else 'db'}",
            engine,
            latency=log_uniform(random, 0.0005, 0.002) if engine == "redis" else log_uniform(random, 0.003, 0.04),
            connections=random.choice((20, 50, 100)),
            cores=1 if engine == "redis" else random.choice((2, 4)),
            has_exporter=len(users) > 1 and random.random() < 0.65,  # A store with one user counts as part of it.
        )
        system.stores[store.name] = store
        tables = random.sample(words.NOUNS, 2)
        for user in users:
            for _ in range(random.randint(1, len(user.routes))):
                _add_call(random, user, store.name, random.choice(tables))


def _add_call(random: Random, caller: Service, target: str, operation: str) -> None:
    call = Call(
        target,
        operation,
        probability=1 if random.random() < 0.7 else random.uniform(0.3, 0.9),
        times=1 if random.random() < 0.88 else random.randint(2, 3),
        retries=random.choice((0, 0, 0, 1, 2)),
        optional=random.random() < 0.15,
    )
    stages = random.choice(list(caller.routes.values())).stages
    if stages and random.random() < 0.35:
        random.choice(stages).append(call)
    else:
        stages.insert(random.randint(0, len(stages)), [call])


def _set_rates(random: Random, system: System) -> None:
    total = 0.0
    for service in system.services.values():
        for route in service.routes.values():
            if service.is_entry:
                route.rate = random.uniform(1, 3)
                total += route.rate
            for call in route.calls:
                rate = route.rate * call.probability * call.times
                total += rate
                callee = system.queues[call.target].consumer if call.target in system.queues else call.target
                if callee in system.services:
                    system.services[callee].routes[call.operation].rate += rate
    for service in system.services.values():
        for route in service.routes.values():
            route.rate *= _CALLS_PER_SECOND / total


def expected_latency(system: System, call: Call) -> float:
    if call.target in system.services:
        return system.services[call.target].routes[call.operation].latency
    backend = system.stores.get(call.target) or system.third_parties.get(call.target)
    return backend.latency if backend else 0.002


def _size(random: Random, system: System, service: Service) -> None:
    for route in service.routes.values():
        route.latency = route.cpu + route.wait
        for stage in route.stages:
            route.latency += max(expected_latency(system, call) * call.times * call.probability for call in stage)
    margin = log_uniform(random, 6, 40)
    for call in service.calls:
        wanted = max(expected_latency(system, call) * margin, random.choice((0.25, 1, 2, 5)))
        call.timeout = next((timeout for timeout in _TIMEOUTS if timeout >= wanted), _TIMEOUTS[-1])
    needed = 1 + service.busy_workers / service.replicas * random.uniform(3, 6)
    service.workers = 2 ** math.ceil(math.log2(needed)) * random.choice((1, 1, 2, 2, 16))
