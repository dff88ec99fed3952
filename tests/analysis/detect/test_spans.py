import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SpanKind
from investigator.analysis.detect.failures import failures_in
from investigator.analysis.detect.self_time import self_seconds
from investigator.analysis.detect.service_index import ServiceIndex
from investigator.domain.finding import FindingType
from tests.analysis.detect.views import by_number, line, span, view_of

CLIENT, SERVER = SpanKind.CLIENT, SpanKind.SERVER


def own_milliseconds(*spans):
    view = view_of(spans)
    return by_number(view, (self_seconds(view.spans, view.calls.is_call) * 1000).round(3))


@given(st.lists(st.tuples(st.integers(-20, 120), st.integers(0, 60)), max_size=6))
def test_self_time_is_the_duration_less_the_union_of_the_children(children):
    spans = [span(index + 2, 1, "a", start, start + length) for index, (start, length) in enumerate(children)]
    covered = {moment for start, length in children for moment in range(start, start + length) if 0 <= moment < 100}
    assert own_milliseconds(span(1, None, "a", 0, 100), *spans)[1] == 100 - len(covered)


@pytest.mark.parametrize("skew", [0, -5000, 5000])
def test_a_callee_with_a_wrong_clock_takes_the_same_time_from_its_caller(skew):
    assert own_milliseconds(span(1, None, "a", 0, 100), span(2, 1, "b", 10 + skew, 90 + skew))[1] == 20


def test_a_handler_does_not_own_the_call_that_runs_beside_it():
    handler, call = span(2, 1, "a", 0, 100), span(3, 1, "a", 5, 95, CLIENT)
    assert own_milliseconds(span(1, None, "a", 0, 100), handler, call, span(4, 3, "b", 6, 94))[2] == 10


def test_spans_that_repeat_or_are_their_own_ancestors_do_no_harm():
    looped = [span(1, 2, "a", 0, 10, failed=True), span(2, 1, "b", 0, 10, failed=True), span(3, 3, "a", 0, 10)]
    view = view_of([*looped, *looped])
    assert len(view.spans) == 3
    assert failures_in(view) == {}


def blamed(*spans, lines=()):
    return [(failure.check, str(failure.blamed)) for failure in failures_in(view_of(spans, lines))]


def test_the_deepest_failing_span_is_the_origin_even_through_an_unmarked_one():
    assert blamed(
        span(1, None, "a", 0, 9, SERVER, failed=True),
        span(2, 1, "a", 1, 8, SpanKind.INTERNAL),
        span(3, 2, "a", 2, 7, CLIENT, failed=True),
        span(4, 3, "b", 3, 6, SERVER, failed=True),
    ) == [(FindingType.OWN_ERRORS, "b")]


def test_a_call_with_no_answer_blames_the_service_that_used_to_answer_there():
    address = {"server_address": "10.1.2.3", "server_port": 80}
    earlier = [span(1, None, "a", 0, 9, CLIENT, **address), span(2, 1, "b", 1, 8, SERVER)]
    assert blamed(*earlier, span(3, None, "a", 20, 29, CLIENT, failed=True, trace=2, **address)) == [
        (FindingType.UNANSWERED_CALLS, "b")
    ]


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("b", (FindingType.UNANSWERED_CALLS, "shop/b")),
        ("b.shop", (FindingType.UNANSWERED_CALLS, "shop/b")),
        ("b.shop.svc.cluster.local", (FindingType.UNANSWERED_CALLS, "shop/b")),
        ("b.example.com", (FindingType.THIRD_PARTY_ERRORS, "b.example.com")),
    ],
)
def test_a_host_name_tells_our_service_from_a_third_party(host, expected):
    call = span(1, None, "shop/a", 0, 9, CLIENT, failed=True, server_address=host)
    assert blamed(call, lines=[line("shop/b", "started")]) == [expected]


def test_a_signal_with_no_namespace_joins_the_only_service_of_that_name():
    assert ServiceIndex([Identity("a"), Identity("a", "shop")]).resolve(Identity("a")) == Identity("a", "shop")


def test_the_same_name_in_two_namespaces_is_two_services():
    service_index = ServiceIndex([Identity("a", "shop"), Identity("a", "staging")])
    assert service_index.number(Identity("a", "shop")) != service_index.number(Identity("a", "staging"))
    assert service_index.resolve(Identity("a")) == Identity("a")
