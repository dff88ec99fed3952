"""Errors as each tracing client writes them, and which spans they show to have failed."""

import json

import msgspec
import pytest

from connectors.core.parsing.otlp_tables import logs_table, spans_table
from connectors.core.telemetry import otlp
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SpanKind
from connectors.jaeger import legacy
from connectors.recording import zipkin
from connectors.search.span_layouts import SS4O
from investigator import investigate
from investigator.analysis.detect.calls import store_of
from investigator.analysis.detect.failures import error_of, failures_in
from investigator.analysis.gather.recording import Recording
from investigator.analysis.probes.loop import PROBES
from investigator.domain.finding import FindingType
from investigator.domain.manifest import ERROR_EVENTS_PROBE
from investigator.domain.settings import Settings
from investigator.engine import graph
from investigator.engine.api import inputs_for, replay
from tests.analysis.detect.views import by_number, line, span, view_of
from tests.support.shop import Shop, during, top

CLIENT, SERVER, INTERNAL = SpanKind.CLIENT, SpanKind.SERVER, SpanKind.INTERNAL
GO = "dial tcp 10.0.0.2:80: connect: connection refused"
JAVA = "java.net.ConnectException: Connection refused"
PYTHON = "ConnectionRefusedError: [Errno 111] Connection refused"
EXCEPTION = {"exception.type": "java.net.ConnectException", "exception.message": "Connection refused"}
REFUSED = ("error", {"message": "connection refused"})


def logging(group, *events, early=False, status=None):
    """The span, with these names and fields as events at its end, or at its start."""
    made = group.scope_spans[0].spans[0]
    time = made.start_time_unix_nano if early else made.end_time_unix_nano
    made.events = [otlp.SpanEvent(time, name, otlp.from_dict(fields)) for name, fields in events]
    made.status = otlp.SpanStatus(*status) if status else made.status
    return group


def tagged(group, tags):
    group.scope_spans[0].spans[0].attributes = otlp.from_dict(tags)
    return group


def failed(*spans):
    view = view_of(spans)
    return sorted(number for number, is_failed in by_number(view, view.spans.failed).items() if is_failed)


def blamed(*spans, lines=()):
    return [(failure.check, str(failure.blamed)) for failure in failures_in(view_of(spans, lines))]


FORMS = {
    "an object": ([("error", {"error.object": JAVA})], JAVA),
    "its parts": ([("error", {"error.kind": "Timeout", "message": "after 2 s"})], "Timeout: after 2 s"),
    "both": ([("error", {"error.kind": "Exception", "error.object": JAVA, "message": "Connection refused"})], JAVA),
    "a sentence and an error": ([("error", {"message": "charge failed", "error": GO})], f"charge failed: {GO}"),
    "a level": ([("charge failed", {"level": "error", "error": GO})], f"charge failed: {GO}"),
    "a shim's default name": ([("log", {"event": "error", "message": GO})], GO),
    "the message as the name": ([(GO, {"event": "error"})], GO),
    "two logs": ([("error", {}), ("", {"error.object": JAVA})], JAVA),
    "the last attempt": ([("error", {"message": "timed out"}), ("error", {"message": GO})], GO),
    "only a stack": ([("error", {"stack": f"{JAVA}\n\tat a.B.c(B.java:3)"})], JAVA),
    "Python's class": (
        [("error", {"error.kind": "<class 'KeyError'>", "error.object": "'a'", "stack": "<traceback object at 0x7f>"})],
        "KeyError: 'a'",
    ),
    "Node's object": ([("error", {"error.object": "{}", "message": "read ECONNRESET"})], "read ECONNRESET"),
    "a map": ([("error", {"error.object": {"code": "ECONNREFUSED"}})], '{"code":"ECONNREFUSED"}'),
    "Brave": ([(f"event=error error.object={JAVA}", {})], JAVA),
    "zipkin-go": ([("event:error", {}), (f"error.object:{GO}", {}), ("message:no luck", {})], f"no luck: {GO}"),
    "Python to Zipkin": ([(json.dumps({"exception": EXCEPTION}), {})], JAVA),
    "through Jaeger 1": ([("", {"event": json.dumps({"exception": EXCEPTION})})], JAVA),
    "Go to Zipkin": ([(f"exception: {json.dumps(EXCEPTION)}", {})], JAVA),
    "the Collector to Zipkin": ([(f"exception|{json.dumps(EXCEPTION)}|0", {})], JAVA),
    "Java to Zipkin": (
        [('"exception":{"exception.message":"no "a"\nhere","exception.type":"a.BadException"}', {})],
        'a.BadException: no "a" here',
    ),
    "a map in an annotation": ([('error|{"error.object": {"code": 7}}|0', {})], '{"code":7}'),
    "a cut annotation": ([('{"error": {"message": "connection ref', {})], "connection ref"),
    "a plain annotation": ([("ws", {}), (GO, {})], GO),
    "no error": ([("ws", {}), ("done", {"error": "<nil>", "message": "sent"})], ""),
}


