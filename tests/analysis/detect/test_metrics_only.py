"""Causes that only metrics show, with no call graph: a proxy's reload, a store's alarm and a scaling to zero."""

import polars as pl
import pytest

from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import ScaleToZero
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import METRICS, Telemetry
from tests.analysis.detect.cluster_shop import WEB, app, ref
from tests.analysis.detect.clusters import ORIGIN, report_on
from tests.analysis.detect.views import series
from tests.support.shop import ONSET, at, top


def step(service, signal, before, after, instance="one"):
    return series(service, signal, lambda second: before if second < ONSET else after, instance)


def serving(service, rate=(20, 20), errors=(0, 0), instance="one", suffix=""):
    signals = {f"request_rate{suffix}": rate, f"error_ratio{suffix}": errors}
    return [row for signal, levels in signals.items() for row in step(service, signal, *levels, instance)]


def report(rows, cluster):
    metrics = pl.DataFrame(rows, METRICS, orient="row").with_columns(namespace=pl.lit("shop", METRICS["namespace"]))
    return report_on(cluster, WEB, Telemetry(metrics=metrics))


def behind_a_reload(rows, *backends):
    reload = step("web", "edge_reloaded_at", at(-9000).timestamp(), at(ONSET - 5).timestamp())
    proxy = Identity("web", "shop")
    routes = tuple((proxy, Identity(name, "shop")) for name in backends)
    cluster = Cluster(roles=((proxy, "ingress"),), routes=routes)
    return report([*reload, *serving("web", errors=(0, 0.5)), *rows], cluster)


def at_the_proxy(backend, failing):
    return serving(backend, errors=(0, failing), instance="", suffix="_at_callers")


@pytest.mark.parametrize(("backends", "failing"), [(["cart"], 1), (["cart"], 0.5), (["cart", "search"], 1)])
def test_backends_that_fail_only_by_the_proxys_metrics_leave_the_reload_the_cause(backends, failing):
    own = (serving(name, rate=(20, 20 * (1 - failing))) + at_the_proxy(name, failing) for name in backends)
    found = behind_a_reload([row for rows in own for row in rows], *backends)
    assert top(found) == ("root_cause", "web", "config")
    assert [change.role for change in found.changes] == ["began"]
    assert "second" not in found.summary.what


def test_a_backend_that_counts_its_own_errors_is_the_cause_despite_a_reload():
    found = behind_a_reload([*serving("cart", errors=(0, 0.5)), *at_the_proxy("cart", 0.5)], "cart")
    assert top(found)[:2] == ("root_cause", "cart")


def test_a_reload_is_a_lead_where_the_proxys_figures_are_all_there_is_of_a_backend():
    found = behind_a_reload(serving("cart", errors=(0, 1), instance=""), "cart")
    assert found.verdict == "inconclusive"
    assert {cause.service for cause in found.causes} == {"web", "cart"}


@pytest.mark.parametrize(("alarm", "kind"), [("disk_alarm", "disk"), ("memory_alarm", "memory")])
@pytest.mark.parametrize(("publishers", "verdict"), [(["web"], "inconclusive"), (["web", "cart"], "root_cause")])
def test_a_brokers_alarm_explains_its_blocked_publishers(alarm, kind, publishers, verdict):
    slow = [row for name in publishers for row in serving(name) + step(name, "latency_mean", 0.05, 4)]
    found = report([*slow, *step("bus", alarm, 0, 1)], Cluster(roles=((Identity("bus", "shop"), "rabbitmq"),)))
    assert top(found) == (verdict, "bus", kind)


@pytest.mark.parametrize(("role", "asker"), [("mysql", "its exporter"), ("rabbitmq", "Prometheus")])
def test_a_store_that_is_down_stopped_answering_whatever_asks_it(role, asker):
    rows = [*serving("web", errors=(0, 0.5)), *step("store", "up", 1, 0)]
    found = report(rows, Cluster(roles=((Identity("store", "shop"), role),)))
    assert f"store stopped answering {asker}" in found.summary.what


@pytest.mark.parametrize(("rate", "second", "cause"), [(20, ONSET, "cart"), (0.5, ONSET, "web"), (20, 20, "web")])
def test_a_scaling_to_zero_counts_if_its_time_and_its_traffic_fit_the_errors(rate, second, cause):
    scaling = ScaleToZero(ref=ref("deployment", "cart"), origin=ORIGIN, time=at(second), replicas=3)
    rows = [*serving("web", errors=(0, 0.5)), *serving("cart", rate=(rate, rate))]
    found = report(rows, Cluster.joined([app("web", {}), app("cart"), Cluster(scalings=[scaling])]))
    assert found.causes[0].service == cause
