"""Spans and log lines as OTLP/JSON, under OpenTelemetry's semantic conventions, old and new."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import msgspec

from tests.simulator.system import System
from tests.simulator.telemetry import Line, Origin, Span, SpanKind
from tests.simulator.words import Failure

Attributes = dict[str, str | int]

_SEVERITIES = {"INFO": 9, "WARN": 13, "ERROR": 17, "FATAL": 21}
_GRPC_CODES = {None: 0, Failure.ERROR: 13, Failure.TIMEOUT: 4, Failure.REFUSED: 14, Failure.RESET: 14}
_PORTS = {"postgresql": 5432, "mysql": 3306, "redis": 6379}
_OLD_NAMES = {
    "http.request.method": "http.method",
    "http.response.status_code": "http.status_code",
    "url.full": "http.url",
    "url.path": "http.target",
    "server.address": "net.peer.name",
    "server.port": "net.peer.port",
    "db.system.name": "db.system",
    "db.query.text": "db.statement",
    "db.operation.name": "db.operation",
    "db.collection.name": "db.sql.table",
    "messaging.operation.type": "messaging.operation",
}
_BATCH_SECONDS = 30


def trace_lines(system: System, spans: Iterable[Span], epoch: int) -> Iterator[bytes]:
    @cache
    def described(old: bool, *what: Any) -> tuple[str, msgspec.Raw]:
        name, attributes = _describe(system, *what)
        if old:
            attributes = {_OLD_NAMES.get(key, key): value for key, value in attributes.items() if key != "error.type"}
        return name, msgspec.Raw(msgspec.json.encode(_key_values(attributes)))

    def encode(span: Span) -> dict[str, Any]:
        service, thrown = span.origin.service, span.thrown
        error_type = thrown.type if thrown else None
        name, attributes = described(
            service.old_conventions, span.kind, span.target, span.operation, span.failure, error_type
        )
        end = _nanoseconds(epoch, span.origin, span.end)
        record = {
            "traceId": f"{span.context.trace_id:032x}",
            "spanId": f"{span.context.span_id:016x}",
            "parentSpanId": f"{span.parent.span_id:016x}" if span.parent else "",
            "name": name,
            "kind": span.kind,
            "startTimeUnixNano": _nanoseconds(epoch, span.origin, span.start),
            "endTimeUnixNano": end,
            "attributes": attributes,
            "status": {"code": 2} if thrown else {},
        }
        # To an HTTP client, a reply of 500 is no exception.
        if thrown and not (span.kind is SpanKind.CLIENT and span.failure is Failure.ERROR):
            details = _key_values({"exception.type": thrown.type, "exception.message": thrown.message})
            record["events"] = [{"timeUnixNano": end, "name": "exception", "attributes": details}]
        return record

    return _requests(((span.end, span) for span in spans), encode, "resourceSpans", "scopeSpans", "spans")


def log_lines(lines: Iterable[Line], epoch: int, with_trace_ids: bool) -> Iterator[bytes]:
    def encode(line: Line) -> dict[str, Any]:
        record = {
            "timeUnixNano": _nanoseconds(epoch, line.origin, line.time),
            "severityNumber": _SEVERITIES[line.level],
            "severityText": line.level,
            "body": {"stringValue": line.text},
        }
        if line.context and with_trace_ids:
            record |= {"traceId": f"{line.context.trace_id:032x}", "spanId": f"{line.context.span_id:016x}"}
        return record

    return _requests(((line.time, line) for line in lines), encode, "resourceLogs", "scopeLogs", "logRecords")


def _describe(
    system: System, kind: SpanKind, target: str, operation: str, failure: Failure | None, error_type: str | None
) -> tuple[str, Attributes]:
    attributes: Attributes = {"error.type": error_type} if error_type else {}
    if queue := system.queues.get(target):
        verb = "send" if kind is SpanKind.PRODUCER else "process"
        attributes |= {"messaging.system": "rabbitmq", "messaging.destination.name": target}
        return f"{verb} {target}", attributes | {"messaging.operation.type": verb, "server.address": queue.broker}
    if store := system.stores.get(target):
        attributes |= {"db.system.name": store.engine, "server.address": target, "server.port": _PORTS[store.engine]}
        if store.engine == "redis":
            return "GET", attributes | {"db.operation.name": "GET", "db.query.text": f"GET {operation}:?"}
        attributes |= {"db.operation.name": "SELECT", "db.collection.name": operation}
        return f"SELECT {operation}", attributes | {"db.query.text": f"SELECT * FROM {operation} WHERE id = ?"}
    service = system.services.get(target)
    if kind is SpanKind.CLIENT:
        attributes |= {"server.address": target, "server.port": 8080 if service else 443}
    if service and service.grpc:
        interface, method = f"{target}.v1.{target.title()}", f"Get{operation.title()}"
        attributes |= {"rpc.system": "grpc", "rpc.service": interface, "rpc.method": method}
        return f"{interface}/{method}", attributes | {"rpc.grpc.status_code": _GRPC_CODES[failure]}
    attributes["http.request.method"] = "GET"
    if failure is None:
        attributes["http.response.status_code"] = 200
    elif failure is Failure.ERROR:
        status = 500 if service else 503
        attributes |= {"http.response.status_code": status, "error.type": str(status)}
    if kind is SpanKind.SERVER:
        return f"GET /{operation}", attributes | {"http.route": f"/{operation}", "url.path": f"/{operation}"}
    url = f"http://{target}:8080/{operation}" if service else f"https://{target}{operation}"
    return "GET", attributes | {"url.full": url}


def _requests(
    records: Iterable[tuple[float, Any]], encode: Callable[[Any], object], resources: str, scopes: str, items: str
) -> Iterator[bytes]:
    batches: dict[tuple[float, Origin], list[object]] = defaultdict(list)
    for time, record in records:
        batches[time // _BATCH_SECONDS, record.origin].append(encode(record))
    for (_, origin), batch in batches.items():
        resource: Attributes = {
            "service.name": origin.service.name,
            "service.instance.id": origin.instance,
            "service.version": origin.version,
            "telemetry.sdk.language": origin.service.runtime,
        }
        request = {resources: [{"resource": {"attributes": _key_values(resource)}, scopes: [{items: batch}]}]}
        yield msgspec.json.encode(request) + b"\n"


def _key_values(attributes: Attributes) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in attributes.items()
    ]


def _nanoseconds(epoch: int, origin: Origin, time: float) -> str:
    return str(epoch * 10**9 + int((time + origin.service.clock_skew) * 1e9))