@pytest.mark.parametrize(("events", "expected"), FORMS.values(), ids=FORMS)
def test_each_form_of_event_is_quoted(events, expected):
    view = view_of([logging(span(1, None, "a", 0, 9, failed=True), *events)])
    assert error_of(view.spans, 0)[0] == expected


def test_a_status_that_names_another_exception_wins_over_a_handled_error():
    view = view_of([logging(span(1, None, "a", 0, 9), REFUSED, status=(2, "KeyError: 'a'"))])
    assert error_of(view.spans, 0)[0] == "KeyError: 'a'"


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"error": True}, ""),
        ({"error": GO}, GO),
        ({"error": "true", "error.message": PYTHON}, PYTHON),
        ({"error": "", "otel.status_code": "ERROR"}, ""),
        ({"error.type": "java.net.UnknownHostException"}, "java.net.UnknownHostException"),
        ({"error.type": "503", "http.response.status_code": 503}, "HTTP 503"),
        ({"rpc.response.status_code": "UNAVAILABLE"}, "RPC status UNAVAILABLE"),
        ({"rpc.grpc.status_code": 13, "http.status_code": 200}, "RPC status INTERNAL"),
        ({"error": False}, None),
        ({"error": "false"}, None),
        ({"error": ""}, None),
        ({"error.type": "CacheMiss", "http.response.status_code": 200}, None),
        ({"rpc.response.status_code": "ALREADY_EXISTS"}, None),
        ({"rpc.system.name": "jsonrpc", "rpc.response.status_code": "14"}, None),
    ],
    ids=str,
)
def test_attributes_may_state_a_failure(tags, expected):
    spans = view_of([tagged(span(1, None, "a", 0, 9), tags)]).spans
    assert (error_of(spans, 0)[0] if spans.broken[0] else None) == expected


@pytest.mark.parametrize(
    "tags",
    [
        {"rpc.grpc.status_code": 7},
        {"rpc.response.status_code": "PERMISSION_DENIED"},
        {"rpc.system.name": "connectrpc", "rpc.response.status_code": "permission_denied"},
        {"rpc.system.name": "grpc", "rpc.response.status_code": "7"},
    ],
    ids=str,
)
def test_a_refusal_is_a_rejection_under_either_convention(tags):
    assert blamed(tagged(span(1, None, "a", 0, 9, SERVER, failed=True), tags)) == [(FindingType.REJECTIONS, "a")]


@pytest.mark.parametrize("more", [{}, {"http.status_code": 200}], ids=str)
def test_a_refusal_is_quoted_in_grpcs_words(more):
    spans = view_of([tagged(span(1, None, "a", 0, 9, SERVER), {"rpc.grpc.status_code": 5} | more)]).spans
    assert error_of(spans, 0)[0] == "RPC status NOT_FOUND"


def test_an_rpc_that_is_ok_has_a_status():
    spans = view_of([tagged(span(1, None, "a", 0, 9), {"rpc.response.status_code": "OK"})]).spans
    assert (spans.has_status[0], spans.failed[0]) == (True, False)


