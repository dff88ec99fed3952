"""Jaeger's links, survey and namesakes, on a stand-in. Its contract is in test_contract.py and tests/live."""

import json
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import pytest

from connectors.core.errors import SourceError
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import TraceQuery
from connectors.jaeger.connector import Jaeger
from connectors.jaeger.settings import JaegerSettings
from tests.connectors import stand_ins, world
from tests.connectors.contract import traces
from tests.connectors.explore import GRAFANA, explored
from tests.support.stand_in import Reply, StandIn


def ask(answer, query=None, **settings):
    with StandIn(answer) as server, closing(Jaeger(JaegerSettings(url=server.url, **settings))) as jaeger:
        return jaeger.fetch(query) if query else jaeger.survey(world.window(0, 600))


def listing(body):
    return lambda request: Reply(200, body) if request.path == "/api/v3/services" else Reply(404)


def test_links_to_grafana_where_its_data_source_is_known():
    result = ask(stand_ins.modern_jaeger, traces(failing=True, slower_than_seconds=0.01), **GRAFANA)
    picks = {"tags": 'error="true"', "minDuration": "10000us"}
    assert explored(result.link, "jaeger") == {"queryType": "search", "service": "pay", "limit": 50, **picks}


def test_links_to_its_own_page_where_people_find_it():
    link = ask(stand_ins.modern_jaeger, traces(failing=True), link_url="https://ann:secret@ui.example/jaeger/").link
    assert link.startswith("https://ui.example/jaeger/search?")
    asked = dict(parse_qsl(urlsplit(link).query))
    assert (asked["service"], asked["start"], asked["tags"]) == ("pay", f"{world.EPOCH}000000", '{"error":"true"}')


def test_the_survey_leaves_out_jaeger_itself_and_is_capped():
    found = ask(listing({"services": ["jaeger", "unknown_service:go", *(f"s{n:04}" for n in range(1100))]}))
    assert (len(found.services), found.services[0], "first 1,000" in found.found) == (1000, Identity("s0000"), True)
    assert [gap.problem for gap in found.gaps] == ["some spans name no service"]


def test_the_survey_tells_no_traces_from_no_jaeger():
    assert [gap.problem for gap in ask(listing({})).gaps] == ["holds no traces"]
    with pytest.raises(SourceError, match="check the URL"):
        ask(listing({"hello": "world"}))


def test_a_narrower_search_that_is_refused_leaves_the_first_and_says_so():
    group = world.otlp_span(world.SPANS[1])
    group["resource"]["attributes"] += world.attributes({"k8s.namespace.name": "staging"})

    def answer(request):
        if json.loads(request.query.get("query.attributes", "{}")):
            return Reply(500, "cannot query for duration and tags simultaneously")
        return Reply(200, {"result": {"resourceSpans": [group]}})

    result = ask(answer, TraceQuery(service=Identity("pay", "shop"), window=world.window(0, 600), limit=1), api="v3")
    assert (result.status, result.capped, result.table["namespace"].to_list()) == ("partial", True, ["staging"])
    assert "a namesake used up the limit" in result.problem
