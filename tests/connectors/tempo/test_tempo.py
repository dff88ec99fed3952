"""Tempo, on a strict stand-in."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from connectors.core.http.settings import HttpSettings
from connectors.core.telemetry.deadline_splitter import DeadlineSplitter
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import TraceQuery
from connectors.tempo.connector import MAX_TRACES, Tempo
from connectors.tempo.traces import CONCURRENCY, USABLE
from investigator.analysis.detect.blind_spots import incomplete_sources
from investigator.domain.manifest import QueryRecord
from tests.connectors import contract, world
from tests.connectors.contract import trace_numbers, traces
from tests.connectors.explore import GRAFANA, explored
from tests.connectors.tempo_stand_in import Stored, tempo
from tests.support.stand_in import Reply, StandIn
from tests.support.waiting import eventually

VERSIONS = [(2, 3), (2, 7), (2, 9), (3, 0)]


@contextmanager
def connected(answer, **settings):
    with StandIn(answer) as server:
        settings = HttpSettings(**{"url": server.url, "timeout_seconds": 600, "retries": 0, **settings})
        with closing(Tempo(settings)) as connector:
            yield connector, server


def fetch(answer, query, **settings):
    with connected(answer, **settings) as (connector, _):
        return connector.fetch(query)


def each_second(numbers, service="pay", **resource):
    """Their ids begin with zeros, which a search leaves out."""
    return [Stored(f"{n:032x}", world.Span(n, n, None, service, n, 1000), resource) for n in numbers]


def by_id(request):
    return "/traces/" in request.path


def number(request):
    return int(request.path[-8:], 16)


class TestContract(contract.TracesContract):
    @pytest.fixture(scope="class", params=VERSIONS, ids=str)
    @classmethod
    def connector(cls, request):
        with connected(tempo(version=request.param)) as (connector, _):
            yield connector


@pytest.mark.parametrize("version", VERSIONS, ids=str)
def test_gives_the_newest_traces_though_a_search_gives_the_first_found(version):
    query = traces(within=world.window(0, 3000), limit=10)
    result = fetch(tempo(each_second(range(1, 3001)), version=version), query)
    assert (trace_numbers(result), result.capped) == (list(range(2991, 3001)), True)


@pytest.fixture
def now(monkeypatch):
    """The clock of both ends, as a second of the world. Tests may move it."""
    clock = {"second": 600.5}
    monkeypatch.setattr(time, "time", lambda: world.EPOCH + clock["second"])
    return clock


@pytest.mark.parametrize(("start", "cutoff"), [(585, 30), (570, 30), (550, 60), (540, 60)])
@pytest.mark.parametrize("picks", [{}, {"slower_than_seconds": 0.0001}])
def test_a_range_that_tempo_3_withholds_is_a_gap_and_brings_no_older_traces(now, start, cutoff, picks):
    server = tempo(each_second(range(400, 601)), version=(3, 0), cutoff=cutoff)
    result = fetch(server, traces(within=world.window(start, start + 15), **picks))
    assert (result.status, len(result.table)) == ("partial", 0)
    assert "query_end_cutoff" in result.problem


def test_a_range_that_ends_in_the_withheld_time_gives_the_rest_and_says_so(now):
    with connected(tempo(each_second(range(400, 601)), version=(3, 0))) as (connector, _):
        sample = connector.fetch(traces(within=world.window(560, 600)))
        picked = connector.fetch(traces(within=world.window(560, 600), slower_than_seconds=0.0001))
        earlier = connector.fetch(traces(within=world.window(540, 560)))
    assert (sample.status, len(sample.table), "query_end_cutoff" in sample.problem) == ("partial", 11, True)
    assert (trace_numbers(picked), picked.capped) == (list(range(560, 571)), True)
    assert (earlier.status, earlier.capped) == ("ok", False)


def test_a_service_that_is_asked_for_first_does_not_seem_to_fall_silent_before_the_next(now):
    stored = each_second(range(400, 601, 2)) + each_second(range(401, 601, 2), "web")
    with connected(tempo(stored, version=(3, 0))) as (connector, _):
        first = connector.fetch(traces("pay", world.window(500, 600)))
        now["second"] += 10
        second = connector.fetch(traces("web", world.window(500, 600)))
    assert [result.table["time"].max() for result in (first, second)] == [world.nanoseconds(n) for n in (570, 569)]


@pytest.mark.parametrize("loses_a_trace", [False, True])
def test_withheld_time_casts_no_doubt_on_the_traces_that_came(now, loses_a_trace):
    healthy, query = tempo(each_second(range(400, 601)), version=(3, 0)), traces(within=world.window(560, 600))
    result = fetch(lambda r: Reply(404) if loses_a_trace and by_id(r) and number(r) == 565 else healthy(r), query)
    assert (result.status, len(incomplete_sources([QueryRecord.of(query, result)], []))) == ("partial", loses_a_trace)


def test_tempo_2_gives_the_last_seconds_with_no_gap(now):
    result = fetch(tempo(each_second(range(400, 601))), traces(within=world.window(590, 600)))
    assert (trace_numbers(result), result.capped) == (list(range(590, 601)), False)


def test_a_servers_low_limit_gives_fewer_of_the_newest():
    result = fetch(tempo(each_second(range(1, 601)), version=(2, 7), max_limit=20), traces(limit=20))
    numbers = trace_numbers(result)
    assert (result.status, result.capped, numbers) == ("ok", True, list(range(601 - len(numbers), 601)))
    assert len(numbers) >= 10


def test_a_burst_within_one_second_is_sampled_like_any_traffic():
    stored = [Stored(f"{n:032x}", world.Span(n, n, None, "pay", 100, 1000)) for n in range(1, 31)]
    result = fetch(tempo(stored, max_limit=10), traces(limit=5))
    assert (result.status, len(result.table), result.capped) == ("ok", 5, True)


def test_a_sample_that_may_not_be_the_newest_says_so_and_shows_no_spacing():
    """They last through the whole range, so no narrower one holds fewer."""
    stored = [Stored(f"{n:032x}", world.Span(n, n, None, "pay", n, 10**9, failed=True)) for n in range(1, 31)]
    with connected(tempo(stored, version=(2, 7), max_limit=10)) as (connector, _):
        plain, picked = (connector.fetch(traces(limit=5, failing=failing)) for failing in (False, True))
    assert (plain.status, len(plain.table), plain.capped) == ("partial", 1, True)
    assert "the newest" in plain.problem
    assert (picked.status, len(picked.table), picked.capped) == ("ok", 5, True)


def test_traces_are_capped_and_fetched_once():
    with connected(tempo(each_second(range(1, 101)))) as (connector, server):
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(connector.fetch, [traces(limit=60)] * 4))
        assert sum(map(by_id, server.requests)) == MAX_TRACES
    for result in results:
        assert (trace_numbers(result), result.capped) == (list(range(101 - MAX_TRACES, 101)), True)


def test_all_queries_share_one_bound_on_requests():
    healthy, release, held, seen = tempo(each_second(range(1, 41))), threading.Event(), set(), []

    def answer(request):
        if by_id(request):
            held.add(request.path)
            seen.append(len(held))
            release.wait()
            held.remove(request.path)
        return healthy(request)

    with connected(answer) as (connector, server), ThreadPoolExecutor(8) as pool:
        results = pool.map(connector.fetch, [traces(within=world.window(n + 1, n + 5)) for n in range(0, 40, 5)])
        try:
            eventually(
                lambda: len(server.requests) >= CONCURRENCY + 8 and len(held) >= CONCURRENCY,
                what="every search, and the first traces",
            )
        finally:
            release.set()
        assert [len(trace_numbers(result)) for result in results] == [5] * 8
    assert max(seen) == CONCURRENCY


@pytest.mark.parametrize(
    ("given", "seconds", "problem"), [(USABLE, 600, None), (0, 1, "gave 0 of 20 traces: the rest did not come in time")]
)
def test_slow_traces_leave_a_smaller_sample_which_is_a_problem_only_if_too_small(given, seconds, problem):
    healthy = tempo(each_second(range(1, 21)))

    def answer(request):
        if by_id(request) and number(request) <= 20 - given:
            server.closing.wait()
        return healthy(request)

    with connected(answer) as (connector, server):
        connector.expect(queries=2000, at_once=1, seconds=seconds)
        result = connector.fetch(traces())
    assert sorted(result.table["span_id"]) == list(range(21 - given, 21))
    assert (result.problem, result.capped, result.failed, result.down) == (problem, True, False, False)


def test_a_query_past_its_fair_time_still_finds_the_newest():
    with connected(tempo(each_second(range(1, 601)), version=(2, 7))) as (connector, _):
        connector.expect(queries=10**9, at_once=1, seconds=600)
        result = connector.fetch(traces())
    assert (result.status, result.capped, trace_numbers(result)[-4:]) == ("ok", True, [597, 598, 599, 600])


def test_a_batch_shares_its_time_evenly():
    splitter = DeadlineSplitter(timeout_seconds=10)
    splitter.expect(queries=4, at_once=2, seconds=10_000)
    turns = [splitter.next_slice() for _ in range(5)]
    assert [turns[0].last - turn.fair for turn in turns] == pytest.approx([5667, 5667, 4250, 4250, 8500], abs=100)


def test_a_query_with_no_time_left_is_partial_and_costs_no_request():
    with connected(tempo()) as (connector, server):
        connector.expect(queries=1, at_once=4, seconds=0)
        result = connector.fetch(traces())
    assert (result.status, result.down, server.requests) == ("partial", False, [])


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(404), "could not give"),
        (Reply(200, {"trace": {}}), "no spans"),
        (Reply(500, "store is down"), "store is down"),
        (Reply(200, "<html>"), "check the URL"),
    ],
)
def test_a_trace_that_is_lost_is_said_and_asked_for_again(reply, reason):
    healthy, lost = tempo(), {1, 2, 3, 4, 5, 6}
    with connected(lambda asked: reply if by_id(asked) and number(asked) in lost else healthy(asked)) as (connector, _):
        none = connector.fetch(traces())
        lost -= {1, 2}
        some = connector.fetch(traces())
    assert (none.status, some.status, some.table["trace_id"].n_unique()) == ("failed", "partial", 2)
    assert reason in none.problem
    assert reason in some.problem


def test_a_trace_that_was_cut_short_is_kept_and_said():
    healthy = tempo()
    result = fetch(lambda request: Reply(200, healthy(request).body | {"status": "PARTIAL"}), traces(failing=True))
    assert (result.status, len(result.table)) == ("partial", 2)
    assert "size limit" in result.problem


def test_the_bytes_of_one_query_are_capped():
    with connected(tempo(each_second(range(1, 41), note="x" * 20_000)), max_reply_megabytes=0.1) as (connector, server):
        result = connector.fetch(traces())
        assert sum(map(by_id, server.requests)) < 20
    assert (result.status, result.capped) == ("partial", True)
    assert "max_reply_megabytes" in result.problem


def test_an_old_server_is_asked_in_its_own_way_from_then_on():
    with connected(tempo(version=(2, 3))) as (connector, server):
        connector.fetch(traces(failing=True))
        server.requests.clear()
        connector.fetch(traces(slower_than_seconds=1))
    assert [request.path for request in server.requests] == ["/api/search", f"/api/traces/{world.trace_id(5)}"]


@pytest.mark.parametrize("key", ["k8s.namespace.name", "service.namespace", "k8s.cluster.name"])
def test_a_namesake_does_not_use_up_the_limit(key):
    stored = each_second([1, 2], **{key: "own"}) + each_second(range(3, 500), **{key: "other"}) + each_second([500])
    query = TraceQuery(service=Identity("pay", "own", "own"), window=world.window(0, 600), limit=5)
    with connected(tempo(stored)) as (connector, server):
        assert trace_numbers(connector.fetch(query)) == [1, 2, 500]
    assert sum(map(by_id, server.requests)) == 3


def test_a_missing_tenant_is_told_the_fix():
    assert "X-Scope-OrgID" in fetch(tempo(tenant="team"), traces()).problem
    assert fetch(tempo(tenant="team"), traces(), headers={"X-Scope-OrgID": "team"}).status == "ok"


def test_a_range_that_is_too_long_is_a_failure_and_an_instant_is_not():
    assert "168h" in fetch(tempo(), traces(within=world.window(0, 10**6))).problem
    assert trace_numbers(fetch(tempo(), traces(within=world.window(61, 61)))) == [1]


def test_the_link_opens_the_query_that_was_run():
    result = fetch(tempo(), traces(limit=9, failing=True, slower_than_seconds=0.01), **GRAFANA)
    assert result.text == '{ resource.service.name = "pay" && status = error && duration >= 10000us }'
    assert explored(result.link, "tempo") == {"queryType": "traceql", "query": result.text, "limit": 9, "filters": []}


@pytest.mark.parametrize("only_queries", [False, True])
def test_the_survey_lists_services_and_gaps(only_queries):
    stored = each_second([1]) + each_second([2], "web") + each_second([3], "unknown_service:java")
    with connected(tempo(stored, only_queries=only_queries)) as (connector, _):
        found, nothing = (connector.survey(world.window(start, start + 600)) for start in (0, 9000))
    assert found.services == (Identity("pay"), Identity("web"))
    assert (len(found.gaps), found.gaps[-1].fix) == (1 + only_queries, "set OTEL_SERVICE_NAME in each service")
    assert (nothing.services, nothing.gaps[-1].problem) == ((), "holds no traces")


@pytest.mark.parametrize(("version", "numbers"), [((2, 9), [1, 3]), ((2, 5), None)])
def test_traces_are_picked_by_their_events_from_version_2_6(version, numbers):
    stored = [
        Stored(world.trace_id(n), world.Span(n, n, None, "pay", n, 1000), events=(name,))
        for n, name in enumerate(("error", "no error", "exception"), 1)
    ]
    with StandIn(tempo(stored, version=version)) as server, closing(Tempo(HttpSettings(url=server.url))) as store:
        result = store.fetch(contract.traces(error_events=True))
        assert (None if result.failed else contract.trace_numbers(result)) == numbers
        store.fetch(contract.traces())
    assert "select(" in [asked.query["q"] for asked in server.requests if "q" in asked.query][-1]