@pytest.mark.parametrize(
    ("tags", "callee"),
    [
        ({"service.peer.name": "b"}, "shop/b"),
        ({"service.peer.name": "b", "service.peer.namespace": "bank"}, "bank/b"),
        ({"peer.hostname": "b", "peer.port": 80}, "shop/b"),
        ({"peer.address": "b:80"}, "shop/b"),
        ({"http.url": "b:80"}, "shop/b"),
    ],
    ids=str,
)
def test_each_name_for_the_peer_gives_the_callee(tags, callee):
    call = tagged(span(1, None, "shop/a", 0, 9, CLIENT), tags | {"rpc.response.status_code": "UNAVAILABLE"})
    assert blamed(call, lines=[line("shop/b", "up"), line("bank/b", "up")]) == [(FindingType.REFUSED_CALLS, callee)]


def test_a_store_goes_by_its_peer_name():
    view = view_of([span(1, None, "a", 0, 9, CLIENT, db_type="sql", service_peer_name="orders-db")])
    assert (view.calls.database[0], store_of(view.spans, 0)) == (True, {"store": "orders-db"})


def test_a_shims_tags_give_the_kind_and_the_status():
    call = tagged(span(1, None, "a", 0, 9, INTERNAL), {"span.kind": "client", "error": True, "peer.service": "b"})
    assert blamed(logging(call, REFUSED), lines=[line("b", "up")]) == [(FindingType.REFUSED_CALLS, "b")]


def test_an_error_names_the_callee_of_a_call_that_has_no_span():
    request = logging(
        span(1, None, "a", 0, 9, SERVER, failed=True), ("error", {"message": "connect ECONNREFUSED b:80"})
    )
    assert blamed(request, lines=[line("b", "up")]) == [(FindingType.REFUSED_CALLS, "b")]
    assert view_of([request], [line("b", "up")]).traced_edges == [(Identity("a"), Identity("b"))]


def broken_request():
    return span(1, None, "a", 0, 20, SERVER, failed=True)


def test_the_unmarked_call_at_which_a_failed_request_stopped_failed():
    call = logging(span(3, 2, "a", 2, 8, CLIENT), REFUSED)
    assert failed(broken_request(), span(2, 1, "a", 1, 9, INTERNAL), call) == [1, 3]


def test_a_trace_with_no_status_at_all_fails_by_the_error_that_ended_it():
    assert failed(logging(span(1, None, "a", 0, 9), REFUSED), logging(span(2, 1, "a", 1, 8), REFUSED)) == [1, 2]


def test_an_error_in_a_request_that_succeeded_is_no_failure():
    assert failed(span(1, None, "a", 0, 9), logging(span(2, 1, "a", 1, 8, CLIENT), REFUSED)) == []
    assert failed(logging(span(1, None, "a", 0, 9), REFUSED, early=True)) == []
    assert failed(logging(span(1, None, "a", 0, 9), ("exception", EXCEPTION))) == []
    assert failed(broken_request(), logging(span(2, None, "a", 0, 9, trace=2), REFUSED)) == [1]


@pytest.mark.parametrize(
    ("tags", "status"),
    [
        ({"http.status_code": 200}, None),
        ({"rpc.response.status_code": "OK"}, None),
        ({"error": False}, None),
        ({}, (1,)),
    ],
    ids=str,
)
def test_a_span_that_says_it_succeeded_did(tags, status):
    assert failed(broken_request(), logging(tagged(span(2, 1, "a", 1, 8), tags), REFUSED, status=status)) == [1]


def test_an_error_that_the_request_got_past_is_not_why_it_failed():
    assert failed(broken_request(), logging(span(2, 1, "a", 1, 4, CLIENT), REFUSED), span(3, 1, "a", 5, 9)) == [1]
    retried = logging(span(2, 1, "a", 1, 9, CLIENT), REFUSED, early=True)
    assert failed(broken_request(), retried, span(3, 2, "b", 5, 8, SERVER)) == [1]


