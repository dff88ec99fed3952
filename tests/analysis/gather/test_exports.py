"""Files as other programs export them give the same tables as a recording's own. One that is not read is a gap."""

import gzip
import json
import shutil
from base64 import b64encode
from pathlib import Path

import pytest

from connectors.core.errors import InputError
from connectors.core.masking import Masker
from investigator import investigate
from investigator.analysis.detect.span_errors import logged_errors
from investigator.analysis.gather.recording import Recording, alerts_only, unpack
from investigator.domain.policy import Policy
from tests.analysis.gather.test_recording import HEADER, LINE, ROW, SPAN, opened, rows
from tests.analysis.gather.test_untidy_recordings import reasons
from tests.connectors import world
from tests.support.shop import Shop, alert_body, during

SPANS = [world.Span(1, 1, None, "web", 0, 9000, True), world.Span(1, 2, 1, "pay", 1, 4000)]
GROUPS = [world.otlp_span(span) for span in SPANS]
ZIPKIN = [world.zipkin_span(span) for span in SPANS]


def jaeger_trace(error=0):
    spans = [
        {
            "traceID": world.trace_id(span.trace),
            "spanID": f"{span.id:016x}",
            "operationName": "charge",
            "references": [{"refType": "CHILD_OF", "traceID": world.trace_id(1), "spanID": "1"}] * bool(span.parent),
            "startTime": world.nanoseconds(span.second) // 1000,
            "duration": span.micros - error,
            "tags": [
                {"key": key, "value": value}
                for key, value in {"span.kind": "server", "http.route": "/charge", "error": span.failed}.items()
                if value
            ],
            "processID": span.service,
        }
        for span in SPANS
    ]
    return {"spans": spans, "processes": {span.service: {"serviceName": span.service} for span in SPANS}}


def in_base64():
    groups = json.loads(json.dumps(GROUPS))
    for group in groups:
        span = group["scopeSpans"][0]["spans"][0]
        span |= {key: b64encode(bytes.fromhex(text)).decode() for key, text in span.items() if key.endswith("Id")}
        span["kind"] = "SPAN_KIND_SERVER"
    return groups


TRACES = {
    "OTLP": [{"resourceSpans": [group]} for group in GROUPS],
    "an array of OTLP": [[{"resourceSpans": [group]} for group in GROUPS]],
    "Jaeger's page": [{"data": [jaeger_trace()], "errors": None}],
    "one trace of Jaeger": [jaeger_trace()],
    "Jaeger through Grafana": [{"data": [jaeger_trace(1e-9)]}],
    "Jaeger's version 3": [{"result": {"resourceSpans": [group]}} for group in GROUPS],
    "Tempo's version 1": [{"batches": in_base64()}],
    "Tempo's version 2": [{"trace": {"resourceSpans": in_base64()}, "metrics": {}}],
    "protobuf's JSON": [{"resourceSpans": in_base64()}],
    "Tempo through Grafana": [json.loads(json.dumps({"batches": GROUPS}).replace("scope", "instrumentationLibrary"))],
    "Zipkin's trace": [ZIPKIN],
    "Zipkin's search": [[ZIPKIN]],
    "Zipkin's spans": ZIPKIN,
}
LAYOUTS = {
    "traces.jsonl": lambda records: "".join(json.dumps(record) + "\n" for record in records),
    "indented.json": lambda records: "\r\n".join(json.dumps(record, indent=2) for record in records),
    "joined": lambda records: "".join(map(json.dumps, records)),
}


@pytest.fixture(scope="module")
def plain_spans(tmp_path_factory):
    recording = opened(tmp_path_factory.mktemp("plain"), {"traces.jsonl": LAYOUTS["traces.jsonl"](TRACES["OTLP"])})
    assert recording.telemetry.traces.select("service", "failed").rows() == [("web", True), ("pay", False)]
    return rows(recording.telemetry)


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("form", TRACES)
def test_exported_traces_read_as_otlp_does(tmp_path, plain_spans, form, name):
    recording = opened(tmp_path, {name: LAYOUTS[name](TRACES[form])})
    assert (rows(recording.telemetry), recording.gaps) == (plain_spans, ())


