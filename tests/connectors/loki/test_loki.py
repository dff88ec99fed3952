"""Loki, on a strict stand-in."""

import json
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from connectors.core.errors import InputError
from connectors.core.http.settings import HttpSettings
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import LogQuery
from connectors.loki import paging
from connectors.loki.connector import Loki
from investigator.analysis.gather.conventions import load_conventions, shipped_conventions
from tests.connectors import contract, world
from tests.connectors.contract import lines
from tests.connectors.explore import GRAFANA, explored
from tests.connectors.loki_stand_in import Pushed, loki, over_otlp
from tests.support.log_samples import ERRORS
from tests.support.stand_in import Reply, StandIn

POD = "pay-7d9f8b6c5d-x2k4p"
PAY = Identity("pay", "shop")
WINDOW = world.window(0, 600)


@contextmanager
def connected(answer, layouts=None, **settings):
    with StandIn(answer) as server:
        settings = HttpSettings(url=server.url, timeout_seconds=120, retries=0, **settings)
        with closing(Loki(settings, layouts or shipped_conventions().streams)) as connector:
            yield connector, server


def fetch(answer, query, **settings):
    with connected(answer, **settings) as (connector, _):
        return connector.fetch(query)


def survey(answer, **settings):
    with connected(answer, **settings) as (connector, _):
        return connector.survey(WINDOW)


def said(second, line, **labels):
    return Pushed(labels or {"app": "pay"}, world.nanoseconds(second), line)


def of(*services, limit=50):
    return LogQuery(services=services, window=WINDOW, limit=limit)


def bodies(result):
    assert not result.problem
    return result.table["body"].to_list()


def from_promtail(line):
    metadata = over_otlp(line).metadata
    labels = {"app": line.service, "job": f"shop/{line.service}", "namespace": "shop", "container": "server"}
    labels |= {"pod": metadata.pop("k8s_pod_name"), "level": line.level}
    return Pushed(labels, world.nanoseconds(line.second), line.body, metadata)


def with_metadata_as_labels(answer):
    """As a server does that does not heed the request to keep them apart."""
    return lambda request: answer(replace(request, headers={}))


SERVERS = {
    "otlp": loki(),
    "promtail": with_metadata_as_labels(loki([from_promtail(line) for line in world.LINES], discovers=False)),
    "mixed-behind-a-proxy": loki(
        [(from_promtail if line.trace % 2 else over_otlp)(line) for line in world.LINES], only_queries=True
    ),
}


class TestContract(contract.LogsContract):
    @pytest.fixture(scope="class", params=SERVERS)
    @classmethod
    def connector(cls, request):
        with connected(SERVERS[request.param]) as (connector, _):
            yield connector


@pytest.mark.parametrize(
    "labels",
    [
        lambda container: {"namespace": "shop", "app": "pay", "job": "shop/pay", "pod": POD, "container": container},
        lambda container: {"namespace": "shop", "job": f"shop/{container}", "pod": POD, "container": container},
        lambda container: {"namespace_name": "shop", "job": "fluent-bit", "pod_name": POD, "container_name": container},
        lambda container: {"job": "shop/pay", "container": container},
        lambda container: {"k8s_namespace_name": "shop", "k8s_pod_name": POD, "k8s_container_name": container},
        lambda container: {
            "service_name": "pay" if container == "server" else container,
            "k8s_deployment_name": "pay",
            "k8s_namespace_name": "shop",
            "k8s_container_name": container,
        },
    ],
    ids=["promtail", "alloy", "fluent-bit", "job", "filelog", "filelog-named-by-container"],
)
def test_a_sidecars_lines_are_its_workloads(labels):
    pushed = [said(1, "own", **labels("server")), said(2, "proxied", **labels("istio-proxy"))]
    with connected(loki(pushed)) as (connector, _):
        result = connector.fetch(of(PAY))
        assert connector.survey(WINDOW).services == (PAY,)
        assert connector.fetch(lines("istio-proxy")).status == "empty"
    assert bodies(result) == ["proxied", "own"]
    assert [json.loads(resource)["k8s.container.name"] for resource in result.table["resource"]] == [
        "istio-proxy",
        "server",
    ]