@pytest.mark.parametrize(("cause", "expected"), [("", [1]), ("\nCaused by: a.CacheMiss: no entry", [1, 2])])
def test_an_error_that_the_requests_stack_trace_does_not_tell_of_was_handled(cause, expected):
    thrown = {"exception.type": "a.NoRate", "exception.stacktrace": f"a.NoRate\n\tat a.B.c(B.java:3){cause}"}
    handled = {"exception.type": "a.CacheMiss", "exception.message": "no entry"}
    step = logging(span(2, 1, "a", 1, 4, INTERNAL), ("exception", handled))
    assert failed(logging(broken_request(), ("exception", thrown)), step) == expected


def test_a_warning_does_not_fail_a_root():
    assert failed(logging(span(1, None, "a", 0, 9), ("not cached", {"level": "WARN", "error": GO}))) == []


def test_an_error_that_other_requests_survive_is_not_why_one_failed():
    misses = [logging(span(2, 1, "a", 1, 4, trace=trace), ("error", {"error": "redis: nil"})) for trace in (1, 2, 3)]
    view = view_of([broken_request(), *(span(1, None, "a", 0, 9, trace=trace) for trace in (2, 3)), *misses])
    assert view.spans.failed.sum() == 1


@pytest.mark.parametrize(
    ("tags", "expected"),
    [({"error": True}, "connection refused"), ({"error": PYTHON}, PYTHON), ({"otel.status_code": "OK"}, None)],
    ids=str,
)
def test_jaegers_tags_and_logs_are_read(tags, expected):
    def pairs(values):
        return [{"key": key, "value": value} for key, value in values.items()]

    start = 1_772_366_400 * 10**6
    log = {"timestamp": start + 9, "fields": pairs({"event": "error", "message": "connection refused"})}
    stored = {"traceID": "1", "spanID": "1", "processID": "p", "startTime": start, "duration": 9}
    trace = {"spans": [stored | {"tags": pairs(tags), "logs": [log]}], "processes": {"p": {"serviceName": "a"}}}
    spans = view_of(legacy.parse(200, json.dumps({"data": [trace]}).encode())[0]).spans
    assert (error_of(spans, 0)[0] if spans.failed[0] else None) == expected


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"error": ""}, (True, None)),
        ({"error": "true"}, (True, None)),
        ({"error": "timed out"}, (True, "timed out")),
        ({"error": "false"}, (False, None)),
        ({"error": "<nil>"}, (False, None)),
        ({"otel.status_code": "ERROR", "otel.status_description": "no rate"}, (True, "no rate")),
    ],
    ids=str,
)
def test_a_zipkin_span_has_one_status_whether_or_not_it_went_through_jaeger(tags, expected):
    start = 1_772_366_400 * 10**6
    direct = zipkin.as_otlp([zipkin.ZipkinSpan("1", "1", timestamp=start, duration=9, tags=tags)])
    pairs = [{"key": key, "value": value} for key, value in (tags | {"internal.span.format": "zipkin"}).items()]
    stored = {"traceID": "1", "spanID": "1", "processID": "p", "startTime": start, "duration": 9, "tags": pairs}
    served, _ = legacy.parse(200, json.dumps({"data": [{"spans": [stored], "processes": {}}]}).encode())
    assert spans_table([*direct, *served]).select("failed", "status_message").rows() == [expected] * 2


def test_an_index_keeps_the_ok_that_shows_an_error_was_handled():
    document = {"traceId": "1", "spanId": "1", "status": {"code": "Ok"}, "events": [{"name": "error"}]}
    assert json.loads(spans_table(SS4O.to_otlp([document]))["attributes"].item()) == {"otel.status_code": "OK"}


@pytest.mark.parametrize(("tags", "expected"), [({}, [1]), ({"otel.status_code": "OK"}, [])], ids=str)
def test_a_zipkin_export_fails_by_its_annotation_unless_it_is_ok(tags, expected):
    start = 1_772_366_400 * 10**6
    annotation = {"timestamp": start + 9, "value": f"event=error error.object={JAVA}"}
    given = {"traceId": "1", "id": "1", "timestamp": start, "duration": 9, "tags": tags, "annotations": [annotation]}
    assert failed(*zipkin.as_otlp([msgspec.convert(given, zipkin.ZipkinSpan)])) == expected


