"""From a seed to an incident.

A seed fixes the type of fault and what is visible. The rest is drawn again, by these rules alone, while:

- the system has no place for the fault, or the recording would not name its cause;
- requests are still piled up when the fault is due;
- no alert fires within five minutes;
- the first alert is on a service that the fault cannot reach, so that chance fired it.
"""

from dataclasses import dataclass
from itertools import count
from random import Random

from tests.simulator.alerts import Alert, Ruler, Seen, draw_rules, draw_touchy_rules
from tests.simulator.faults import FAULTS, LASTING, Fault, draw_fault
from tests.simulator.metrics import Scraper
from tests.simulator.monitoring import VISIBLE, Monitoring, draw_monitoring
from tests.simulator.noise import start_noise
from tests.simulator.system import System
from tests.simulator.topology import draw_system
from tests.simulator.world import World

FALSE_ALARM = "false_alarm"
WARM_UP = 60  # It fills the first window, and is not recorded.
_PATIENCE = 300
_RECOVERY = 60


@dataclass(frozen=True)
class Plan:
    seed: str
    name: str  # A key of FAULTS, or FALSE_ALARM.
    system: System
    monitoring: Monitoring
    fault: Fault | None
    onset: float
    earlier: tuple[Fault, float, float] | None  # With its start and its length.


@dataclass(frozen=True)
class Incident:
    plan: Plan
    world: World
    scraper: Scraper
    alert: Alert


def simulate(seed: int) -> Incident:
    random = Random(seed)
    name = FALSE_ALARM if random.random() < 0.1 else random.choice(list(FAULTS))
    (visible,) = random.choices(list(VISIBLE), list(VISIBLE.values()))
    plans = (draw_plan(f"{seed}/{attempt}", name, visible) for attempt in count())
    return next(incident for plan in plans if plan and (incident := play(plan)))


def draw_plan(seed: str, name: str, visible: str) -> Plan | None:
    random = Random(seed)
    system, monitoring = draw_system(random), draw_monitoring(random, visible)
    fault = None if name == FALSE_ALARM else draw_fault(name, random, system)
    if name != FALSE_ALARM and not (fault and _is_named(fault.cause(system), system, monitoring)):
        return None
    onset, earlier = WARM_UP + random.uniform(300, 480) + 2 * monitoring.step, None
    if fault and random.random() < 0.25:
        other = draw_fault(random.choice([one for one in FAULTS if one not in LASTING]), random, system)
        if other and other.target != fault.target:
            onset += 90
            earlier = (other, random.uniform(WARM_UP + 30, onset - 240), random.uniform(30, 90))
    return Plan(seed, name, system, monitoring, fault, onset, earlier)


def play(plan: Plan, inject: bool = True) -> Incident | None:
    """Without `inject`, it shows whether an alert would have fired anyway."""
    system, monitoring, fault = plan.system, plan.monitoring, plan.fault
    world, random = World(system, f"{plan.seed}/world", monitoring.sampling), Random(f"{plan.seed}/play")
    env, scraper = world.env, Scraper(world, monitoring, Random(f"{plan.seed}/scrapes"))
    start_noise(world, random, plan.onset, fault.target if fault else None)
    if plan.earlier:
        env.process(plan.earlier[0].run(world, *plan.earlier[1:]))
    if fault and inject:
        env.process(fault.run(world, plan.onset))

    def scrape_at(time: int) -> Seen:
        env.run(until=time)
        return env.run(until=env.process(scraper.scrape()))

    times = range(monitoring.step, int(plan.onset + _PATIENCE), monitoring.step)
    before = {time: scrape_at(time) for time in times if time < plan.onset}
    if _is_piled_up(world):
        return None
    calm = [seen for time, seen in before.items() if _is_calm(plan, time)]
    ruler = Ruler((draw_rules if fault else draw_touchy_rules)(random, monitoring, calm))
    for time, seen in before.items():
        ruler.evaluate(time, seen)
    for time in times[len(before) :]:
        if alerts := ruler.evaluate(time, scrape_at(time)):
            alert = random.choice(alerts)
            watched = system.queues[alert.rule.queue].consumer if alert.rule.queue else alert.rule.service
            if fault and watched not in fault.reach(system):
                return None
            end = time + random.uniform(10, 45)  # Alertmanager waits before it sends a group.
            for later in range(time + monitoring.step, int(end), monitoring.step):
                scrape_at(later)
            env.run(until=max(end, env.now + 1))
            return Incident(plan, world, scraper, alert)
    return None


def _is_named(cause: str, system: System, monitoring: Monitoring) -> bool:
    """Every service has its container's metrics."""
    if cause in system.services or monitoring.visible in ("graph", "graph+logs"):
        return True
    if monitoring.visible == "traces" and any(system.services[name].traced for name in system.callers(cause)):
        return True
    return system.stores[cause].has_exporter if cause in system.stores else monitoring.has_callers_view


def _is_calm(plan: Plan, time: float) -> bool:
    if not plan.earlier:
        return time >= WARM_UP
    _, start, seconds = plan.earlier
    return WARM_UP <= time < start or time > start + seconds + _RECOVERY + plan.monitoring.window


def _is_piled_up(world: World) -> bool:
    instances = [instance for one in world.deployments.values() for instance in one.instances]
    return any(len(queue.messages) > 5 for queue in world.queues.values()) or any(
        instance.workers.waiting > 5 or not instance.is_ready for instance in instances
    )