@pytest.mark.parametrize(
    "copied", [{"k8s_container_name": "server"}, {"app_name": "shop"}, {"k8s_job_name": "pay-29384756"}], ids=str
)
def test_a_name_that_loki_copied_from_another_label_does_not_hide_the_workload(copied):
    pushed = [said(1, "own", k8s_namespace_name="shop", k8s_deployment_name="pay", **copied)]
    with connected(loki(pushed)) as (connector, _):
        assert bodies(connector.fetch(of(PAY))) == ["own"]
        assert connector.survey(WINDOW).services == (PAY,)


@pytest.mark.parametrize("label", ["app_name", "k8s_job_name", "k8s_container_name"])
def test_a_copied_name_stands_where_there_is_no_other(label):
    assert bodies(fetch(loki([said(1, "own", **{label: "pay"})]), of(PAY))) == ["own"]


def test_a_name_from_an_sdk_stands_though_the_container_has_it_too():
    labels = {"service_name": "pay", "k8s_container_name": "pay", "k8s_deployment_name": "billing"}
    pushed = [Pushed(labels, world.nanoseconds(1), "own", {"telemetry_sdk_language": "go"})]
    assert bodies(fetch(loki(pushed), of(PAY))) == ["own"]


def test_a_reply_that_is_too_large_is_asked_for_in_smaller_pages():
    pushed = [said(second, f"line {second} {'x' * 1000}") for second in range(1, 301)]
    with connected(loki(pushed, max_bytes=40_000)) as (connector, _):
        result = connector.fetch(of(PAY, limit=200))
        assert connector.survey(WINDOW).services == (Identity("pay"),)
    assert [int(body.split()[1]) for body in bodies(result)] == list(range(300, 100, -1))


def test_a_single_line_that_is_too_large_is_a_failure():
    result = fetch(loki([said(1, "x" * 5000)], max_bytes=1000), of(PAY))
    assert (result.status, "HTTP 413" in result.problem) == ("failed", True)


RELEASED = "shop-pay-7d9f8b6c5d-x2k4p"
NAMED = {
    "by Helm's main container": {"service_name": "pay", "container": "pay", "pod": RELEASED},
    "by its own name": {"service_name": "pay", "container": "server", "pod": RELEASED},
    "under the chart's label": {"app": "shop", "container": "pay", "pod": POD},
    "by its job": {"app": "shop", "job": "shop/pay"},
    "by every label": {"app": "pay", "job": "shop/pay", "container": "pay", "pod": POD},
}
OTHERS = {
    "another's sidecar": {"container": "pay", "pod": "web-0"},
    "a name of its own": {"service_name": "audit", "pod": POD},
    "a longer name": {"pod": "pay-db-0"},
}


@pytest.mark.parametrize("only_queries", [False, True])
@pytest.mark.parametrize("discovers", [False, True])
def test_a_service_is_found_by_any_label_and_keeps_that_name(discovers, only_queries):
    pushed = [said(n, text, **labels, namespace="shop") for n, (text, labels) in enumerate((NAMED | OTHERS).items())]
    with connected(loki(pushed, discovers=discovers, only_queries=only_queries)) as (connector, _):
        own, everyones = connector.fetch(of(PAY)), connector.fetch(of())
    assert bodies(own) == list(reversed(NAMED))
    assert everyones.table["service"].to_list() == ["pay-db", "audit", "web", *["pay"] * len(NAMED)]


