"""Which services an alert is about, by its labels and its rule."""

import time
from contextlib import closing
from urllib.parse import urlencode

import pytest

from connectors.core.http.settings import HttpSettings
from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
from connectors.prometheus.client import Prometheus
from connectors.prometheus.discovery import DiscoveredMetric, DiscoveredMetrics
from connectors.prometheus.fleet import Fleet
from investigator import investigate
from investigator.analysis.gather.conventions import shipped_conventions
from investigator.analysis.gather.discover import subjects_of
from investigator.analysis.gather.rule_sources import RuleSources
from investigator.domain.alert import Alert
from investigator.domain.settings import Settings
from tests.connectors.world import START, window
from tests.support.shop import Shop, alert_body, during
from tests.support.stand_in import Reply, StandIn


def alert(labels, expression=""):
    link = "/graph?" + urlencode({"g0.expr": expression})
    return Alert(labels={"alertname": "Errors", **labels}, starts_at=START, generator_url=link)


@pytest.fixture(scope="module")
def fleet():
    def found(metric, *jobs):
        convention = next(one for one in shipped_conventions().metrics if metric in one.metrics)
        labels = ({"job": job.name, "namespace": job.namespace} for job in map(Identity.parse, jobs))
        return DiscoveredMetrics(convention, [DiscoveredMetric(metric, own, 1, True, "code") for own in labels])

    serving = found("http_requests_total", "shop/cart", "shop/pay", "shop/search", "test/search")
    return Fleet([serving, found("up", "tools/slo-operator", "shop/worker")], Aliases())


EITHER = 'a{job="cart",queue="in"} > 1 or b{job="pay",queue="out"} > 1'


def summed(matchers):
    return f"sum(rate(http_requests_total{{{matchers}}}[5m])) > 1"


@pytest.mark.parametrize(
    ("labels", "expression", "services"),
    [
        ({"sloth_service": "pay"}, "", ["pay"]),
        ({"destination_service": "search.test.svc.cluster.local"}, "", ["test/search"]),
        ({"destination_service_name": "search", "destination_service_namespace": "shop"}, "", ["shop/search"]),
        ({"source_workload": "cart", "target_service": "pay"}, "", ["pay"]),
        ({"source_workload": "cart", "destination_service": "api.bank.example"}, "", ["cart"]),
        ({"team": "pay", "component": "frontend"}, "", ["None"]),
        # A name that matches nothing, or only a tool, hides no other.
        ({"service": "buying", "job": "pay"}, "", ["pay"]),
        ({"service": "buying"}, summed('service="pay"'), ["pay"]),
        ({"job": "slo-operator", "microservice": "pay"}, "", ["pay"]),
        ({"service": "only-in-logs", "job": "slo-operator"}, "", ["only-in-logs"]),
        ({"service": "worker", "job": "pay"}, "", ["worker"]),
        ({"job": "worker"}, "", ["worker"]),
        ({}, summed('job="mesh",destination_workload="search",namespace="test"'), ["test/search"]),
        ({"namespace": "shop"}, summed('job="search"'), ["shop/search"]),
        ({}, summed('job=~"cart|pay"'), ["cart", "pay"]),
        ({}, summed('job=~"cart|pay",job!="cart"'), ["pay"]),
        ({}, summed('pod=~"pay-[a-z0-9]+-.*"'), ["pay"]),
        ({}, summed(r'destination_service=~"pay\\.shop.*"'), ["shop/pay"]),
        ({}, summed('exported_service="pay"'), ["pay"]),
        ({"job": "gone"}, summed('job=~"gone|pay"'), ["gone"]),
        ({"job": "worker"}, summed('job="pay"') + " or " + summed('job="worker"'), ["worker"]),
        # A part or a caller of a known job does not take its place, as a proxy's backend does.
        ({}, summed('job="worker",component="search"'), ["worker"]),
        ({"job": "worker", "app_kubernetes_io_component": "cart"}, "", ["worker"]),
        ({"job": "worker", "caller_service": "cart"}, "", ["worker"]),
        ({}, summed('job="worker",backend="pay"'), ["pay"]),
        ({}, summed('job="mesh",component="pay"'), ["pay"]),
        # Any side of an `or` may have fired, unless the alert's labels tell.
        ({}, 'a{job="cart"} > 1 or b{service="pay"} > 1', ["cart", "pay"]),
        ({}, 'sum(rate(a{job="cart"}[1m]) or rate(b{job="pay"}[1m]) or vector(0)) > 1', ["cart", "pay"]),
        ({"queue": "out"}, EITHER, ["pay"]),
        ({"queue": "its-own"}, EITHER, ["cart", "pay"]),
        ({"code": "429"}, 'a{job="cart",code=~"5.."} or b{job="pay",code=~"4.."}', ["pay"]),
        ({"job": "worker"}, 'a{job="cart"} or b{job="worker"}', ["worker"]),
        ({"job": "slo-operator"}, 'a{service="cart"} or b', ["cart"]),
        ({}, summed('job=~".+"'), ["None"]),
        ({}, summed('job!="pay"'), ["None"]),
        ({}, summed('job="mesh"'), ["None"]),
        ({}, summed('service="only-in-logs"'), ["only-in-logs"]),
    ],
)
def test_the_fleet_decides_among_the_names(fleet, labels, expression, services):
    fired = alert(labels, expression)
    (about,) = subjects_of([fired], RuleSources(Settings().masker).find(fired), fleet, None, window(0, 600))
    assert [str(subject.service) for subject in about] == services


