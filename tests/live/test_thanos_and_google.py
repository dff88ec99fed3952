"""Thanos's query-frontend and Google's managed Prometheus give the answers that the Prometheus behind them gives."""

from contextlib import closing, contextmanager

import numpy as np
import pytest

from connectors.core.http.settings import HttpSettings
from connectors.core.telemetry.aliases import Aliases
from connectors.prometheus.client import Prometheus
from connectors.prometheus.conventions import MetricConvention
from connectors.prometheus.discovery import labels_of_instance
from connectors.prometheus.rules import AlertingRule
from investigator.analysis.doctor.examine import examine
from investigator.analysis.gather.conventions import shipped_conventions
from investigator.analysis.gather.discover import discover
from investigator.domain.settings import Settings
from tests.analysis.gather.investigating import gaps
from tests.connectors.prometheus_stand_ins import google_managed, thanos_frontend
from tests.servers.remote_write import Series
from tests.support.dialects import DIALECTS, SECONDS, history, shop
from tests.support.search_proxies import forwarding
from tests.support.stand_in import Reply, StandIn

STORES = pytest.mark.parametrize("store", [thanos_frontend, google_managed])
CONVENTIONS = shipped_conventions()


@pytest.fixture(scope="module")
def era(eras):
    newcomer = Series("up", {"job": "newcomer", "instance": "new:80"}, np.where(SECONDS >= 570, 1.0, np.nan))
    return eras.add([*history(DIALECTS["all-at-once"], shop()), newcomer])


@contextmanager
def client(url):
    with closing(Prometheus(HttpSettings(url=url, timeout_seconds=60))) as prometheus:
        yield prometheus


@STORES
def test_the_cause_is_found_with_no_gap(era, store):
    with store(era.url) as server:
        report, _ = era.investigate({"service": "gateway"}, prometheus={"url": server.url, "timeout_seconds": 60})
    assert (report.verdict, report.causes[0].service, gaps(report, "metrics")) == ("root_cause", "payment", "")


@STORES
def test_doctor_sees_what_it_sees_on_prometheus_even_a_service_that_is_new(era, store):
    def checkup(url):
        return examine(Settings(prometheus={"url": url, "timeout_seconds": 60}), CONVENTIONS, era.window(-3000, 600))

    with store(era.url) as server:
        services = checkup(server.url).services
    assert "newcomer" in [row.service for row in services]
    assert services == checkup(era.url).services


@pytest.mark.parametrize("lists_names", [True, False])
def test_a_convention_whose_metrics_are_absent_costs_no_query(era, lists_names):
    def answer(request):
        return forwarding(era.url)(request) if lists_names or "query" in request.path else Reply(403, "forbidden")

    def count(conventions):
        server.requests.clear()
        assert discover(prometheus, conventions, era.window(-3000, 600), Aliases()).problem is None
        return sum("query" in one.path and one.query.get("query") != "vector(1)" for one in server.requests)

    absent = [MetricConvention(name=f"other{n}", requests={"counters": [f"other{n}_total"]}) for n in range(20)]
    with StandIn(answer) as server, client(server.url) as prometheus:
        assert count([*absent, *CONVENTIONS.metrics]) == count(CONVENTIONS.metrics)
    assert not prometheus.needs_exact_names


@pytest.mark.parametrize("promql", ["vector(time())", "time()"])
@pytest.mark.parametrize(("start", "end", "step"), [(7, 7, 15), (-2993, 607, 3600), (7, 20, 13), (7, 607, 100)])
def test_a_range_begins_and_ends_where_it_was_asked_to_behind_thanos(era, promql, start, end, step):
    window = era.window(start, end)
    with thanos_frontend(era.url) as server, client(server.url) as prometheus:
        (series,) = prometheus.range(promql, window, step).series
    times, evaluated_at = series.points.T
    assert (times[0], times[-1]) == (window.start.timestamp(), window.end.timestamp())
    assert (times == evaluated_at).all() and all(0 < gap <= step for gap in np.diff(times))


@pytest.mark.parametrize(
    ("comparison", "second", "holds"), [(">=", 602, True), ("==", 602.5, True), ("<", 602, False), (">", 700, False)]
)
@pytest.mark.parametrize("end", [610, 662.5])
def test_a_rule_holds_behind_thanos_just_when_it_does_within_the_window(era, comparison, second, holds, end):
    rule = AlertingRule(f"vector(time()) {comparison} {era.at(second).timestamp()}")
    with thanos_frontend(era.url) as server, client(server.url) as prometheus:
        assert prometheus.holds(rule, {}, era.window(602.5, end), 15) == holds


def test_a_new_address_has_an_owner_behind_thanos(era):
    with thanos_frontend(era.url) as server, client(server.url) as prometheus:
        assert labels_of_instance(prometheus, "new:80", era.window(-3000, 600)) == [{"job": "newcomer"}]


def test_a_warning_of_lost_data_still_counts_beside_a_note(era):
    warnings = ["PromQL info: ignored histogram in sum aggregation", "No StoreAPIs matched for this query"]
    with thanos_frontend(era.url, warnings) as server, client(server.url) as prometheus:
        found = [prometheus.range("up", era.window(7, end), 15).warning for end in (7, 607)]
    assert found == [warnings[1]] * 2