def test_a_service_is_found_in_either_kind_of_namespace():
    labels = {"service_name": "pay", "service_namespace": "ecommerce", "k8s_namespace_name": "prod"}
    with connected(loki([said(1, "paid", **labels)])) as (connector, _):
        found = [bodies(connector.fetch(of(Identity("pay", namespace)))) for namespace in ("ecommerce", "prod", "bank")]
    assert found == [["paid"], ["paid"], []]


def test_only_the_labels_that_add_streams_are_asked():
    pushed = [said(1, "a", **NAMED["by every label"]), said(2, "b", pod="web-0"), said(3, "c", job="varlogs")]
    with connected(loki(pushed)) as (connector, server):

        def searches(*services):
            connector.fetch(of(*services))
            server.requests.clear()
            return len(connector.fetch(of(*services)).table), len(server.requests)

        assert [searches(PAY), searches(Identity("web")), searches(Identity("absent"))] == [(1, 1), (1, 1), (0, 0)]
        assert searches() == (3, 2)


def test_a_batch_that_is_out_of_time_is_partial_and_leaves_loki_up():
    with connected(loki()) as (connector, server):
        connector.expect(queries=1, at_once=4, seconds=0)
        late = connector.fetch(lines("pay"))
        assert (late.status, late.capped, late.down, server.requests) == ("partial", True, False, [])
        assert connector.fetch(lines("pay")).status == "ok"


def test_containers_name_services_where_nothing_else_does():
    pushed = [said(1, "up", job="integrations/docker", container=name) for name in ("pay", "web", "linkerd-proxy")]
    assert survey(loki([*pushed, said(1, "up", job="cron")])).services == tuple(map(Identity, ("cron", "pay", "web")))


@pytest.mark.parametrize("only_queries", [False, True])
@pytest.mark.parametrize(
    "labels",
    [
        lambda name, namespace: {"app": name, "namespace": namespace},
        lambda name, namespace: {"pod": f"{name}-0", "namespace": namespace},
        lambda name, namespace: {"job": f"{namespace}/{name}"},
        lambda name, namespace: {"service_name": name, "service_namespace": namespace},
    ],
    ids=["app", "pod", "job", "otlp"],
)
def test_namesakes_are_left_out_by_the_server(labels, only_queries):
    places = [("pay", "shop", "eu"), ("web", "bank", "eu"), ("pay", "bank", "eu"), ("pay", "shop", "us")]
    pushed = [said(n, "/".join(place), **labels(*place[:2]), cluster=place[2]) for n, place in enumerate(places)]
    with connected(loki(pushed, only_queries=only_queries)) as (connector, server):
        assert bodies(connector.fetch(of(Identity(*places[0]), limit=1))) == ["pay/shop/eu"]
        connector.fetch(of(Identity(*places[0]), Identity(*places[1])))  # This finds out which labels name them.
        server.requests.clear()
        both = connector.fetch(of(Identity(*places[0]), Identity(*places[1]), limit=2))
        assert (bodies(both), len(server.requests)) == (["web/bank/eu", "pay/shop/eu"], 1)
        assert set(connector.survey(WINDOW).services) == {Identity(*place) for place in places}


def test_a_stream_that_names_no_namespace_may_be_in_any():
    pushed = [said(1, "unsaid"), said(2, "other", app="pay", namespace="bank")]
    assert bodies(fetch(loki(pushed), of(PAY, Identity("web", "bank")))) == ["unsaid"]


def test_a_wide_query_fits_through_a_gateway():
    services = tuple(Identity(f"service-number-{n}", f"namespace-number-{n}", "cluster") for n in range(40))
    line = Pushed({"pod": "service-number-1-0"}, world.nanoseconds(1), "ok", {"trace_id": world.trace_id(7)})
    query = of(*services).model_copy(update={"trace_ids": tuple(map(world.trace_id, range(60)))})
    assert bodies(fetch(loki([line], only_queries=True), query)) == ["ok"]


