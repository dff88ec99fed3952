"""Stores that speak Prometheus's query API. Each stand-in has its store's own rules, and real Prometheus answers."""

from urllib.parse import parse_qsl

import pytest

from tests.analysis.gather.investigating import gaps
from tests.servers.network import http
from tests.support import dialects
from tests.support.stand_in import Reply, StandIn

GATEWAY = {"service": "gateway"}
NOTHING = {"status": "success", "data": {"resultType": "matrix", "result": []}}
LONGEST_REQUEST_LINE = 8192  # As in nginx.


@pytest.fixture(scope="module")
def era(eras):
    return eras.add(dialects.history(dialects.http(*dialects.STABLE, "summary"), dialects.shop()))


def store(era, prefix, rules):
    """Serves nothing but range queries. `rules` gives a refusal, or what to add to the answer."""

    def answer(request):
        if request.path != f"{prefix}/api/v1/query_range":
            return Reply(404, "404 page not found")
        if sum(map(len, request.query.values())) > LONGEST_REQUEST_LINE:
            return Reply(414)
        asked = request.query | dict(parse_qsl(request.body.decode()))
        if isinstance(outcome := rules(request.headers, asked), Reply):
            return outcome
        reply = http.post(f"{era.url}/api/v1/query_range", data=asked)
        return Reply(reply.status_code, reply.json() | outcome)

    return StandIn(answer)


def mimir(headers, _):
    return {"shop": {}, None: Reply(401, "no org id")}.get(headers.get("x-scope-orgid"), Reply(200, NOTHING))


def thanos(headers, _):
    return {} if headers.get("thanos-tenant") == "shop" else Reply(200, NOTHING)


def thanos_with_a_store_down(_, asked):
    if asked.get("partial_response") == "false":
        return Reply(422, {"status": "error", "errorType": "execution", "error": "receive series from store: down"})
    return Reply(200, NOTHING)


def victoria_with_a_node_down(_, asked):
    if asked.get("deny_partial_response") == "1":
        return Reply(503, {"status": "error", "error": "cannot execute query on vmstorage"})
    return Reply(200, NOTHING | {"isPartial": True})


@pytest.mark.parametrize(
    ("prefix", "rules", "headers"),
    [
        ("/prometheus", mimir, {"X-Scope-OrgID": "shop"}),
        ("", thanos, {"THANOS-TENANT": "shop"}),
        ("/select/7/prometheus", lambda *_: {"isPartial": False}, {}),
        ("/grafana/api/datasources/proxy/uid/abc", lambda *_: {}, {}),
    ],
    ids=["mimir", "thanos", "victoria-cluster", "grafana-proxy"],
)
def test_each_gives_the_cause(era, prefix, rules, headers):
    with store(era, prefix, rules) as server:
        report, _ = era.investigate(GATEWAY, prometheus={"url": server.url + prefix, "headers": headers})
    assert (report.verdict, report.causes[0].service, gaps(report, "metrics")) == ("root_cause", "payment", "")
    page = "/grafana/explore?" if "grafana" in prefix else f"{prefix}/graph?"
    assert report.evidence[0].link.startswith(server.url + page)


@pytest.mark.parametrize(
    ("rules", "told"),
    [
        (mimir, "needs a tenant"),
        (thanos, "no known convention shows the requests of gateway"),
        (thanos_with_a_store_down, "receive series from store: down"),
        (victoria_with_a_node_down, "cannot execute query on vmstorage"),
        (lambda *_: Reply(200, NOTHING | {"isPartial": True}), "some storage nodes did not answer"),
    ],
)
def test_a_store_that_holds_back_never_looks_like_a_calm_one(era, rules, told):
    with store(era, "", rules) as server:
        report, _ = era.investigate(GATEWAY, prometheus={"url": server.url, "retries": 0})
    assert report.verdict == "inconclusive"
    assert told in gaps(report, "metrics")


def test_a_long_query_goes_in_the_body(era):
    expression = "sum(up) > 0 or " + " or ".join(f"absent_metric_number_{n}" for n in range(400))
    with store(era, "", lambda *_: {}) as server:
        _, recording = era.investigate(GATEWAY, f"/graph?g0.expr={expression}", prometheus={"url": server.url})
    assert recording.manifest.problem.rule.holds
