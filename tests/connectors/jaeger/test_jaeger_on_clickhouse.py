"""Jaeger on ClickHouse, whose search knows no span's status and does not give the newest, on a stand-in."""

from contextlib import closing, contextmanager

import pytest

from connectors.jaeger.connector import Jaeger
from connectors.jaeger.settings import JaegerSettings
from tests.connectors import contract, world
from tests.connectors.contract import trace_numbers, traces
from tests.connectors.stand_ins import jaeger_on_clickhouse, modern_jaeger
from tests.support.stand_in import StandIn

HOUR = world.window(0, 3600)


@contextmanager
def connected(answer):
    with StandIn(answer) as server, closing(Jaeger(JaegerSettings(url=server.url, timeout_seconds=600))) as jaeger:
        yield jaeger, server


def fetch(groups, query):
    with connected(jaeger_on_clickhouse(groups)) as (jaeger, _):
        return jaeger.fetch(query)


def each_second(seconds, failing=(), status_key=None):
    """Three operations take turns."""
    groups = [world.otlp_span(world.Span(n, n, None, "pay", n, 1000, n in failing)) for n in seconds]
    for second, group in zip(seconds, groups, strict=True):
        span = group["scopeSpans"][0]["spans"][0]
        span["name"] = ("authorize", "charge", "refund")[second % 3]
        if status_key:
            span["attributes"].append({"key": status_key, "value": {"intValue": "503" if second in failing else "200"}})
    return groups


class TestContract(contract.TracesContract):
    @pytest.fixture(scope="class")
    @classmethod
    def connector(cls):
        with connected(jaeger_on_clickhouse(map(world.otlp_span, world.SPANS))) as (jaeger, _):
            yield jaeger


@pytest.mark.parametrize("picks", [{}, {"slower_than_seconds": 0.0001}])
@pytest.mark.parametrize("last", [25, 700, 3600])
def test_gives_the_newest_traces_of_every_operation(last, picks):
    result = fetch(each_second(range(1, last + 1)), traces(within=HOUR, limit=20, **picks))
    assert (trace_numbers(result), result.capped) == (list(range(last - 19, last + 1)), True)


def test_finds_failing_traces_among_the_newest():
    result = fetch(each_second(range(1, 3601), {3401, 3500, 3599}), traces(within=HOUR, limit=20, failing=True))
    assert (trace_numbers(result), result.capped) == ([3401, 3500, 3599], True)


@pytest.mark.parametrize("key", ["http.response.status_code", "http.status_code"])
def test_finds_rare_failures_by_their_http_status(key):
    result = fetch(each_second(range(1, 3601), {1001, 2000}, key), traces(within=HOUR, limit=20, failing=True))
    assert trace_numbers(result) == [1001, 2000]


@pytest.mark.parametrize(("seconds", "more_may_match"), [(100, False), (3600, True)])
def test_no_failure_is_certain_only_if_every_trace_was_read(seconds, more_may_match):
    result = fetch(each_second(range(1, seconds)), traces(within=HOUR, failing=True))
    assert (result.status, result.capped) == ("empty", more_may_match)


def test_a_store_that_can_search_for_failures_is_taken_at_its_word():
    with connected(modern_jaeger) as (jaeger, server):
        results = [jaeger.fetch(traces(within=world.window(0, end), failing=True)) for end in (100, 150)]
    assert [(result.status, result.capped) for result in results] == [("empty", False)] * 2
    searches = [request.query for request in server.requests if request.path == "/api/v3/traces"]
    assert [search.get("query.attributes") for search in searches] == ['{"error":"true"}'] * 3
