"""The window, the slices and the screening."""

from datetime import timedelta
from itertools import pairwise

import polars as pl
import pytest

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import QueryResult
from connectors.core.telemetry.tables import METRICS, to_nanoseconds
from connectors.prometheus.promql import range_of
from investigator.analysis.gather import plan
from investigator.analysis.gather.define import define
from investigator.analysis.gather.scope import detailed_scope
from investigator.analysis.gather.screening import Changed, changed_services, screening_queries
from investigator.domain.alert import Alert
from investigator.domain.call_graph import CallGraph
from investigator.domain.problem import AlertRule
from tests.connectors.world import START, at, window

ALERT = Alert(labels={"alertname": "Slow", "service": "pay"}, starts_at=START)


@pytest.mark.parametrize(
    ("expression", "seconds"),
    [
        ("rate(a[1h]) > 1 and rate(a[5m]) > 1", 300),
        ("max_over_time(a[ 1m30s : 5s ])", 90),
        ("""rate(a{x="[1s]", y=~'[2s]', z=`[3s]`}[2m])""", 120),
        ("up == 0", None),
    ],
)
def test_the_range_of_a_rule(expression, seconds):
    assert range_of(expression) == seconds


@pytest.mark.parametrize(
    ("url", "expression"), [("/graph?g0.expr=up+%3D%3D+0&g0.tab=1", "up == 0"), ("", None), ("http://[", None)]
)
def test_the_expression_in_an_alerts_link(url, expression):
    assert ALERT.model_copy(update={"generator_url": url}).expression == expression


@pytest.mark.parametrize(
    ("rule", "lookback", "step", "rate"),
    [
        (None, 3600, 15, 120),
        (AlertRule(expression='up{job=~"[ab]"} == 0'), 3600, 15, 120),
        (AlertRule(expression="rate(a[10s])"), 900, 2, 10),
        (AlertRule(expression="rate(a[5m])", for_seconds=300), 7200, 15, 120),
        (AlertRule(expression="rate(a[3d])"), 21_600, 36, 120),
    ],
)
def test_the_rule_sizes_the_window_and_the_step(rule, lookback, step, rate):
    problem = define([ALERT], START, rule)
    query = plan.metric_query(problem, "up", (), problem.window)
    assert (query.window, query.step_seconds, query.rate_seconds) == (window(-lookback, 0), step, rate)


@pytest.mark.parametrize(("now", "end"), [(-30, -30), (90, 90), (86_400, 600)])
def test_the_window_ends_now_or_soon_after_the_alert(now, end):
    assert define([ALERT], at(now)).window.end == at(end)


@pytest.mark.parametrize("now", [-30, 0, 600])
def test_slices_cover_the_window_and_are_finest_at_the_alert(now):
    problem = define([ALERT], at(now))
    slices = plan.slices(problem)
    assert (slices[0].start, slices[-1].end) == (problem.window.start, problem.window.end)
    assert all(one.end == other.start for one, other in pairwise(slices))
    assert 5 <= len(slices) <= 15
    assert all(window.seconds <= 60 for window in slices if START - timedelta(seconds=45) in window)


def screened(**signals):
    queries, results = screening_queries(define([ALERT], START), signals), []
    for query in queries:
        moments = zip((query.window.start, query.window.end), signals[query.signal], strict=True)
        rows = [
            (to_nanoseconds(time), name, "", "", "", "", query.signal, value)
            for time, values in moments
            for name, value in (values or {}).items()
        ]
        cut = signals[query.signal][1] is None
        results.append(
            QueryResult(pl.DataFrame(rows, METRICS, orient="row"), "", problem="a store is down" if cut else None)
        )
    changed = changed_services(queries, results)
    return [service.name for service in (*changed.unhealthy, *changed.busy)]


def test_screening_ranks_by_change_and_ignores_the_tiny():
    latency = {"slower": 0.1, "slowest": 0.1, "tiny": 0.0001}, {"slower": 0.2, "slowest": 0.5, "tiny": 0.001}
    up = {"dead": 1, "steady": 1}, {"dead": 0, "steady": 1}
    assert screened(latency_mean=latency, up=up) == ["dead", "slowest", "slower"]


@pytest.mark.parametrize(("signal", "level"), [("up", 1), ("request_rate", 20)])
def test_a_service_that_vanished_is_a_suspect_unless_the_query_failed(signal, level):
    assert screened(**{signal: ({"gone": level, "steady": level}, {"steady": level})}) == ["gone"]
    assert screened(**{signal: ({"gone": level}, None)}) == []


def test_a_restart_counts_however_many_came_before_and_the_morning_rush_does_not():
    restarts = {"again": 90, "long ago": 90}, {"again": 91, "long ago": 90}
    assert screened(restarts=restarts, request_rate=({"rush": 10}, {"rush": 20})) == ["again"]


def test_the_subjects_are_those_of_the_firing_alerts():
    resolved = Alert(status="resolved", labels={"service": "old"}, starts_at=at(-900))
    problem = define([resolved, ALERT], START)
    assert (problem.subjects, problem.fired_at) == ((Identity("pay"),), START)


def test_an_unhealthy_service_ranks_above_any_busy_one():
    assert screened(cpu_cores=({"busy": 0.1}, {"busy": 9}), latency_mean=({"slow": 1}, {"slow": 2})) == ["slow", "busy"]


def chosen(calls, unhealthy=(), busy=(), most=8):
    """Of a fleet of sixty, for an alert on `s0`. Services are given by their numbers."""
    fleet = [Identity(f"s{number}") for number in range(60)]
    graph = CallGraph((fleet[caller], fleet[callee]) for caller, callee in calls)
    changed = Changed([fleet[n] for n in unhealthy], [fleet[n] for n in busy])
    return {fleet.index(service) for service in detailed_scope(fleet[:1], changed, [], fleet, graph, most, {})}


def test_the_end_of_an_unhealthy_chain_gets_detailed_queries_though_others_changed_more():
    louder = range(10, 40)
    assert {0, 50, 51, 52} < chosen([(0, 50), (50, 51), (51, 52), *((9, n) for n in louder)], [*louder, 50, 51, 52])


def test_the_calm_callees_of_the_last_unhealthy_service_and_a_busy_unrelated_one_get_detailed_queries():
    assert {0, 50, 57, 58, 59} < chosen([*((0, n) for n in range(1, 51)), (50, 57), (50, 58)], [50], [59])