@pytest.mark.parametrize("discovers", [False, True])
def test_errors_are_found_by_text_or_label_behind_lines_that_only_look_like_them(discovers):
    pushed = [said(2 * n, line) for n, line in enumerate(ERRORS)]
    pushed += [said(400 + n, "declined", app="pay", level=level) for n, level in enumerate(("E", "Critical", "50"))]
    decoys = [said(n, f"INFO checked {n}, with no error") for n in range(410, 600)]
    result = fetch(loki(pushed + decoys, discovers=discovers), lines("pay", limit=len(pushed) + 1, errors_only=True))
    assert (sorted(result.table["time"]), result.capped) == ([entry.time for entry in pushed], False)


@pytest.mark.parametrize("nanoseconds_apart", [0, 1000])
def test_an_error_comes_with_its_stack_trace(nanoseconds_apart):
    stack = [
        "ERROR declined",
        "java.io.IOException: closed",
        "\tat shop.Pay.b(Pay.java:2)",
        "\tat shop.Pay.a(Pay.java:1)",
    ]
    labels = {"app": "pay", "pod": POD, "container": "server"}
    pushed = [Pushed(labels, world.nanoseconds(1) + n * nanoseconds_apart, line) for n, line in enumerate(stack)]
    result = fetch(loki([*pushed, said(2, "INFO next", **labels)]), lines("pay", errors_only=True))
    (row,) = result.table.select("body", "attributes").rows()
    whole = " ".join(filter(None, row))
    assert "declined" in whole
    assert whole.index("Pay.java:2") < whole.index("Pay.java:1")


def test_trace_ids_are_found_in_the_text():
    wanted, other = world.trace_id(1), world.trace_id(2)
    pushed = [
        said(1, json.dumps({"msg": "json", "trace_id": wanted})),
        said(2, f"level=info msg=logfmt traceID={wanted}"),
        said(3, json.dumps({"msg": f"retrying {wanted}", "trace_id": other})),
    ]
    result = fetch(loki(pushed), lines(trace_ids=(wanted,)))
    assert result.table.select("time", "trace_id").rows() == [(world.nanoseconds(n), wanted) for n in (2, 1)]


