"""Middlewares, proxies and clients with their default names, on a real Prometheus.

Names and labels are those of each producer's output or source. All are in one history, each as a service of its own.
"""

import json
from typing import NamedTuple

import numpy as np
import pytest

from connectors.core.http.settings import HttpSettings
from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import MetricQuery
from connectors.prometheus.client import Prometheus
from connectors.prometheus.metrics import PrometheusMetrics
from investigator import investigate as replay
from investigator.analysis.gather.conventions import load_conventions, shipped_conventions
from investigator.analysis.gather.discover import discover
from investigator.analysis.gather.recording import unpack
from tests.servers.remote_write import Series
from tests.support.dialects import ONSET, SECONDS, STEP
from tests.support.service import run_cli


def during(usual, later=None):
    return np.where(SECONDS > ONSET, usual if later is None else later, usual).astype(float)


def counter(metric, labels, usual, later=None):
    return Series(metric, labels, np.cumsum(during(usual, later) * STEP))


def timed(metric, labels, usual, later=None, each=0.2):
    later = usual if later is None else later
    return [
        counter(f"{metric}_count", labels, usual, later),
        counter(f"{metric}_sum", labels, usual * each, later * each),
    ]


def counted(metric, labels, status, good, bad, failing=0.3):
    """Ten requests a second."""
    return [
        counter(metric, labels | {status: good}, 10, 10 * (1 - failing)),
        counter(metric, labels | ({status: bad} if bad else {}), 0, 10 * failing),
    ]


def job(name, **more):
    return {"job": name, "instance": f"{name}:80", **more}


def up(name):
    return Series("up", job(name), during(1))


HTTP = "200", "503"


class Server(NamedTuple):
    duration: str
    status: str
    good: str = "200"
    bad: str = "503"
    counter: str = ""  # With none, the duration has the status.
    unit: int = 1
    labels: tuple = ()


class Caller(NamedTuple):
    name: str
    counter: str
    callee: dict
    status: str
    good: str = "200"
    bad: str = "503"