def test_a_zipkin_server_that_shares_its_clients_id_is_its_child(tmp_path):
    def span(service, kind, span_id, parent, **more):
        return (
            ZIPKIN[1]
            | {"localEndpoint": {"serviceName": service}, "kind": kind, "id": span_id, "parentId": parent}
            | more
        )

    spans = [
        span("pay", "CLIENT", "c", "b", remoteEndpoint={"serviceName": "bank"}, tags={"error": "timed out"}),
        span("pay", "SERVER", "b", "a", shared=True, tags={"error": ""}),
        span("web", "CLIENT", "b", "a"),
        span("web", "SERVER", "a", None),
    ]
    table = opened(tmp_path, {"trace.json": json.dumps(spans)}).telemetry.traces
    assert table["parent_id"].to_list() == [*table["span_id"][1:], None] and table["span_id"].n_unique() == 4
    assert table.select("failed", "status_message").rows()[:3] == [(True, "timed out"), (True, None), (False, None)]
    assert json.loads(table["attributes"][0]) == {"peer.service": "bank"}


@pytest.mark.parametrize("form", ['"exception":{}', "exception|{}|0", '{{"exception": {}}}'])
def test_an_event_in_a_zipkin_annotation(tmp_path, form):
    text = form.format(json.dumps({"exception.type": "KeyError", "password": "correct0horse"}))
    span = ZIPKIN[0] | {"annotations": [{"timestamp": 5, "value": text}]}
    (events,) = opened(tmp_path, {"trace.json": json.dumps([span])}).telemetry.traces["events"]
    (logged,) = logged_errors(events)
    assert (logged.time, logged.error.type, logged.is_exception) == (5000, "KeyError", True)
    assert "horse" not in events


@pytest.mark.parametrize(
    "legends",
    [
        ["GET", "POST"],
        ["get", "post"],
        ["200", "500"],
        ["2xx", "5xx"],
        ["HTTP-200", "status_503", "code-5xx"],
        ["OK", "NotFound", "DEADLINE_EXCEEDED"],
        ["success", "failed"],
        ["user", "system", "iowait"],
        ["read", "write"],
        ["POST"],
    ],
    ids=" ".join,
)
def test_a_legend_that_splits_by_method_or_outcome_is_no_service(tmp_path, legends):
    text = f"Time,{','.join(legends)}\n{WHEN}{',1' * len(legends)}\n"
    with pytest.raises(InputError, match="does not say which service"):
        opened(tmp_path, {"metrics.csv": None, "request_rate.csv": text})


def test_a_service_may_be_named_like_such_a_legend(tmp_path):
    recording = opened(tmp_path, {"metrics.csv": None, "request_rate.csv": f"Time,user,post,cart\n{WHEN},1,1,1\n"})
    assert set(recording.telemetry.metrics["service"]) == {"user", "post", "cart"}


def test_rotated_files_are_joined_and_what_overlaps_counts_once(tmp_path):
    other = json.dumps({"resourceSpans": [GROUPS[1]]}) + "\n"
    (tmp_path / "logs").mkdir()
    files = {
        "traces.jsonl": SPAN,
        "traces-2026-03-01T11-58-02.173.jsonl": SPAN + other,
        "logs.jsonl.1.gz": gzip.compress((LINE * 2).encode()),
        "logs/copy.json": LINE,
        "metrics (1).csv": HEADER + ROW,
    }
    recording = opened(tmp_path, files)
    assert ([len(table) for table in rows(recording.telemetry)], recording.gaps) == ([1, 2, 2, 0], ())
    zipped = shutil.make_archive(tmp_path.with_name(f"{tmp_path.name}-packed"), "zip", tmp_path)
    assert rows(Recording.open(Path(zipped), Masker("key")).telemetry) == rows(recording.telemetry)


@pytest.mark.parametrize("first", range(3))
def test_one_collector_file_with_every_signal(tmp_path, first):
    lines = [SPAN, LINE, '{"resourceMetrics": []}\n']
    recording = opened(tmp_path, {"data.json": "".join(lines[first:] + lines[:first])})
    assert (len(recording.telemetry.traces), len(recording.telemetry.logs)) == (1, 1)
    assert [(gap.source, gap.reason[:36]) for gap in recording.gaps] == [
        ("metrics", "data.json: OTLP metrics are not read")
    ]


def test_indented_records_before_a_cut_are_kept(tmp_path):
    text = LAYOUTS["indented.json"](TRACES["OTLP"])
    recording = opened(tmp_path, {"traces.json": text[:-40]})
    assert recording.telemetry.traces["service"].to_list() == ["web"]
    second = len(json.dumps(TRACES["OTLP"][0], indent=2).splitlines()) + 1
    assert reasons(recording).startswith(f"traces.json, line {second}: the file is cut short")


