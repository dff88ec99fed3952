"""A running system: how a request moves through it."""

from collections import defaultdict
from functools import partial
from random import Random

from simpy import Environment, Event

from tests.simulator.backends import Demand, Link, RunningQueue, RunningStore, RunningThirdParty
from tests.simulator.instances import Deployment, Instance
from tests.simulator.resources import Steps, expire
from tests.simulator.system import Call, Route, System
from tests.simulator.telemetry import Context, Meter, Span, SpanKind, Telemetry
from tests.simulator.words import RUNTIMES, STORE_FAILURES, Failure, Thrown

_LONG_TAIL = 0.006  # The share of requests that are several times as much work.
_BACKOFF_SECONDS = 0.05


class World:
    def __init__(self, system: System, seed: str, sampling: float = 1) -> None:
        self.system, self.env, self.random = system, Environment(), Random(seed)
        env, random = self.env, self.random
        self.telemetry = Telemetry(env, sampling, Random(f"{seed}/ids"))
        self.deployments = {
            name: Deployment(env, random, self.telemetry, service, system.on_kubernetes)
            for name, service in system.services.items()
        }
        self.links = {name: Link() for name in system.services}
        self.demand = {name: Demand() for name, service in system.services.items() if service.is_entry}
        self.stores = {name: RunningStore(env, random, store) for name, store in system.stores.items()}
        self.third_parties = {name: RunningThirdParty(env, random, one) for name, one in system.third_parties.items()}
        self.queues = {name: RunningQueue(queue) for name, queue in system.queues.items()}
        self.at_callers: dict[str, Meter] = defaultdict(Meter)
        self.drift = 1.0
        for queue in self.queues.values():
            self.deployments[queue.queue.consumer].on_ready = partial(self._deliver, queue)
        for name in self.demand:
            for route in system.services[name].routes.values():
                env.process(self._users(name, route))

    def _users(self, name: str, route: Route) -> Steps[None]:
        while True:
            yield self.env.timeout(self.random.expovariate(route.rate * self.drift * self.demand[name].factor))
            self.env.process(self._request(name, route.name, None, self.env.event()))

    def _request(self, name: str, operation: str, parent: Context | None, reply: Event) -> Steps[None]:
        """The callee carries on when its caller has given up."""
        link = self.links[name]
        yield self.env.timeout(link.crossing(self.random))
        instance = self.deployments[name].pick()
        failure: Failure | None = Failure.REFUSED
        if instance and instance.is_alive:
            workers = instance.workers
            if len(instance.replies) < workers.size + instance.service.backlog:
                instance.replies[reply] = None
                yield from workers.take()
                failure = yield from self._serve(instance, instance.service.routes[operation], parent, name)
                workers.give_back()
                del instance.replies[reply]
        expire(self.env, reply, link.crossing(self.random), failure)

    def _deliver(self, queue: RunningQueue) -> None:
        instances = self.deployments[queue.queue.consumer].instances
        while queue.messages and (free := [one for one in instances if one.is_ready and not one.workers.is_full]):
            instance = self.random.choice(free)
            instance.workers.busy += 1
            self.env.process(self._consume(queue, instance, queue.messages.popleft()))

    def _consume(self, queue: RunningQueue, instance: Instance, message: Context | None) -> Steps[None]:
        (route,) = instance.service.routes.values()
        if (yield from self._serve(instance, route, message, queue.queue.name)) is Failure.RESET:
            queue.messages.appendleft(message)  # It was never acknowledged.
        instance.workers.give_back()
        self._deliver(queue)

    def _serve(self, instance: Instance, route: Route, parent: Context | None, via: str) -> Steps[Failure | None]:
        """From when a worker takes the request, so the wait for one shows only at the caller."""
        service, start = instance.service, self.env.now
        context = self.telemetry.child_of(parent, service)
        thrown = (yield from self._handle(instance, route, context)) if instance.is_alive else None
        if not instance.is_alive:
            return Failure.RESET
        now, failure = self.env.now, Failure.ERROR if thrown else None
        instance.served.ended.append((now, now - start, bool(thrown)))
        is_message = via != service.name
        if service.traced and context and context.sampled:
            kind = SpanKind.CONSUMER if is_message else SpanKind.SERVER
            span = Span(instance.origin, context, parent, kind, via, route.name, start, now, failure, thrown)
            self.telemetry.spans.append(span)
        if thrown or service.logs_requests:
            what = f"Message from {via}" if is_message else f"Request for /{route.name}"
            text = f"{what} failed: {thrown}" if thrown else f"{what} done in {(now - start) * 1000:.0f} ms"
            self.telemetry.log(instance.origin, "ERROR" if thrown else "INFO", text, context)
        return failure

    def _handle(self, instance: Instance, route: Route, context: Context | None) -> Steps[Thrown | None]:
        env, random, service, behaviour = self.env, self.random, instance.service, instance.behaviour
        runtime, applies = RUNTIMES[service.runtime], behaviour.route in (None, route.name)
        size = random.lognormvariate(0, service.spread) * (random.uniform(3, 8) if random.random() < _LONG_TAIL else 1)
        yield from instance.cpu.run(size * (route.cpu + applies * behaviour.extra_cpu) * instance.slowdown(env.now))
        if wait := route.wait + applies * behaviour.extra_wait:
            yield env.timeout(size * wait)
        if applies:
            if behaviour.hangs:
                yield env.event()
            instance.leaked += behaviour.leaks
            if instance.leaked and instance.memory >= 1:
                self.deployments[service.name].kill(instance, runtime.out_of_memory)
            if behaviour.panics and random.random() < behaviour.panics:
                self.deployments[service.name].kill(instance, str(runtime.bugs[len(route.name) % len(runtime.bugs)]))
            if behaviour.throws and random.random() < behaviour.throws:
                return runtime.bugs[len(route.name) % len(runtime.bugs)]
        if route.error_ratio and random.random() < route.error_ratio:
            return random.choice(runtime.bugs)
        for stage in route.stages:
            if not instance.is_alive:
                break
            steps = []
            for call in stage:
                if call.probability == 1 or random.random() < call.probability:
                    repeats = behaviour.repeats if applies else None
                    times = call.times * (repeats[1] if repeats and repeats[0] == call.target else 1)
                    steps.append(self._call(instance, call, times, context))
            first = None
            others = [env.process(one) for one in steps[1:]]
            if steps:
                first = yield from steps[0]
            for other in others:
                thrown = yield other
                first = first or thrown
            if first:
                return first
        return None

    def _call(self, instance: Instance, call: Call, times: int, context: Context | None) -> Steps[Thrown | None]:
        for _ in range(times):
            for attempt in range(call.retries + 1):
                thrown = yield from self._attempt(instance, call, context)
                if not thrown or not instance.is_alive:
                    break
                if attempt < call.retries:
                    self.telemetry.log(instance.origin, "WARN", f"Retrying (attempt {attempt + 2}): {thrown}", context)
                    yield self.env.timeout(_BACKOFF_SECONDS * 2**attempt * (0.5 + self.random.random()))
            if not instance.is_alive:
                break
            if thrown and call.optional:
                self.telemetry.log(instance.origin, "WARN", f"Using the fallback: {thrown}", context)
                break
            if thrown:
                return thrown
        return None

    def _attempt(self, instance: Instance, call: Call, parent: Context | None) -> Steps[Thrown | None]:
        env, service, target, override = self.env, instance.service, call.target, instance.behaviour.timeout_for
        timeout = override[1] if override and override[0] == target else call.timeout
        context, start, kind = self.telemetry.child_of(parent, service), env.now, SpanKind.CLIENT
        if target in self.deployments:
            env.process(self._request(target, call.operation, context, reply := env.event()))
            expire(env, reply, timeout, Failure.TIMEOUT)
            failure = yield reply
        elif target in self.stores:
            if not (yield from instance.connections[target].take(timeout)):
                return self._thrown(instance, target, Failure.POOL_TIMEOUT)
            start = env.now  # A driver's span does not cover the wait for a connection.
            failure = yield from self.stores[target].query(call.operation, timeout)
            instance.connections[target].give_back()
        elif target in self.third_parties:
            failure = yield from self.third_parties[target].ask(timeout)
        else:
            yield env.timeout(0.001 + 0.002 * self.random.random())
            self.queues[target].messages.append(context)
            self._deliver(self.queues[target])
            failure, kind = None, SpanKind.PRODUCER
        thrown = self._thrown(instance, target, failure) if failure else None
        if instance.is_alive:
            if target in self.deployments or target in self.third_parties:
                instance.called.ended.append(ended := (env.now, env.now - start, bool(failure)))
                self.at_callers[target].ended.append(ended)
            if service.traced and context and context.sampled:
                self.telemetry.spans.append(
                    Span(
                        instance.origin, context, parent, kind, target, call.operation, start, env.now, failure, thrown
                    )
                )
        return thrown

    def _thrown(self, instance: Instance, target: str, failure: Failure) -> Thrown:
        if target in self.stores and failure is not Failure.POOL_TIMEOUT:
            return STORE_FAILURES[self.stores[target].store.engine, failure]
        thrown = RUNTIMES[instance.service.runtime].failures[failure]
        status = 503 if target in self.third_parties else 500
        return Thrown(thrown.type, thrown.message.format(target=target, status=status))