HANDLED, DJANGO = "grpc_server_handled_total", "django_http_responses_total_by_status_total"
LINKERD = (("direction", "inbound"), ("tls", "true"), ("deployment", "meshed"))
ENVOY = ("envoy_response_code_class", "2", "5")
SERVERS = {
    "django": Server("django_http_requests_latency_including_middlewares_seconds", "status", counter=DJANGO),
    "fastapi": Server("http_request_duration_highr_seconds", "status", "2xx", "5xx", "http_requests_total"),
    "express": Server("http_request_duration_seconds", "status_code"),
    "flask": Server("flask_http_request_duration_seconds", "status"),
    "yabeda": Server("rails_request_duration_seconds", "status", counter="rails_requests_total"),
    "discourse": Server("ruby_http_request_duration_seconds", "status", counter="ruby_http_requests_total"),
    "rack": Server("http_server_request_duration_seconds", "code", counter="http_server_requests_total"),
    "go": Server("grpc_server_handling_seconds", "grpc_code", "NotFound", "DeadlineExceeded", HANDLED),
    "java": Server("grpc_server_handled_latency_seconds", "code", "OK", "DATA_LOSS", HANDLED),
    "plugin": Server("grpc_server_call_duration_seconds", "grpc_status", "OK", "UNAVAILABLE"),
    "quarkus": Server(
        "grpc_server_processing_duration_seconds", "statusCode", "OK", "UNKNOWN", labels=(("service", "a.B"),)
    ),
    "rpc": Server("rpc_server_duration_milliseconds", "rpc_grpc_status_code", "0", "14", unit=1000),
    "newrpc": Server("rpc_server_call_duration_seconds", "rpc_response_status_code", "OK", "INTERNAL"),
    "meshed": Server("response_latency_ms", "classification", "success", "failure", "response_total", 1000, LINKERD),
    "traefik": Server(
        "traefik_entrypoint_request_duration_seconds", "code", counter="traefik_entrypoint_requests_total"
    ),
    "envoy": Server("envoy_http_downstream_rq_time", *ENVOY, "envoy_http_downstream_rq_xx", 1000),
    "nginx": Server("nginx_http_response_time_seconds", "status", counter="nginx_http_response_count_total"),
    # No convention has these.
    "gin": Server("gin_request_duration_seconds", "code", counter="gin_requests_total"),
    "courier": Server("courier_api_request_duration_seconds", "http_status", counter="courier_api_requests_total"),
    "starry": Server("acme_request_duration_ms", "status_code", unit=1000, labels=(("route", "/a"),)),
}
BACKENDS = {
    "web": Caller("haproxy", "haproxy_backend_http_responses_total", {"proxy": "web"}, "code", "2xx", "5xx"),
    "blog": Caller("traefik", "traefik_service_requests_total", {"service": "blog@file"}, "code"),
    "wiki": Caller("envoy", "envoy_cluster_upstream_rq_xx", {"envoy_cluster_name": "wiki"}, *ENVOY),
    "mail": Caller("nginx", "nginx_vts_upstream_requests_total", {"upstream": "mail"}, "code", "2xx", "5xx"),
}
CLIENTS = {
    "a.example": Caller(
        "go",
        "http_client_request_duration_seconds_count",
        {"server_address": "a.example"},
        "http_response_status_code",
        bad="",
    ),
    "b.example": Caller(
        "java", "http_client_requests_seconds_count", {"client_name": "b.example"}, "status", bad="IO_ERROR"
    ),
    "c.example": Caller(
        "rpc", "http_client_duration_milliseconds_count", {"net_peer_name": "c.example"}, "http_status_code", bad="429"
    ),
    "d.example": Caller(
        "meshed",
        "response_total",
        {"authority": "d.example:80", **dict(LINKERD), "direction": "outbound"},
        "classification",
        "success",
        "failure",
    ),
    "solo": Caller("go", "grpc_client_handled_total", {"grpc_service": "acme.Vault"}, "grpc_code", "OK", "Unavailable"),
}
NOT_SERVED = {
    "worker": counted("stripe_requests_total", job("worker"), "code", *HTTP),
    "refunder": counted("stripe_requests_total", job("refunder"), "code", *HTTP),
    "payer": counted("payer_bank_requests_total", job("payer"), "code", *HTTP),
    "mailer": counted("app_http_requests_total", job("mailer", peer="smtp"), "code", *HTTP),
    "sync": counted("app_client_requests_total", job("sync"), "code", *HTTP),
    "buyer": counted("express_http_requests_total", job("buyer"), "code", *HTTP),  # It is named after its callee.
    "queue-exporter": counted("api_http_requests_total", job("queue-exporter"), "code", *HTTP),
    "cache": counted("promhttp_metric_handler_requests_total", job("cache"), "code", *HTTP),
}


def serving(name):
    duration, status, good, bad, metric, unit, labels = SERVERS[name]
    labels = job(name) | dict(labels)
    if metric:
        return [*counted(metric, labels, status, good, bad), *timed(duration, labels, 10, each=0.2 * unit)]
    good, bad = labels | {status: good}, labels | {status: bad}
    return [*timed(duration, good, 10, 7, 0.2 * unit), *timed(duration, bad, 0, 3, 0.2 * unit)]


@pytest.fixture(scope="module")
def era(eras):
    otlp, pod = {"job": "demo/pushed", "instance": "1f3a"}, "pusher-7d9f8b6c5d-x2k4p"
    resource = {
        "telemetry_sdk_language": "go",
        "k8s_pod_name": pod,
        "k8s_namespace_name": "prod",
        "k8s_node_name": "n1",
    }
    called = [
        counted(metric, job(caller, **callee), *statuses)
        for caller, metric, callee, *statuses in (*BACKENDS.values(), *CLIENTS.values())
    ]
    return eras.add(
        [
            *map(up, [*SERVERS, *NOT_SERVED, "haproxy", "odd", "worded"]),
            *(series for own in (*map(serving, SERVERS), *called, *NOT_SERVED.values()) for series in own),
            *counted("haproxy_frontend_http_responses_total", job("haproxy", proxy="www"), "code", "2xx", "5xx"),
            *(
                Series("haproxy_backend_status", job("haproxy", proxy=name, state="UP"), during(1))
                for name in ("web", "blog")
            ),
            Series("haproxy_backend_status", job("haproxy", proxy="wiki", state="UP"), during(1, 0)),
            Series(
                "haproxy_server_check_status",
                job("haproxy", proxy="wiki", state="L4OK"),
                np.where(SECONDS > ONSET - 400, np.nan, 1),
            ),
            Series("haproxy_server_check_status", job("haproxy", proxy="blog", server="a", state="L4OK"), during(1)),
            *counted(
                "grpc_server_handled_total", job("solo", grpc_service="acme.Vault"), "grpc_code", "OK", "Internal"
            ),
            *counted("grpc_server_handled_total", job("both"), "grpc_code", "OK", "Internal"),
            *timed("http_server_requests_seconds", job("both", status="200"), 5),
            *counted("http_requests_total", otlp, "code", *HTTP),
            Series("target_info", otlp | resource, during(1)),
            Series(
                "container_memory_working_set_bytes", {"namespace": "prod", "pod": pod, "container": "a"}, during(9)
            ),
            *counted(f"acme_{'long_' * 14}turns_total", job("odd"), "answer", *HTTP),
            *counted("tasks_total", job("worded"), "outcome", "ok", "timed_out"),
        ]
    )