def samples(recording):
    metrics = recording.telemetry.metrics.filter(time=world.nanoseconds(0))
    return [
        (*row[:3], pytest.approx(row[3])) for row in metrics.select("service", "instance", "signal", "value").rows()
    ]


@pytest.mark.parametrize(
    ("signal", "written", "value"),
    [
        ("error_ratio", "0.31%", 0.0031),
        ("Error Ratio", '"0,31 %"', 0.0031),
        ("latency_p99", "250 ms", 0.25),
        ("latency_p99", "870 \u00b5s", 0.00087),
        ("latency_p99", "1.5 mins", 90),
        ("memory_bytes", "1.5 GiB", 1.5 * 2**30),
        ("memory_bytes", "512 MB", 512e6),
        ("request_rate", "1.20K req/s", 1200),
        ("request_rate", "120 req/m", 2),
        ("network_receive_rate", "8 Mb/s", 1e6),
        ("cpu_cores", "250m", 0.25),
        ("consumer_lag", "2.5 Mil", 2.5e6),
        ("queue_age", "1e3 ms", 1),
    ],
)
def test_a_value_with_a_unit(tmp_path, signal, written, value):
    recording = opened(tmp_path, {"metrics.csv": f"{HEADER}1772366400,pay,,{signal},{written}"})
    assert (recording.telemetry.metrics["value"].to_list(), recording.gaps) == ([pytest.approx(value)], ())


def matrix(*labels, value="0.5", **more):
    result = [{"metric": metric, "values": [[1772366400, value], [1772366415.5, "NaN"]]} for metric in labels]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}} | more)


POD = "pay-7d9f8b6c5d-x2k4p"
WHEN = "1772366400000"
BOTH = [("web", "", "error_ratio", 0.5), ("pay", "", "error_ratio", 0.02)]
PAY = [("pay", "", "error_ratio", 0.5)]
METRICS = [
    ("Error ratio-data-as-joinbyfield-2026-03-01 12_30_00.csv", f'\ufeff"Time","web","pay"\r\n{WHEN},50%,2%', BOTH),
    ("Error rate-data-2026-03-01 12_30_00.csv", f'sep=,\r\n"Time","web","pay"\r\n{WHEN},50%,2%\r\n', BOTH),
    ("error_ratio.csv", f'Time,"{{service=""web""}}","{{job=""pay"", a=""b, c""}}"\n{WHEN},0.5,0.02\n', BOTH),
    ("error_ratio.csv", f"Time,Metric,Value\n{WHEN},web,0.5\n{WHEN},pay,0.02\n", BOTH),
    ("error_ratio (1).csv", f"Series;Time;Value\nweb;{WHEN};0,5\npay;{WHEN};0,02\n", BOTH),
    ("error_ratio.csv", f"Time,Service,Value #A\n{WHEN},web,0.5\n{WHEN},pay,0.02\n", BOTH),
    ("metrics.csv", f"Time,web error ratio,error_ratio: pay\n{WHEN},0.5,0.02\n", BOTH),
    ("metrics.csv", f'Time,"error_ratio{{app=""pay""}}",web error_ratio\n{WHEN},0.5,undefined\n', PAY),
    ("metrics.csv", f"time,service,error_ratio\n{WHEN},pay,0.5\n", PAY),
    ("pay.error_ratio.csv", f"Time,sum(rate(a[5m])) / sum(rate(b[5m]))\n{WHEN},0.5\n", PAY),
    ("pay.csv", f"Time,Error ratio (%),up\n{WHEN},50,1\n", [*PAY, ("pay", "", "up", 1)]),
    ("p99 latency (ms).csv", f"Time,{POD}\n{WHEN},250\n", [("pay", POD, "latency_p99", 0.25)]),
    ("Latency.csv", f"Time,pay - p50\n{WHEN},1.5 s\n", [("pay", "", "latency_p50", 1.5)]),
    ("error_ratio.json", matrix({"service": "web"}) + matrix({"service": "pay"}, value="0.02"), BOTH),
    ("error_ratio.json", "A title\n" + matrix({"service": "pay", "job": "apps", "container": "app"}), PAY),
    ("error_ratio.json", matrix({"destination_workload": "pay", "source_workload": "web"}), PAY),
    ("pay.error_ratio.json", matrix({}), PAY),
    ("metrics.csv", matrix({"service": "pay", "signal": "error_ratio"}), PAY),
    ("query_range.json", matrix({"__name__": "up", "job": "pay", "instance": "a:80"}), [("pay", "a:80", "up", 0.5)]),
    (
        "restarts.json",
        matrix({"__name__": "kube_pod_container_status_restarts_total", "job": "kube-state-metrics", "pod": POD}),
        [("pay", POD, "restarts", 0.5)],
    ),
]