def test_pages_neither_lose_nor_repeat_lines_that_share_a_time():
    pushed = [said(n // 3, f"line {n}", app="pay", pod=f"pay-{n % 2}") for n in range(100)]
    result = fetch(loki(pushed, max_lines=10), lines("pay", limit=500))
    assert (sorted(bodies(result)), result.capped) == (sorted(entry.line for entry in pushed), False)
    assert result.table["time"].is_sorted(descending=True)


def test_more_lines_at_one_time_than_a_page_holds_is_said():
    pushed = [said(1, "older"), *(said(2, f"line {n}") for n in range(30))]
    result = fetch(loki(pushed, max_lines=10), lines("pay"))
    assert (result.status, len(result.table), result.table["body"][-1]) == ("partial", 11, "older")
    assert "more than 10 lines share one time" in result.problem


@pytest.fixture
def chatty(monkeypatch):
    monkeypatch.setattr(paging, "MAX_LINES", 600)
    return loki([said(n // 2, f"INFO no error {n}") for n in range(1200)], max_lines=200)


def test_lines_are_capped_whatever_the_limit(chatty):
    result = fetch(chatty, lines("pay", limit=10**6))
    assert (len(set(bodies(result))), result.capped) == (600, True)


@pytest.mark.parametrize(
    ("settings", "reason"), [({}, "lines were searched"), ({"max_reply_megabytes": 0.025}, "searched (max_reply")]
)
def test_a_search_that_was_given_up_does_not_look_empty(chatty, settings, reason):
    result = fetch(chatty, lines("pay", errors_only=True), **settings)
    assert (result.status, result.capped, len(result.table)) == ("partial", True, 0)
    assert reason in result.problem


def test_a_later_page_that_fails_keeps_the_earlier_ones():
    healthy = loki([said(n, f"line {n}") for n in range(30)], max_lines=10)

    def answer(request):
        return Reply(500, "store is down") if int(request.query["end"]) < world.nanoseconds(600) else healthy(request)

    result = fetch(answer, lines("pay"))
    assert (result.status, len(result.table), result.capped) == ("partial", 10, True)
    assert "store is down" in result.problem


def test_bytes_that_are_not_utf_8_do_not_cost_the_lines():
    healthy = loki([said(1, "caf@")])
    result = fetch(
        lambda request: Reply(200, json.dumps(healthy(request).body).encode().replace(b"@", b"\xe9")), lines()
    )
    assert bodies(result) == ["caf\ufffd"]


def test_a_missing_tenant_is_told_the_fix():
    result = fetch(loki(tenant="team"), lines("pay"))
    assert (result.status, result.down) == ("failed", True)
    assert "X-Scope-OrgID" in result.problem
    assert fetch(loki(tenant="team"), lines("pay"), headers={"X-Scope-OrgID": "team"}).status == "ok"
    (gap,) = survey(loki(tenant="team"), headers={"X-Scope-OrgID": "other"}).gaps
    assert "tenant" in gap.fix


def test_an_unknown_layout_is_a_failure_until_the_user_adds_it(tmp_path):
    server = loki([said(1, "declined", unit="pay", sev="error", namespace="shop")])
    result = fetch(server, lines("pay"))
    assert result.status == "failed"
    assert "unit" in result.problem
    assert "streams.yaml" in survey(server).gaps[0].fix

    (tmp_path / "conventions").mkdir()
    (tmp_path / "conventions/streams.yaml").write_text("streams: [{name: mine, service: unit, level: [sev]}]")
    table = fetch(server, lines("pay", errors_only=True), layouts=load_conventions(tmp_path).streams).table
    assert table.select("service", "namespace", "body").rows() == [("pay", "shop", "declined")]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ("service: service.name", "turns dots into"),
        ("service: a, ignore: ['(']", "not a regular expression"),
        ("service: a, ignore: ['(?!b)']", "no lookaround"),
        ("form: pod", "need a service label"),
    ],
)
def test_a_wrong_layout_names_its_line(tmp_path, fields, reason):
    (tmp_path / "conventions").mkdir()
    (tmp_path / "conventions/streams.yaml").write_text(f"streams:\n  - {{name: mine, {fields}}}")
    with pytest.raises(InputError, match=f"line 2: .*{reason}"):
        load_conventions(tmp_path)


def test_one_discovery_serves_an_investigation():
    with connected(loki()) as (connector, server):
        connector.fetch(lines("pay", within=world.window(300, 600)))
        server.requests.clear()
        connector.fetch(lines("pay", within=world.window(-1800, 300)))
    assert [request.path for request in server.requests] == ["/loki/api/v1/query_range"]


def test_the_link_opens_the_query_that_was_run():
    result = fetch(loki(), of(PAY), **GRAFANA)
    assert result.text == '{service_name=~"pay", k8s_namespace_name=~"shop|"}'
    assert explored(result.link, "loki") == {"expr": result.text, "queryType": "range", "editorMode": "code"}
    assert fetch(loki(), of(PAY)).link is None


def test_the_survey_lists_the_services_of_a_healthy_loki():
    found = survey(loki())
    assert (found.found, found.gaps) == ("streams named by service_name", ())
    assert set(found.services) == {Identity(name, "shop") for name in world.RATES}


@pytest.mark.parametrize("only_queries", [False, True])
def test_the_survey_is_capped_and_names_its_gaps(only_queries):
    found = survey(loki([said(1, "hello", app=f"s{n}") for n in range(1100)], only_queries=only_queries))
    assert (len(found.services), "first 1,000" in found.found) == (1000, not only_queries)
    fixes = " ".join(gap.fix for gap in found.gaps)
    assert ("trace_id" in fixes, "level" in fixes, "/series" in fixes) == (True, True, only_queries)
