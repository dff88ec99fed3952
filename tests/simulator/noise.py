"""What goes on in a healthy system."""

import math
from random import Random

from tests.simulator.instances import Deployment
from tests.simulator.resources import Steps
from tests.simulator.topology import log_uniform
from tests.simulator.words import CHATTER, RUNTIMES
from tests.simulator.world import World


def start_noise(world: World, random: Random, onset: float, cause: str | None) -> None:
    """Some of it falls near the onset, as it does by chance in a busy company."""
    env, deployments = world.env, list(world.deployments.values())

    def some_time() -> float:
        return onset + random.uniform(-90, 45) if random.random() < 0.5 else random.uniform(60, onset)

    env.process(_drift(world, random.uniform(0, 0.25), random.uniform(400, 2400), random.uniform(0, math.tau)))
    for deployment in deployments:
        if RUNTIMES[deployment.service.runtime].collects_garbage and random.random() < 0.5:
            env.process(_pauses(world, deployment, log_uniform(random, 0.02, 0.3)))
        for level, text in random.sample(CHATTER, random.randint(0, 2)):
            env.process(_chatter(world, deployment, level, text, log_uniform(random, 10, 300)))
        if deployment.service.cores > 1 and random.random() < 0.15:
            env.process(_batch_job(world, deployment, some_time(), random.uniform(40, 240)))
    for deployment in random.sample(deployments, random.choice((0, 0, 1, 1, 2, 3))):
        time = some_time()
        if deployment.service.name == cause:
            time = min(time, onset - 60)  # A later one could cure the fault, or carry it.
        env.process(_harmless_change(world, deployment, time, random.choice(("deploy",) * 4 + ("config", "flag"))))


def _drift(world: World, amplitude: float, period: float, phase: float) -> Steps[None]:
    while True:
        world.drift = 1 + amplitude * math.sin(phase + math.tau * world.env.now / period)
        yield world.env.timeout(10)


def _pauses(world: World, deployment: Deployment, seconds: float) -> Steps[None]:
    while True:
        yield world.env.timeout(world.random.expovariate(1 / 20))
        world.random.choice(deployment.instances).cpu.paused_until = world.env.now + seconds


def _chatter(world: World, deployment: Deployment, level: str, text: str, every: float) -> Steps[None]:
    while True:
        yield world.env.timeout(world.random.expovariate(1 / every))
        if (instance := deployment.pick()) and instance.is_alive:
            world.telemetry.log(instance.origin, level, text.format(world.random.randint(2, 900)))


def _batch_job(world: World, deployment: Deployment, start: float, seconds: float) -> Steps[None]:
    """It leaves a core for the requests."""
    yield world.env.timeout(start)
    instance, threads = deployment.instances[0], int(deployment.service.cores) - 1
    world.telemetry.log(instance.origin, "INFO", "Scheduled export started")
    instance.cpu.add_threads(threads)
    yield world.env.timeout(seconds)
    instance.cpu.add_threads(-threads)


def _harmless_change(world: World, deployment: Deployment, time: float, change: str) -> Steps[None]:
    yield world.env.timeout(time)
    deployment.alter({}, change)
