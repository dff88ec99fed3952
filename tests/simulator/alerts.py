"""Threshold rules with a `for`, set from a calm period as a team would set them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from random import Random

from tests.simulator.metrics import Values
from tests.simulator.monitoring import Monitoring

Seen = dict[tuple[str, str], Values]
_ROUND_NUMBERS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)


@dataclass(frozen=True)
class Rule:
    service: str
    queue: str
    signal: str
    threshold: float
    hold: int  # Its `for`, in seconds.


@dataclass(frozen=True)
class Alert:
    rule: Rule
    time: float
    value: float


def draw_rules(random: Random, monitoring: Monitoring, calm: Iterable[Seen]) -> list[Rule]:
    """One on errors and one on latency for each service, and one for each queue, all clear of the usual range."""
    hold = _draw_hold(random, monitoring)
    errors, factor, length = random.choice((0.05, 0.1, 0.2)), random.uniform(2, 3), random.choice((10, 20, 50))
    rules = []
    for (service, queue, signal), values in _watched(random, monitoring, calm).items():
        least = {"error_ratio": errors, "queued_messages": length}.get(signal) or factor * statistics.median(values)
        rules.append(Rule(service, queue, signal, _round_up(max(least, 1.3 * max(values))), hold))
    return rules


def draw_touchy_rules(random: Random, monitoring: Monitoring, calm: Iterable[Seen]) -> list[Rule]:
    """One rule whose threshold is within the usual range."""
    hold, rules = _draw_hold(random, monitoring), []
    for (service, queue, signal), values in _watched(random, monitoring, calm).items():
        threshold = float(f"{sorted(values)[int(len(values) * random.uniform(0.45, 0.75))]:.2g}")
        if min(values) < threshold < max(values):
            rules.append(Rule(service, queue, signal, threshold, hold))
    return random.sample(rules, min(1, len(rules)))


class Ruler:
    def __init__(self, rules: list[Rule]) -> None:
        self._rules = rules
        self._pending: dict[Rule, float] = {}

    def evaluate(self, time: float, seen: Seen) -> list[Alert]:
        """The alerts that begin to fire."""
        alerts = []
        for rule in self._rules:
            value = seen.get((rule.service, rule.queue), {}).get(rule.signal, math.nan)
            if not value > rule.threshold:
                self._pending.pop(rule, None)
            elif time - self._pending.setdefault(rule, time) >= rule.hold:
                self._pending[rule] = math.inf
                alerts.append(Alert(rule, time, value))
        return alerts


def _draw_hold(random: Random, monitoring: Monitoring) -> int:
    """At least the window, so that one odd request cannot fire a rule."""
    return max(monitoring.window, random.choice((30, 60, 60, 120)))


def _watched(random: Random, monitoring: Monitoring, calm: Iterable[Seen]) -> dict[tuple[str, str, str], list[float]]:
    tails = [f"latency_p{q}" for q in monitoring.quantiles if q > 50]
    latency = random.choice(tails + ["latency_mean"] * monitoring.has_mean)
    series = defaultdict(list)
    for seen in calm:
        for (service, queue), values in seen.items():
            for signal in ("error_ratio", latency, "queued_messages"):
                if signal in values:
                    series[service, queue, signal].append(values[signal])
    return series


def _round_up(value: float) -> float:
    scale = 10.0 ** math.floor(math.log10(value))
    return next(float(f"{step * scale:.2g}") for step in _ROUND_NUMBERS if step * scale >= value * (1 - 1e-9))
