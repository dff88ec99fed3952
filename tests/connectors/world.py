"""One small set of telemetry, in the form that each source takes it in, so that all can be asked the same."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from connectors.core.telemetry.queries import Window

START = datetime(2026, 3, 1, 12, 0, tzinfo=UTC)
EPOCH = round(START.timestamp())
ODD_NAMES = ['say "hi"', "back\\slash", "支付-сервис", "a.b|c(d)+", "a&b=c #1%", "team/api"]
RATES = {"pay": 2.0, "pay-gateway": 5.0, **dict.fromkeys(ODD_NAMES, 1.0)}


def at(second):
    return START + timedelta(seconds=second)


def window(start, end):
    return Window(start=at(start), end=at(end))


def nanoseconds(second):
    return (EPOCH + second) * 10**9


def trace_id(number):
    return f"{0xABC << 116 | number:032x}"


@dataclass(frozen=True)
class Span:
    trace: int
    id: int
    parent: int | None
    service: str
    second: int
    micros: int
    failed: bool = False


# A trace a minute from web to pay. The third fails and the fifth is slow.
SPANS = [
    span
    for n in range(1, 7)
    for span in (
        Span(n, 2**63 + n, None, "web", 60 * n, 3_000_000),
        Span(n, n, 2**63 + n, "pay", 60 * n + 1, 1_500_000 if n == 5 else 20_000, failed=n == 3),
    )
] + [Span(100 + n, 100 + n, None, name, 200, 1000) for n, name in enumerate(["pay-gateway", *ODD_NAMES])]


@dataclass(frozen=True)
class Line:
    service: str
    second: int
    level: str
    body: str
    trace: int


LINES = [Line("pay", 60 * n + 1, "ERROR" if n == 3 else "info", f"charge {n} €", n) for n in range(1, 7)] + [
    Line(name, 400 + n, "WARN", "other", 100 + n) for n, name in enumerate(["pay-gateway", *ODD_NAMES])
]


def attributes(values):
    return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]


def otlp_span(span):
    start = nanoseconds(span.second)
    body = {
        "traceId": trace_id(span.trace),
        "spanId": f"{span.id:016x}",
        "name": "charge",
        "kind": 2,
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + span.micros * 1000),
        "attributes": attributes({"http.route": "/charge"}),
        "status": {"code": 2} if span.failed else {},
    } | ({"parentSpanId": f"{span.parent:016x}"} if span.parent else {})
    return {"resource": {"attributes": attributes({"service.name": span.service})}, "scopeSpans": [{"spans": [body]}]}


def zipkin_span(span):
    return {
        "traceId": trace_id(span.trace),
        "id": f"{span.id:016x}",
        "name": "charge",
        "kind": "SERVER",
        "timestamp": nanoseconds(span.second) // 1000,
        "duration": span.micros,
        "localEndpoint": {"serviceName": span.service},
        "tags": {"http.route": "/charge"} | ({"error": "true"} if span.failed else {}),
    } | ({"parentId": f"{span.parent:016x}"} if span.parent else {})


def otlp_line(line):
    record = {
        "timeUnixNano": str(nanoseconds(line.second)),
        "severityText": line.level,
        "body": {"stringValue": line.body},
        "traceId": trace_id(line.trace),
        "spanId": f"{line.trace:016x}",
        "attributes": attributes({"exception.type": "KeyError"} if line.level == "ERROR" else {}),
    }
    resource = attributes({"service.name": line.service, "k8s.namespace.name": "shop", "k8s.pod.name": "pod-1"})
    return {"resource": {"attributes": resource}, "scopeLogs": [{"logRecords": [record]}]}


def ecs_document(line):
    return {
        "@timestamp": at(line.second).isoformat(),
        "message": line.body,
        "log.level": line.level,
        "service": {"name": line.service},
        "trace.id": trace_id(line.trace),
        "span": {"id": f"{line.trace:016x}"},
        "kubernetes": {"namespace": "shop", "pod.name": "pod-1"},
    } | ({"error": {"type": "KeyError"}} if line.level == "ERROR" else {})


def otel_document(line):
    resource = {"service.name": line.service, "k8s.namespace.name": "shop", "k8s.pod.name": "pod-1"}
    # The text of a severity is optional.
    severity = {"severity_number": 17} if line.level == "ERROR" else {"severity_text": line.level}
    return severity | {
        "@timestamp": nanoseconds(line.second) // 10**6,
        "body": {"text": line.body},
        "resource": {"attributes": resource},
        "trace_id": trace_id(line.trace),
        "span_id": f"{line.trace:016x}",
        "attributes": {"exception.type": "KeyError"} if line.level == "ERROR" else {},
    }


def write_recording(folder):
    rows = [
        f'{EPOCH + second},"{name.replace(chr(34), chr(34) * 2)}",one,request_rate,{rate}'
        for name, rate in RATES.items()
        for second in range(0, 601, 15)
    ]
    (folder / "metrics.csv").write_text("\n".join(["time,service,instance,signal,value", *rows]), encoding="utf-8")
    (folder / "traces.jsonl").write_text(json.dumps({"resourceSpans": [otlp_span(span) for span in SPANS]}))
    (folder / "logs.jsonl").write_text(json.dumps({"resourceLogs": [otlp_line(line) for line in LINES]}))


def openmetrics(series, seconds=range(0, 601, 15)):
    """History for Prometheus, from (metric, labels, value at a second). A value of None is no sample."""
    lines = []
    for metric, labels, value in series:
        text = ",".join(f"{key}={json.dumps(label, ensure_ascii=False)}" for key, label in labels.items())
        lines += [f"{metric}{{{text}}} {value(s)} {EPOCH + s}" for s in seconds if value(s) is not None]
    return "\n".join(lines)


def requests_served(job, rate, status="200", **labels):
    labels = {"job": job, "instance": "one", "http_response_status_code": status, **labels}
    return "http_server_request_duration_seconds_count", labels, lambda second: 10_000 + rate * second
