"""Who sends added load, and what a store's strain or its errors show."""

from dataclasses import replace

import pytest

from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SpanKind
from investigator.analysis.detect.amplification import detect_amplification
from investigator.analysis.detect.detectors import detect
from investigator.domain.finding import FindingType
from tests.analysis.detect.views import line, series, span, view_of
from tests.support.shop import END, ONSET, at


def step(service, signal, before, after=None):
    return series(service, signal, lambda second: before if second < ONSET or after is None else after)


def serving(service, rate=(10,), seconds=(0.05,)):
    return [*step(service, "request_rate", *rate), *step(service, "latency_mean", *seconds)]


def found(check, *rows, calls="", deployed=(), lines=()):
    view = view_of(lines=lines, metrics=[row for part in rows for row in part])
    changes = tuple(Change(time=at(ONSET - 20), service=service, type="deploy") for service in deployed)
    view = replace(view, telemetry=replace(view.telemetry, changes=changes))
    vars(view)["edges"] = [tuple(map(Identity, call.split(">"))) for call in calls.split()]
    findings, gaps = detect(view)
    assert not gaps
    return {one.subject.name: one for one in findings if one.check == check and not one.normal}


LOOPING = serving("orders", seconds=(0.1, 0.6))
WAITING = serving("gateway", seconds=(0.2, 0.7))
TENFOLD = serving("stock", rate=(10, 100))


def test_a_loop_is_put_on_the_nearest_caller_that_waits_for_the_added_calls():
    calls = "gateway>orders gateway>stock orders>stock search>stock"
    victim = serving("search", seconds=(0.06, 0.12))
    loops = found(FindingType.EXTRA_CALLS, WAITING, LOOPING, TENFOLD, victim, calls=calls)
    assert [(name, loop.peer.name, loop.growth) for name, loop in loops.items()] == [("orders", "stock", 10)]
    assert loops["orders"].strength > 0.5


def test_a_loop_is_seen_through_a_service_that_counts_nothing():
    loops = found(FindingType.EXTRA_CALLS, LOOPING, TENFOLD, calls="orders>proxy proxy>stock")
    assert loops["orders"].peer.name == "proxy"


@pytest.mark.parametrize(
    ("orders", "stock"),
    [
        pytest.param(serving("orders", (10, 100), (0.1, 0.6)), TENFOLD, id="passed on"),
        pytest.param(LOOPING, serving("stock", rate=(10, 40)), id="retries"),
        pytest.param(LOOPING, serving("stock", (10, 100), (0.05, 0.55)), id="from a caller that is not known"),
    ],
)
def test_more_requests_alone_are_no_loop(orders, stock):
    assert not found(FindingType.EXTRA_CALLS, orders, stock, calls="orders>stock")


def test_with_no_graph_a_loop_takes_a_change_and_is_not_stated_as_fact():
    assert not found(FindingType.EXTRA_CALLS, WAITING, LOOPING, TENFOLD)
    loops = found(FindingType.EXTRA_CALLS, WAITING, LOOPING, TENFOLD, deployed=["orders"])
    assert list(loops) == ["orders"]
    assert loops["orders"].summary.startswith("orders may be calling stock")
    assert loops["orders"].strength < 0.5


@pytest.mark.parametrize(
    ("entry", "search", "is_surge"),
    [
        (step("gateway", "cpu_cores", 0.1), (10, 40), True),
        (step("gateway", "cpu_cores", 0.1), (10,), False),
        (serving("gateway"), (10, 40), False),
        ([], (10, 40), False),
    ],
)
def test_a_rise_in_several_branches_is_a_surge_at_an_entry_that_has_no_count(entry, search, is_surge):
    rows = entry, serving("orders", rate=(10, 40)), serving("search", rate=search)
    assert ("gateway" in found(FindingType.TRAFFIC, *rows, calls="gateway>orders gateway>search")) == is_surge


@pytest.mark.parametrize(
    ("outcomes", "check"),
    [
        ("xxx", FindingType.RETRIES),
        ("xx.", FindingType.RETRIES),
        (".....xxx", FindingType.EXTRA_CALLS),
        ("x.......", FindingType.EXTRA_CALLS),
    ],
)
def test_only_a_call_that_follows_a_failure_is_a_retry(outcomes, check):
    spans = []
    for second in range(ONSET - 200, END, 4):
        start = second * 1000
        spans.append(span(1, None, "orders", start, start + 900, SpanKind.SERVER, trace=second))
        for index, outcome in enumerate(outcomes if second >= ONSET else "."):
            begin, call = start + 100 * index, 2 + 2 * index
            spans.append(span(call, 1, "orders", begin, begin + 90, SpanKind.CLIENT, outcome == "x", second))
            spans.append(span(call + 1, call, "stock", begin + 1, begin + 89, SpanKind.SERVER, trace=second))
    assert [finding.check for finding in detect_amplification(view_of(spans))] == [check]


@pytest.mark.parametrize(
    ("search", "rate", "is_named"), [((0.1, 0.6), (10,), True), ((0.1,), (10,), False), ((0.1, 0.6), (10, 100), False)]
)
def test_a_busy_store_is_named_if_several_users_suffer_and_it_is_asked_for_no_more(search, rate, is_named):
    store = step("main", "lock_waits", 0), step("main", "cpu_cores", 0.1, 2), step("main", "request_rate", *rate)
    rows = *store, LOOPING, serving("search", seconds=search)
    assert ("main" in found(FindingType.SHARED_STORE, *rows, calls="orders>main search>main")) == is_named


@pytest.mark.parametrize(("logging", "blamed"), [(["orders"], ["orders"]), (["orders", "gateway"], [])])
def test_a_stores_error_in_one_services_log_is_that_of_its_own_database_calls(logging, blamed):
    texts = {False: "INFO request done", True: "ERROR FATAL: sorry, too many clients already"}
    lines = [line(name, texts[second >= ONSET], second) for name in logging for second in range(400, END, 4)]
    assert list(found(FindingType.DATABASE_ERRORS, lines=lines)) == blamed