def connect(era, conventions):
    prometheus = Prometheus(HttpSettings(url=era.url))
    fleet = discover(prometheus, conventions.metrics, era.window(0, 600), Aliases())
    assert fleet.problem is None

    def read(signal, *names):
        query = MetricQuery(signal=signal, window=era.window(600, 600), services=tuple(map(Identity, names)))
        result = PrometheusMetrics(prometheus, fleet).fetch(query)
        assert result.problem is None
        return result.table

    return fleet, read


@pytest.fixture(scope="module")
def found(era):
    return connect(era, shipped_conventions())


def levels(table):
    assert table["service"].is_unique().all()
    return dict(table.select("service", "value").rows())


@pytest.mark.parametrize(("signal", "level"), [("request_rate", 10), ("error_ratio", 0.3), ("latency_mean", 0.2)])
def test_each_producer_gives_the_same_figures(found, signal, level):
    _, read = found
    names = [*SERVERS, *([*BACKENDS, "haproxy"] if signal != "latency_mean" else ())]
    assert levels(read(signal, *names)) == pytest.approx(dict.fromkeys(names, level))


def test_proxies_and_clients_show_whom_they_call_and_how_that_goes(found):
    fleet, read = found
    expected = {(caller, callee) for callee, (caller, *_) in (BACKENDS | CLIENTS).items()}
    assert {(caller.name, callee.name) for caller, callee in fleet.routes} == expected
    assert levels(read("error_ratio_at_callers")) == pytest.approx(dict.fromkeys(CLIENTS, 0.3))


def test_only_a_backend_with_health_checks_is_known_to_be_up(found):
    _, read = found
    assert levels(read("up", "web", "blog")) == {"blog": 1}


def test_a_backend_in_maintenance_is_down_though_its_checks_are_paused(found):
    _, read = found
    assert levels(read("up", "blog", "wiki")) == {"blog": 1, "wiki": 0}


def test_a_services_grpc_and_http_requests_add_up(found):
    _, read = found
    assert levels(read("request_rate", "both")) == pytest.approx({"both": 15})
    assert levels(read("error_ratio", "both")) == pytest.approx({"both": 0.2})


def test_a_clients_or_an_exporters_series_is_not_taken_for_served_requests(found):
    fleet, _ = found
    assert [name for name in NOT_SERVED if fleet.shows_requests([Identity(name)])] == []


def test_target_info_gives_pushed_metrics_their_pod_and_its_resources(found):
    _, read = found
    place = read("error_ratio", "pushed").select("namespace", "instance", "node").rows()
    assert place == [("prod", "pusher-7d9f8b6c5d-x2k4p", "n1")]
    assert levels(read("memory_bytes", "pushed")) == {"pushed": 9}


def test_the_yaml_that_doctor_prints_places_the_rest_when_saved_as_printed(era, tmp_path):
    (tmp_path / "settings.yaml").write_text(json.dumps({"prometheus": {"url": era.url}, "data_dir": str(tmp_path)}))
    period = ["--since", era.at(0).isoformat(), "--until", era.at(600).isoformat()]
    printed = run_cli("doctor", *period, "--config", tmp_path / "settings.yaml").stdout
    (tmp_path / "conventions").mkdir()
    (tmp_path / "conventions" / "own.yaml").write_text(printed[printed.index("  metrics:\n") :].partition("\n- ")[0])
    _, read = connect(era, load_conventions(tmp_path))
    names = ("odd", "worded", "worker")
    assert levels(read("error_ratio", *names)) == pytest.approx(dict.fromkeys(names, 0.3))