@pytest.mark.parametrize(("name", "text", "expected"), METRICS)
def test_exported_metrics(tmp_path, name, text, expected):
    recording = opened(tmp_path, {"metrics.csv": None, name: text})
    assert (samples(recording), recording.gaps) == (expected, ())


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        (
            "metrics.csv",
            f"Time,web\n{WHEN},5%\n",
            "which signal it is; name the file after its signal, as in error_ratio.csv",
        ),
        ("query_range.json", matrix({"service": "pay"}), "name the file after its signal, as in error_ratio.json"),
        ("error_ratio.json", matrix({}), "which service it is of; keep a label or a column `service`"),
        ("HTTP error ratio.csv", f"Time,Value\n{WHEN},5%\n", "name the file SERVICE.SIGNAL.csv"),
        ("error_ratio.csv", f"Time,5xx\n{WHEN},5%\n", "which service it is of"),
        ("request_rate.json", matrix({"__name__": "requests_total", "job": "pay"}), "export a rate or a ratio"),
        ("request_rate.json", matrix(*({"job": "pay", "code": code} for code in "25")), "set apart by code; aggregate"),
        (
            "error_ratio.csv",
            f"Time,pay\n{WHEN},5 req/s\n",
            "line 2: value '5 req/s' is not a number in a unit of error_ratio",
        ),
        ("up.json", matrix({"job": "pay"}).replace("matrix", "vector"), "save the reply of /api/v1/query_range"),
    ],
)
def test_metrics_that_cannot_be_named_are_refused_with_advice(tmp_path, name, text, advice):
    with pytest.raises(InputError) as caught:
        opened(tmp_path, {"metrics.csv": None, name: text})
    assert name in str(caught.value) and advice in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content", "source", "cause", "dropped"),
    [
        ("app.log", "started\n", "logs", "logs are read as OTLP/JSON", True),
        ("Explore-logs.csv", f"Time,Line\n{WHEN},started\n", "logs", "logs are read as OTLP/JSON", True),
        ("traces.json", "", "traces", "it is empty", False),
        ("up.csv", "Time,pay\n", "metrics", "it holds no values", False),
        ("up.csv", f"Time,pay,remark\n{WHEN},1,seen\n", "metrics", "'remark' holds no numbers", False),
        ("export.json", '{"at": "12:00:00"}\n' * 10, "recording", "no known format", False),
        ("spans.pb", b"\x0a\xff\x00", "traces", "traces are read as", True),
        ("traces.1", b"\0\0\0\x09\x28\xb5\x2f\xfd", "traces", "unpack it first", True),
        ("traces.json.gz", b"\x1f\x8b" + bytes(30), "traces", "damaged", True),
        ("traces.json", SPAN + "oops\n" + SPAN, "traces", "not read: line 2: expected one JSON", True),
        ("search.json", '{"traces": [{"rootServiceName": "a"}]}', "traces", "download the traces themselves", True),
        ("a.json", json.dumps({"trace": {"resourceSpans": GROUPS}, "status": "PARTIAL"}), "traces", "incomplete", True),
        ("deep.json", "[" * 50 + SPAN + "]" * 50, "traces", "nested too deeply", True),
        ("who.csv", "Time,Who,What\n12:01,Ann,3 pods restarted\n", "recording", "no known format", False),
        ("changes.csv", f"time,service,version\n{WHEN},pay,1.4\n", "changes", "changes.jsonl", False),
        ("deploys.csv", f"time,service,build\n{WHEN},pay,812\n", "recording", "no known format", False),
        ("a.json", '{"data": {"resultType": "streams", "result": []}}', "logs", "logs are read as", True),
        ("a.json", '[{"metric": {"job": "pay"}, "values": []}]', "metrics", "metrics are read as", True),
        ("changes.json", "[]", "changes", "changes.jsonl", False),
        ("metrics.csv.bak", HEADER + ROW, "metrics", "named like a backup", False),
        ("old/metrics.csv", HEADER + ROW, "metrics", "move it beside alert.json", False),
        ("up.json", matrix({"job": "a"}, {"password": "hunter2"}), "metrics", "left out 1 of 2 series", True),
        ("up.json", matrix({"job": "a"}, warnings=["a store is down"]), "metrics", "a store is down", True),
        ("Queue depth.csv", f"Time,pay\n{WHEN},5\n", "metrics", "'Queue depth' is no known signal", False),
        ("Failed request rate.csv", f"Time,pay\n{WHEN},5\n", "metrics", "was taken to mean request_rate", False),
    ],
)
def test_what_is_not_read_or_is_assumed_is_a_gap(tmp_path, name, content, source, cause, dropped):
    (tmp_path / "old").mkdir()
    (gap,) = opened(tmp_path, {name: content}).gaps
    assert (gap.source, gap.dropped) == (source, dropped)
    assert gap.reason.startswith(f"{name}: ") and cause in gap.reason
    assert str(tmp_path) not in gap.reason and "hunter2" not in gap.reason


