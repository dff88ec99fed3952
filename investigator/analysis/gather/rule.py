"""The rule behind an alert, and its expression as a signal."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from connectors.core.telemetry.labels import is_cluster_label
from connectors.core.telemetry.queries import MetricQuery, Window
from connectors.prometheus.client import Prometheus
from connectors.prometheus.expansion import ExpandedRule
from connectors.prometheus.fleet import Fleet
from connectors.prometheus.promql import narrowed, without_threshold
from connectors.prometheus.rules import AlertingRule
from investigator.analysis.gather import plan
from investigator.analysis.gather.background import briefly
from investigator.analysis.gather.calm import calm_lookback
from investigator.analysis.gather.define import define
from investigator.analysis.gather.rule_sources import FoundRule
from investigator.domain.alert import Alert
from investigator.domain.problem import ALERT_EXPRESSION, AlertRule, Problem

_POINTS = 100  # Enough for a sketch. The rule may be a costly one.
_LONGEST_BURN = 24 * 3600  # One that began earlier already gets the longest window.


Series = list[dict[str, str]]


@dataclass(frozen=True)
class RuleRun:
    """The alert's series, as this Prometheus gave them. None where it was not asked, or did not answer."""

    rule: AlertRule | None
    firing: Series | None = None
    measured: Series | None = None  # With the threshold taken off. It is asked for only if none fired.

    def result(self, alert: Alert, needs_cluster: bool = False) -> AlertRule | None:
        """With `needs_cluster`, a series that names no cluster is not the alert's."""

        def own(found: Series) -> Series:
            return [labels for labels in found if not needs_cluster or any(map(is_cluster_label, labels))]

        if self.rule is None or self.firing is None:
            return self.rule
        if firing := own(self.firing):
            # A label that was masked in the alert must not come back in a query.
            series = {name: value for name, value in firing[0].items() if alert.labels.get(name) == value}
            return self.rule.model_copy(update={"holds": True, "series": series})
        # An empty answer disproves the alert only if this Prometheus has what the rule measures.
        measured = [] if self.firing else self.measured and own(self.measured)
        return self.rule.model_copy(update={"holds": False if measured else None, "reads_nothing": measured == []})


def run_rule(alert: Alert, found: FoundRule, prometheus: Prometheus | None, now: datetime) -> RuleRun:
    rule, ranges = found.rule, found.expanded.ranges
    if rule is None:
        return RuleRun(None)
    known_rule = AlertRule(expression=rule.expression, for_seconds=rule.for_seconds, ranges=ranges)
    if prometheus is None or not rule.can_be_run:
        return RuleRun(known_rule)
    problem = define([alert], now, AlertRule(expression=rule.expression))
    since = Window(start=alert.starts_at, end=max(alert.starts_at, problem.window.end))
    held = _held_for(alert, rule, found.expanded, prometheus)
    known_rule = known_rule.model_copy(update={"ranges": replace(ranges, held=held)})
    firing = briefly(lambda: prometheus.series_behind(rule, alert.labels, since, problem.step_seconds))
    if firing and held is None and not problem.is_of_objects:  # An object's state needs no baseline.
        lookback = calm_lookback(alert, rule, define([alert], now, known_rule).window, prometheus)
        known_rule = known_rule.model_copy(update={"calm_lookback": lookback})
    if firing is None or firing:
        return RuleRun(known_rule, firing)
    if rule.may_read_another_store:
        return RuleRun(known_rule, firing, measured=[])
    measure = replace(rule, expression=without_threshold(rule.expression))
    measured = briefly(lambda: prometheus.series_behind(measure, alert.labels, since, problem.step_seconds))
    return RuleRun(known_rule, firing, measured)


def _held_for(alert: Alert, rule: AlertingRule, expanded: ExpandedRule, prometheus: Prometheus) -> float | None:
    """A burn-rate rule fires a minute into an outage, but hours into a few errors. Each needs its own window."""
    ranges, short = expanded.ranges, replace(rule, expression=expanded.short_condition)
    if not (short.expression and ranges.short and ranges.long):
        return None
    step = math.ceil(min(ranges.long, _LONGEST_BURN) / _POINTS)
    window = Window(start=alert.starts_at - timedelta(seconds=step * _POINTS), end=alert.starts_at)
    longest_gap = max(ranges.short, 3 * step)  # Near its threshold, a short range comes and goes.
    return briefly(lambda: prometheus.held_for(short, alert.labels, window, step, longest_gap))


def own_expression(problem: Problem, fleet: Fleet) -> Iterator[MetricQuery]:
    """For the report. Where no convention shows the requests of an alerting service, it is also the only start."""
    if problem.rule is None or problem.rule.holds is None:
        return
    query = plan.metric_query(problem, ALERT_EXPRESSION, problem.subjects[:1], problem.window)
    measured = without_threshold(problem.rule.expression)
    if not problem.is_of_objects and not fleet.shows_requests(problem.subjects):
        yield query.model_copy(update={"expression": measured, "by_labels": True})
    elif problem.rule.holds:
        step = query.step_seconds * math.ceil(problem.window.seconds / query.step_seconds / _POINTS)
        yield query.model_copy(update={"expression": narrowed(measured, problem.rule.series), "step_seconds": step})
