"""Grafana's API for alert rules, and its proxy of a data source, after pkg/services/ngalert/api in its source."""

from tests.servers.network import http
from tests.support.stand_in import Reply, StandIn

TOKEN, DATASOURCE = "glsa_for_the_tests", "prom-1"
_RULES, _PROXY = "/api/v1/provisioning/alert-rules", f"/api/datasources/proxy/uid/{DATASOURCE}"


def query(expr, ref="A", uid=DATASOURCE, kind="prometheus", to=0):
    model = {"refId": ref, "expr": expr, "instant": True, "datasource": {"type": kind, "uid": uid}}
    return {"refId": ref, "datasourceUid": uid, "relativeTimeRange": {"from": 600, "to": to}, "model": model}


def step(ref, kind, **model):
    model |= {"refId": ref, "type": kind, "datasource": {"type": "__expr__", "uid": "__expr__"}}
    return {"refId": ref, "datasourceUid": "__expr__", "relativeTimeRange": {"from": 0, "to": 0}, "model": model}


def condition(comparison, *numbers, of="C", reducer="last"):
    return {
        "evaluator": {"type": comparison, "params": list(numbers)},
        "operator": {"type": "and"},
        "query": {"params": [of]},
        "reducer": {"type": reducer, "params": []},
        "type": "query",
    }


def reduce(reducer="last", **more):
    return step("B", "reduce", expression="A", reducer=reducer, **more)


def threshold(comparison, *numbers, of="B"):
    return step("C", "threshold", expression=of, conditions=[condition(comparison, *numbers)])


def rule(title, *steps):
    return {"uid": "r1", "orgID": 1, "title": title, "condition": steps[-1]["refId"], "data": steps, "for": "2m"}


def grafana(rules, prometheus_url=None):
    """`rules` are by their uids."""

    def answer(request):
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return Reply(401, {"message": "Invalid API key"})
        if prometheus_url and request.path.startswith(_PROXY):
            url = prometheus_url + request.path.removeprefix(_PROXY)
            form = {"Content-Type": request.headers.get("content-type", "")}
            reply = http.request(request.method, url, params=request.query, content=request.body, headers=form)
            return Reply(reply.status_code, reply.content)
        if request.path == _RULES:
            return Reply(200, list(rules.values()))
        found = rules.get(request.path.removeprefix(f"{_RULES}/"))
        return Reply(200, found) if found else Reply(404)

    return StandIn(answer)
