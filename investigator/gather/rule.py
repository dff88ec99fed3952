"""The rule behind an alert, and its expression as a signal."""

from collections.abc import Iterator
from datetime import datetime

from connectors.core.promql import without_threshold
from connectors.core.queries import MetricQuery, Window
from connectors.prometheus.client import Prometheus
from connectors.prometheus.fleet import Fleet
from connectors.prometheus.rules import rule_behind
from investigator.domain.alert import Alert
from investigator.domain.problem import Problem, Rule
from investigator.gather import plan
from investigator.gather.background import briefly
from investigator.gather.define import define, expression_of

ALERT_EXPRESSION = "alert expression"


def rule_of(alert: Alert, prometheus: Prometheus | None, now: datetime) -> Rule | None:
    expression = expression_of(alert)
    if prometheus is None:
        return Rule(expression=expression) if expression else None
    # A proxy may serve nothing but the query API.
    known = briefly(lambda: prometheus.rules_named(alert.name, alert.labels)) or []
    rule = rule_behind(expression, known)
    if rule is None:
        return None
    problem = define([alert], now, Rule(expression=rule.expression))
    since = Window(start=alert.starts_at, end=max(alert.starts_at, problem.window.end))
    holds = briefly(lambda: prometheus.holds(rule, alert.labels, since, problem.step_seconds))
    return Rule(expression=rule.expression, for_seconds=rule.for_seconds, holds=holds)


def own_expression(problem: Problem, fleet: Fleet) -> Iterator[MetricQuery]:
    """A start, where no convention shows the requests of an alerting service."""
    if problem.rule and problem.rule.holds is not None and not fleet.shows_requests(problem.subjects):
        query = plan.metric_query(problem, ALERT_EXPRESSION, problem.subjects[:1], problem.window)
        yield query.model_copy(update={"expression": without_threshold(problem.rule.expression), "by_labels": True})
