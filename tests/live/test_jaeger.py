"""Namesakes and the survey, on real Jaeger."""

from contextlib import closing

import pytest

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import TraceQuery
from connectors.jaeger.connector import Jaeger
from connectors.jaeger.settings import JaegerSettings
from tests.connectors import world
from tests.connectors.contract import trace_numbers
from tests.servers import run_jaeger
from tests.servers.fixtures import needs_server
from tests.servers.network import answers, http
from tests.support.waiting import eventually

SHOP, STAGING = ({"k8s.namespace.name": name} for name in ("shop", "staging"))
# One trace each, oldest first.
ORIGINS = [
    *[("pay", SHOP)] * 2,
    *[("pay", STAGING)] * 4,
    ("pay", {}),
    ("web", {}),
    ("cart", SHOP | {"service.namespace": "retail"}),
]


@pytest.fixture(scope="module")
def url():
    spans = []
    for n, (name, tags) in enumerate(ORIGINS, 1):
        spans.append(world.zipkin_span(world.Span(n, n, None, name, n, 1000)))
        spans[-1]["tags"] |= tags
    for span, name in zip(spans, ("error", "cached", "exception"), strict=False):
        span["annotations"] = [{"timestamp": span["timestamp"], "value": name}]
    with needs_server(), run_jaeger() as server:
        http.post(server.zipkin_url, json=spans).raise_for_status()
        paths = [*(f"traces/{span['traceId']}" for span in spans), "v3/services"]
        eventually(lambda: all(answers(f"{server.url}/api/{path}") for path in paths), what="Jaeger to store the spans")
        yield server.url


@pytest.mark.parametrize(
    ("service", "limit", "numbers"),
    [
        (Identity("pay", "shop"), 4, [1, 2, 7]),
        (Identity("pay", "shop"), 2, [2, 7]),
        (Identity("pay", "shop"), 50, [1, 2, 7]),
        (Identity("pay"), 4, [4, 5, 6, 7]),
        (Identity("web", "shop"), 1, [8]),
        (Identity("cart", "retail"), 1, [9]),
        (Identity("cart", "spelled-otherwise"), 1, [9]),
    ],
    ids=str,
)
def test_a_namesake_gives_way_and_spans_with_no_namespace_stay(url, service, limit, numbers):
    with closing(Jaeger(JaegerSettings(url=url))) as jaeger:
        result = jaeger.fetch(TraceQuery(service=service, window=world.window(0, 600), limit=limit))
    assert trace_numbers(result) == numbers


@pytest.mark.parametrize("api", ["auto", "v3"])
def test_the_survey_lists_the_services(url, api):
    with closing(Jaeger(JaegerSettings(url=url, api=api))) as jaeger:
        found = jaeger.survey(world.window(0, 600))
    assert (found.services, found.gaps) == (tuple(map(Identity, ("cart", "pay", "web"))), ())


def test_traces_are_picked_by_their_events_though_no_status_marks_them(url):
    query = TraceQuery(service=Identity("pay"), window=world.window(0, 600), limit=9, error_events=True)
    with closing(Jaeger(JaegerSettings(url=url))) as jaeger:
        assert trace_numbers(jaeger.fetch(query)) == [1, 3]
