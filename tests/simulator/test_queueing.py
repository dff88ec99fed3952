"""Symptoms follow from the mechanisms."""

import statistics
from random import Random

import pytest

from tests.simulator.metrics import Scraper, quantile
from tests.simulator.monitoring import Monitoring
from tests.simulator.system import Call, Queue, Route, Service, System
from tests.simulator.telemetry import SpanKind
from tests.simulator.words import Failure
from tests.simulator.world import World


def chain(retries=0, **middle):
    """front calls middle, which calls back, five times a second."""

    def service(name, calls, **options):
        return Service(name, {"items": Route("items", cpu=0.02, stages=[calls], rate=5)}, **options)

    services = (
        service("front", [Call("middle", "items")], is_entry=True, workers=500),
        service("middle", [Call("back", "items", retries=retries)], **{"workers": 4} | middle),
        service("back", [], workers=500),
    )
    return World(System({one.name: one for one in services}), "seed")


def spans(world, service, kind):
    return [span for span in world.telemetry.spans if (span.origin.service.name, span.kind) == (service, kind)]


def mean_seconds(world, service, kind=SpanKind.SERVER):
    return statistics.fmean(span.end - span.start for span in spans(world, service, kind))


def test_a_slow_callee_fills_its_callers_pool_and_the_wait_shows_only_further_up():
    world = chain(scrape_needs_worker=True)
    world.deployments["back"].alter({"extra_wait": 2})
    world.env.run(until=60)
    (middle,) = world.deployments["middle"].instances
    assert middle.workers.is_full
    assert middle.workers.waiting > 50
    assert mean_seconds(world, "middle") < 3 < 10 < mean_seconds(world, "front", SpanKind.CLIENT)

    scraper = Scraper(world, Monitoring(), Random(0))
    world.env.run(until=world.env.process(scraper.scrape()))
    assert {name: values["up"] for _, name, _, values in scraper.samples if "up" in values} == {
        "front": True,
        "middle": False,
        "back": True,
    }


def test_littles_law_holds():
    world, busy = chain(), []
    world.deployments["back"].alter({"extra_wait": 0.4})
    for tick in range(1, 2001):
        world.env.run(until=tick / 10)
        busy.append(world.deployments["middle"].instances[0].workers.busy)
    rate = len(spans(world, "middle", SpanKind.SERVER)) / world.env.now
    assert rate == pytest.approx(5, rel=0.1)
    assert statistics.fmean(busy) == pytest.approx(rate * mean_seconds(world, "middle"), rel=0.03)


def test_retries_multiply_the_load():
    world = chain(retries=2)
    world.deployments["back"].alter({"throws": 1})
    world.env.run(until=40)
    asked, served = (len(spans(world, name, SpanKind.SERVER)) for name in ("middle", "back"))
    assert served / asked == pytest.approx(3, rel=0.03)


def test_a_busy_neighbour_takes_its_share_of_the_cpu():
    calm, hogged = chain(), chain()
    hogged.deployments["back"].alter({"busy_threads": 3})
    for world in (calm, hogged):
        world.env.run(until=40)
    assert 4 < mean_seconds(hogged, "back") / mean_seconds(calm, "back") < 5.5
    assert hogged.deployments["back"].instances[0].cpu.used == pytest.approx(40, rel=0.05)


def test_a_network_delay_shows_at_the_caller_alone():
    world = chain()
    world.links["back"].alter({"delay": 0.1})
    world.env.run(until=20)
    assert mean_seconds(world, "back") < 0.04
    assert mean_seconds(world, "middle", SpanKind.CLIENT) == pytest.approx(0.22, abs=0.02)


def test_a_leak_ends_in_a_kill_and_a_restart():
    world = chain()
    world.deployments["back"].alter({"leaks": 0.006})
    world.env.run(until=40)
    assert world.deployments["back"].instances[0].restarts == 1
    assert {span.failure for span in spans(world, "middle", SpanKind.CLIENT)} == {None, Failure.RESET, Failure.REFUSED}


def test_a_harmless_deploy_replaces_every_instance_and_fails_no_request():
    world = chain(replicas=2)
    before = {instance.name for instance in world.deployments["middle"].instances}
    world.deployments["middle"].alter({}, "deploy")
    world.env.run(until=40)
    assert not before & {instance.name for instance in world.deployments["middle"].instances}
    assert len({span.origin.version for span in spans(world, "middle", SpanKind.SERVER)}) == 2
    assert not any(span.failure for span in world.telemetry.spans)


def test_a_hung_consumer_grows_its_queue_and_spares_the_producer():
    front = Service("front", {"items": Route("items", 0.01, stages=[[Call("jobs", "items")]], rate=5)}, is_entry=True)
    worker = Service("worker", {"items": Route("items", 0.01)}, workers=2)
    queues = {"jobs": Queue("jobs", "worker", "broker", "broker")}
    world = World(System({"front": front, "worker": worker}, queues=queues), "seed")
    world.deployments["worker"].alter({"hangs": True})
    world.env.run(until=20)
    assert len(world.queues["jobs"].messages) == len(spans(world, "front", SpanKind.PRODUCER)) - 2 > 50
    assert mean_seconds(world, "front") < 0.03


@pytest.mark.parametrize(("share", "buckets", "expected"), [(0.5, None, 0.3), (0.5, (0.1, 1), 0.55), (0.99, (1,), 1)])
def test_a_quantile_from_buckets_is_interpolated_and_capped(share, buckets, expected):
    assert quantile([0.05, 0.3, 0.4, 7], share, buckets) == pytest.approx(expected)