def istio(caller, callee, host, failing, reporter, rate=10):
    ends = {"source_workload": caller, "source_workload_namespace": "shop", "destination_service": host}
    ends |= {"reporter": reporter, "destination_workload": callee}
    ends["destination_workload_namespace"] = "unknown" if callee == "unknown" else "shop"
    unrouted = {"destination_workload": "unknown"} if reporter == "source" else {}
    yield counter("istio_requests_total", ends | {"response_code": "200"}, 10, rate * (1 - failing))
    yield counter("istio_requests_total", ends | unrouted | {"response_code": "503"}, 0, rate * failing)


BOOKS, CARDS = "books.shop.svc.cluster.local", "api.cards.example"


@pytest.mark.parametrize(
    ("cards_failing", "books_failing", "books_served", "cause", "kind"),
    [
        pytest.param(0.5, 0, 10, CARDS, "dependency", id="an outside host fails"),
        pytest.param(0, 0.5, 5, "ledger", "unknown", id="calls never arrive"),
        pytest.param(0, 0.5, 10, "orders", "code", id="calls arrive and are answered well"),
    ],
)
def test_the_callers_view_names_the_end_at_fault(
    eras, tmp_path, cards_failing, books_failing, books_served, cause, kind
):
    series = [
        *istio("unknown", "orders", "orders.shop.svc.cluster.local", 0.5, "destination"),
        *istio("orders", "unknown", CARDS, cards_failing, "source"),
        *istio("orders", "ledger", BOOKS, books_failing, "source"),
        *istio("orders", "ledger", BOOKS, 0, "destination", books_served),
    ]
    report, recording = eras.add(series).investigate({"destination_workload": "orders"})
    assert (report.verdict, report.causes[0].service, report.causes[0].kind) == ("root_cause", cause, kind)
    unpack(recording.pack(), tmp_path)
    assert replay(tmp_path).model_copy(update={"recording": "test"}) == report


def test_a_backend_with_another_name_gets_an_alias_and_then_its_failed_checks_count(eras, tmp_path):
    proxy = job("haproxy", proxy="money")
    era = eras.add(
        [
            *map(up, ("haproxy", "ledger")),
            *counted("haproxy_frontend_http_responses_total", job("haproxy", proxy="www"), "code", "2xx", "5xx"),
            *counted("haproxy_backend_http_responses_total", proxy, "code", "2xx", "5xx"),
            Series("haproxy_server_status", proxy | {"server": "one", "state": "DOWN"}, during(0, 1)),
            counter("http_requests_total", job("ledger", code="200"), 10, 7),
        ]
    )
    (tmp_path / "settings.yaml").write_text(json.dumps({"prometheus": {"url": era.url}, "data_dir": str(tmp_path)}))
    period = ["--since", era.at(0).isoformat(), "--until", era.at(600).isoformat()]
    assert (
        "  aliases:\n    ledger: [money]\n" in run_cli("doctor", *period, "--config", tmp_path / "settings.yaml").stdout
    )
    report, _ = era.investigate({"job": "haproxy"}, aliases={"ledger": ["money"]})
    assert (report.verdict, report.causes[0].service) == ("root_cause", "ledger")
    assert any("servers that fail the proxy's checks rose to 1" in item.summary for item in report.evidence)


def test_failed_probes_count_against_a_known_service_and_not_against_the_front_door(eras):
    targets = ("http://ledger:8080/health", "https://shop.example.com")
    probes = (Series("probe_success", {"job": "blackbox", "instance": target}, during(1, 0)) for target in targets)
    series = [*map(up, ("front", "ledger")), *probes, *counted("http_requests_total", job("front"), "code", *HTTP)]
    report, _ = eras.add(series).investigate({"job": "front"})
    assert [cause.service for cause in report.causes][:1] == ["ledger"]
    assert "shop.example.com" not in report.model_dump_json()