@pytest.mark.parametrize(
    ("expression", "title"),
    [
        (summed('job="mesh",destination_workload="pay",cluster_name="outbound"'), "Errors on pay"),
        (summed('job="cart"') + " or " + summed('job="pay"'), "Errors"),
        (summed('job="kubernetes-pods"'), "Errors"),
    ],
)
def test_an_alert_has_the_one_service_of_its_link_as_it_arrives(expression, title):
    assert alert({}, expression).title == title


def test_its_labels_choose_among_the_services_of_its_link_as_it_arrives():
    assert alert({"queue": "out"}, EITHER).title == "Errors on pay"


@pytest.mark.parametrize("costly", [r"\\w{900}", r"\\w\\w\\w"])
def test_costly_patterns_in_a_storms_links_take_a_bounded_time(fleet, costly):
    def link(number):
        return " or ".join(f'm{{job=~"{costly}{number}x{side}{n}"}}' for side in range(4) for n in range(4))

    storm = [alert({"job": "gone"}, link(number)) for number in range(30)] + [alert({}, summed('job=~"cart|pay"'))]
    began = time.process_time()
    about = subjects_of(storm, RuleSources(Settings().masker).find(storm[0]), fleet, None, window(0, 600))
    assert time.process_time() - began < 2
    assert [subject.service.name for subject in about[-1]] == ["cart", "pay"]


def test_the_expression_in_a_link_to_victoria_metrics():
    link = "http://vm.example/vmui/#/?g0.expr=up+%3D%3D+0"
    assert Alert(labels={}, starts_at=START, generator_url=link).expression == "up == 0"


def test_in_files_too_an_unknown_name_hides_no_other(tmp_path):
    body = alert_body()
    body["alerts"][0]["labels"] = {"alertname": "Errors", "service": "buying", "backend": "Gateway"}
    recording = Shop([during("billing", error="Expired")], signals=("metrics",)).write(tmp_path, body)
    assert investigate(recording).title == "Errors on gateway"


def test_in_files_a_healthy_stand_in_clears_no_alert(tmp_path):
    body = alert_body()
    body["alerts"][0]["labels"] = {"alertname": "HighErrorRate", "service": "ledger", "source_app": "gateway"}
    report = investigate(Shop([], signals=("metrics",)).write(tmp_path, body))
    assert report.verdict == "inconclusive"
    assert "it names ledger, of which the recording has nothing" in [gap.reason for gap in report.gaps]


def test_in_files_a_job_that_scrapes_every_service_is_no_subject(tmp_path):
    body = alert_body(None, name="Errors", generatorURL=alert({}, summed('job="apps"')).generator_url)
    report = investigate(Shop([during("billing", error="Expired")], signals=("metrics",)).write(tmp_path, body))
    assert report.title == "Errors"


CART, PAY = summed('job="cart"'), summed('job="pay"')


def found_among(namesakes, fired, source):
    rules = [{"name": "Errors", "query": query, "type": "alerting"} for query in namesakes]
    reply = Reply(200, {"status": "success", "data": {"groups": [{"rules": rules}]}})
    with StandIn(lambda _: reply) as server, closing(Prometheus(HttpSettings(url=server.url))) as client:
        return RuleSources(Settings().masker, **{source: client}).find(fired)


@pytest.mark.parametrize("source", ["vmalert", "prometheus"])
@pytest.mark.parametrize(
    ("namesakes", "fired", "rule"),
    [
        ([CART, PAY], alert({}), None),
        ([CART, PAY], alert({"job": "pay"}), (PAY, True)),
        ([CART, PAY], alert({}, PAY), (PAY, True)),
        ([PAY, PAY], alert({}), (PAY, True)),
        ([PAY + "00", PAY], alert({}), (PAY + "00", False)),
    ],
)
def test_a_namesake_is_not_taken_for_the_alerts_rule(source, namesakes, fired, rule):
    found = found_among(namesakes, fired, source)
    assert (found.rule and (found.rule.expression, found.rule.can_be_run)) == rule


def test_a_link_that_fits_no_rule_gets_no_other_services():
    assert found_among([CART, PAY], alert({"job": "pay"}, f"{PAY}0"), "prometheus").rule.expression == PAY
    assert found_among([CART, PAY], alert({}, f"{PAY}0"), "prometheus").rule.expression == f"{PAY}0"


def test_the_only_rule_of_its_name_gives_way_to_a_link_that_selects_another_service():
    assert found_among([CART], alert({}, PAY), "prometheus").rule.expression == PAY


def test_vmalerts_namesakes_are_a_gap_and_do_not_replace_a_linked_expression():
    (gap,) = found_among([CART, PAY], alert({}), "vmalert").gaps
    assert "vmalert has 2 rules of this name" in gap.reason
    assert found_among([CART], alert({}, PAY), "vmalert").rule.expression == PAY
