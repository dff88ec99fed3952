"""Traces in real OpenSearch, under each layout."""

import json
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import pytest

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import TraceQuery
from connectors.search import whole_traces
from connectors.search.connector import LogSearch
from connectors.search.settings import SearchSettings
from connectors.search.traces import TraceSearch
from investigator.analysis.gather.conventions import shipped_conventions
from tests.connectors import contract, world
from tests.support import search_documents as shipped
from tests.support import search_proxies as proxies
from tests.support.search_documents import KEYWORDS, PlacedSpan, store
from tests.support.stand_in import StandIn

LAYOUTS = {
    "traces-generic.otel-default": (shipped.otel_span, KEYWORDS),
    "ss4o_traces-default-namespace": (shipped.ss4o_span, {}),
    "otel-v1-apm-span-000001": (shipped.data_prepper_span, shipped.DATA_PREPPER_MAPPINGS),
    "jaeger-span-2026-03-01": (shipped.jaeger_span, shipped.JAEGER_MAPPINGS),
    "v2-jaeger-span-2026-03-01": (partial(shipped.jaeger_span, as_fields=True), shipped.JAEGER_MAPPINGS),
}
LATER = world.window(9000, 9600)
NAMESAKES = [
    PlacedSpan(201, 1, None, "cart", 9001, 1000, True, "shop", "KeyError"),
    PlacedSpan(202, 2, None, "cart", 9002, 1000, False, "staging"),
]


@pytest.fixture(scope="module")
def search(opensearch):
    """Gives a connector. One that is `blind` cannot see how fields are mapped."""
    for number, (index, (document, mappings)) in enumerate(LAYOUTS.items()):
        # One trace has a span in each layout, and a time when no other test has any.
        shared = world.Span(300, 300 + number, None, f"part-{number}", 20_000 + number, 10**6, failed=True)
        store(opensearch.url, index, map(document, [*world.SPANS, *NAMESAKES, shared]), mappings)
    store(opensearch.url, "logs-events.otel-default", shipped.otel_events(NAMESAKES[0]), KEYWORDS)
    with ExitStack() as stack:
        proxy = stack.enter_context(StandIn(proxies.only_search(proxies.forwarding(opensearch.url))))

        def connect(index=None, blind=False):
            settings = SearchSettings(url=proxy.url if blind else opensearch.url, trace_index=index)
            return stack.enter_context(closing(TraceSearch(settings)))

        yield connect
    # Left under the usual names, they would be a source of traces to every later test.
    shipped.remove(opensearch.url, LAYOUTS)


class TestLayouts(contract.TracesContract):
    @pytest.fixture(scope="class", params=[*LAYOUTS, "all at once"])
    @classmethod
    def connector(cls, request, search):
        return search(request.param) if request.param in LAYOUTS else search(blind=True)

    def test_a_namesake_does_not_use_up_the_limit_and_events_are_kept(self, connector):
        result = connector.fetch(TraceQuery(service=Identity("cart", "shop"), window=LATER, limit=1))
        assert contract.trace_numbers(result) == [201]
        (event,) = json.loads(result.table["events"][0])
        assert event == {
            "time": world.nanoseconds(9001),
            "name": "exception",
            "attributes": {"exception.type": "KeyError"},
        }

    def test_picks_traces_by_their_events_where_spans_hold_them(self, connector, request):
        result = connector.fetch(contract.traces("cart", LATER, error_events=True))
        among_the_logs = request.node.callspec.params["connector"].startswith("traces-")
        assert (contract.trace_numbers(result), result.problem) == ([] if among_the_logs else [201], None)

    def test_a_survey_lists_the_services(self, connector):
        survey = connector.survey(LATER)
        assert (survey.services, survey.gaps) == ((Identity("cart", "shop"), Identity("cart", "staging")), ())
        assert " spans in " in survey.found


def test_a_trace_is_whole_across_layouts_with_only_the_url(search):
    query = contract.traces("part-1", world.window(20_000, 20_001), failing=True, slower_than_seconds=0.9)
    result = search().fetch(query)
    assert (sorted(result.table["service"]), result.problem) == ([f"part-{n}" for n in range(len(LAYOUTS))], None)


def test_a_spans_event_is_not_a_log_line(opensearch, search):
    with closing(LogSearch(SearchSettings(url=opensearch.url), shipped_conventions().logs)) as logs:
        assert logs.fetch(contract.lines(within=LATER)).status == "empty"


@pytest.mark.parametrize(
    ("index", "reason"), [("absent-*", "no index"), ("logs-events*", "no spans of a known layout")]
)
def test_an_index_that_was_named_must_hold_spans(search, index, reason):
    result = search(index).fetch(contract.traces())
    assert (result.status, result.absent, reason in result.problem) == ("failed", False, True)


class TestLargeTraces:
    SIZES = (30, 30, 30, 150, 30, 30)

    @pytest.fixture(scope="class")
    @classmethod
    def index(cls, opensearch):
        first = world.Span(0, 0, None, "pay", 0, 1000)
        spans = [
            replace(first, trace=trace, id=n + 1, second=trace)
            for trace, size in enumerate(cls.SIZES, 1)
            for n in range(size)
        ]
        store(opensearch.url, "large-traces", map(shipped.data_prepper_span, spans))
        return "large-traces"

    @pytest.fixture
    def fetch(self, search, index, monkeypatch):
        def fetch(limit, **caps):
            for name, value in ({"PAGE": 70} | caps).items():
                monkeypatch.setattr(whole_traces, name, value)
            result = search(index).fetch(contract.traces(limit=limit))
            counts = result.table["trace_id"].value_counts().sort("trace_id")
            return {int(trace[-8:], 16): count for trace, count in counts.rows()}, result

        return fetch

    def test_come_whole_over_several_pages(self, fetch):
        sizes, result = fetch(7)
        assert (tuple(sizes.values()), result.capped, result.problem) == (self.SIZES, False, None)

    def test_the_limit_counts_traces(self, fetch):
        sizes, result = fetch(4)
        assert (sizes, result.capped) == ({3: 30, 4: 150, 5: 30, 6: 30}, True)

    def test_past_the_cap_the_oldest_are_left_out(self, fetch):
        sizes, result = fetch(7, MAX_SPANS=250)
        assert (sizes, result.capped) == ({3: 30, 4: 150, 5: 30, 6: 30}, True)

    def test_one_too_large_for_any_page_is_left_out_and_reported(self, fetch):
        sizes, result = fetch(7, MAX_RESULT_WINDOW=100)
        assert (list(sizes), result.problem) == ([1, 2, 3, 5, 6], "traces of 100 spans or more were left out")