@pytest.mark.parametrize("key", ["peer.service", "service.peer.name"])
def test_an_error_line_is_quoted_with_its_peer(key):
    said = json.dumps({"level": "error", "msg": "call failed", key: "billing"})
    assert logs_table([line("a", said)])["body"].item() == f"call failed {key}=billing"


def as_opentracing(recording, message, marked, addressed):
    """Rewrites the shop's refused calls as an OpenTracing client records them."""
    path, fields = recording / "traces.jsonl", [{"key": "error.object", "value": {"stringValue": message}}]
    requests = [json.loads(text) for text in path.read_text().splitlines()]
    for made in (made for request in requests for made in request["resourceSpans"][0]["scopeSpans"][0]["spans"]):
        if "events" in made:
            made["events"] = [{"name": "error", "timeUnixNano": made["endTimeUnixNano"], "attributes": fields}]
            made["status"] = made["status"] if marked else {}
        if not addressed:
            made["attributes"] = [pair for pair in made["attributes"] if not pair["key"].startswith("server.")]
    path.write_text("\n".join(map(json.dumps, requests)))
    return recording


@pytest.mark.parametrize(("marked", "addressed"), [(True, True), (False, True), (False, False)])
def test_refused_calls_blame_the_callee_and_not_the_callers_code(tmp_path, marked, addressed):
    recording = Shop([during("billing", down=True)], signals=("traces",)).write(tmp_path)
    report = investigate(as_opentracing(recording, "dial tcp billing:80: connection refused", marked, addressed))
    assert top(report) == ("root_cause", "billing", "crash")
    assert any("billing:80: connection refused" in evidence.summary for evidence in report.evidence)


@pytest.mark.parametrize("marked", [True, False])
def test_traces_are_searched_by_their_events_only_where_statuses_miss_errors(tmp_path, marked):
    folder = Shop([during("search", error="Refused")], signals=("traces",)).write(tmp_path)
    report = investigate(as_opentracing(folder, "no rate", marked, True))
    assert report.causes[0].service == "search"
    assert any("traces with error events through" in item.summary for item in report.evidence) != marked


@pytest.mark.parametrize("is_older", [False, True])
def test_a_replay_searches_by_events_only_if_its_recording_did(tmp_path, monkeypatch, is_older):
    folder = Shop([during("search", error="Refused")], signals=("traces",)).write(tmp_path / "files")
    recording, settings = Recording.open(as_opentracing(folder, "no rate", False, True), Settings().masker), Settings()
    with monkeypatch.context() as earlier:
        if is_older:
            earlier.delitem(PROBES, ERROR_EVENTS_PROBE)
        first = graph.investigate(inputs_for("saved", recording, settings), None)
    assert any(probe.name == ERROR_EVENTS_PROBE for probe in first.recording.manifest.probes) != is_older
    assert replay("saved", first.recording, settings) == first.report


@pytest.mark.parametrize(
    ("status", "store_fails", "origin"),
    [
        (500, True, (FindingType.DATABASE_ERRORS, "span 2")),
        (500, False, (FindingType.OWN_ERRORS, "span 1")),
        (429, False, (FindingType.REJECTIONS, "span 1")),
    ],
)
def test_no_failure_begins_where_an_asgi_server_sends_its_answer(status, store_fails, origin):
    request = span(1, None, "catalog", 0, 9, SERVER)
    query = span(2, 1, "catalog", 1, 2, CLIENT, store_fails, db_system="redis")
    sending = span(3, 1, "catalog", 7, 8, INTERNAL, status >= 500)
    for made in (request, sending):
        made.scope_spans[0].spans[0].attributes = otlp.from_dict({"http.status_code": status})
    sending.scope_spans[0].spans[0].name = "GET /products http send"
    assert [(found.check, found.operation) for found in failures_in(view_of([request, query, sending]))] == [origin]


def test_a_refusal_by_no_one_known_is_not_called_a_fault_in_the_code(tmp_path):
    recording = Shop([during("search", error="Refused")], signals=("traces",)).write(tmp_path)
    assert top(investigate(as_opentracing(recording, "connection refused", True, True)))[1:] == ("search", "network")
