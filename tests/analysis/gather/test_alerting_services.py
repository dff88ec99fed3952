"""Which services an alert is about, by its labels and its rule."""

from urllib.parse import urlencode

import pytest

from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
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
        ({}, summed('job=~".+"'), ["None"]),
        ({}, summed('job!="pay"'), ["None"]),
        ({}, summed('job="mesh"'), ["None"]),
        ({}, summed('service="only-in-logs"'), ["only-in-logs"]),
    ],
)
def test_the_fleet_decides_among_the_names(fleet, labels, expression, services):
    fired = alert(labels, expression)
    about = subjects_of([fired], RuleSources(Settings().masker).find(fired), fleet, None, window(0, 600))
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


def test_the_expression_in_a_link_to_victoria_metrics():
    link = "http://vm.example/vmui/#/?g0.expr=up+%3D%3D+0"
    assert Alert(labels={}, starts_at=START, generator_url=link).expression == "up == 0"


def test_in_files_too_an_unknown_name_hides_no_other(tmp_path):
    body = alert_body()
    body["alerts"][0]["labels"] = {"alertname": "Errors", "service": "buying", "backend": "Gateway"}
    recording = Shop([during("billing", error="Expired")], signals=("metrics",)).write(tmp_path, body)
    assert investigate(recording).title == "Errors on gateway"