def test_files_that_disagree_are_a_gap(tmp_path):
    recording = opened(tmp_path, {"more.csv": HEADER + ROW.replace("0.5", "2")})
    assert samples(recording) == [("pay", "", "cpu_cores", 0.5)]
    assert "two files differ on cpu_cores of pay" in reasons(recording)


def test_other_files_are_no_gap(tmp_path):
    report = json.dumps({"verdict": "inconclusive", "times": ["12:00:00"] * 20})
    files = {"README.md": "# Logs", "notes.txt": "Paged at 12:00", "report.json": report, "._traces.json": "x"}
    assert opened(tmp_path, files | {"labels.csv": "recording,service\n", "traces.png": b"\x89PNG"}).gaps == ()


def test_a_saved_recording_reads_only_its_own_files(tmp_path):
    unpack(alerts_only(opened(tmp_path).alerts, Policy()).pack(), tmp_path / "saved")
    (tmp_path / "saved" / "traces.json").write_text(SPAN)
    recording = Recording.open(tmp_path / "saved", Masker())
    assert recording.telemetry.traces.is_empty()
    assert reasons(recording) == "traces.json: not read, since a saved recording replays only its own files"


def test_an_unread_file_forbids_an_all_clear(tmp_path):
    folder = Shop([], signals=("metrics",)).write(tmp_path, alert_body())
    assert investigate(folder).verdict == "no_anomaly"
    (folder / "traces.pb").write_bytes(b"\x0a\x01")
    report = investigate(folder)
    assert report.verdict == "inconclusive"
    assert [gap.reason[:19] for gap in report.gaps if gap.source == "traces"] == ["traces.pb: not read"]


def test_a_cause_is_found_in_a_panels_download(tmp_path):
    folder = Shop([during("billing", error="Expired")], signals=("metrics",)).write(tmp_path, alert_body())
    ratios = Recording.open(folder, Masker()).telemetry.metrics.filter(signal="error_ratio")
    panel = ratios.pivot("service", index="time", values="value", aggregate_function="mean").sort("time")
    lines = [",".join([str(time), *(f"{value:.2%}" for value in values)]) for time, *values in panel.rows()]
    next(folder.glob("metrics.csv*")).unlink()
    (folder / "Error rate-data-2026-03-01 12_30_00.csv").write_text("\r\n".join([",".join(panel.columns), *lines]))
    assert investigate(folder).causes[0].service == "billing"


def test_a_legend_that_names_a_signal_is_masked(tmp_path):
    text = f"Time,service,up,logins of ann@example.com\n{WHEN},pay,1,5\n"
    recording = opened(tmp_path, {"metrics.csv": None, "panel.csv": text})
    signals = recording.telemetry.metrics["signal"].to_list()
    assert [signal[:9] for signal in signals] == ["up", "logins of"]
    assert "ann@" not in f"{signals} {recording.gaps}"


def test_many_unread_files_are_counted(tmp_path):
    gaps = opened(tmp_path, {f"pod-{number}.log": "started\n" for number in range(40)}).gaps
    assert (len(gaps), gaps[-1].reason[:7], gaps[-1].dropped) == (11, "30 more", True)


def test_a_long_warning_is_not_cut_inside_a_secret(tmp_path):
    warning = f"{'no reply ' * 19}from http://ann:correct0horse0battery@store:9090"
    (gap,) = opened(tmp_path, {"up.json": matrix({"job": "a"}, warnings=[warning])}).gaps
    assert gap.reason.endswith("no reply from ...")


def test_a_long_cell_that_is_no_time_is_not_cut_inside_a_secret(tmp_path):
    cell = "fetched at noon from http://ann:correct0horse0battery0staple0@store"
    (gap,) = opened(tmp_path, {"up.csv": f"Time,pay\n{WHEN},1\n{cell},1\n"}).gaps
    assert "time 'fetched at noon from ...'" in gap.reason and "horse" not in gap.reason
