"""The query API that Jaeger's own pages used up to version 2.20."""

import json
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from connectors.core.errors import SourceError
from connectors.core.parsing.span_tags import take_status
from connectors.core.parsing.tracing import RESOURCE_TAGS
from connectors.core.telemetry import otlp
from connectors.core.telemetry.queries import TraceQuery
from connectors.core.telemetry.tables import to_nanoseconds

PATH = "/api/traces"
SERVICES_PATH = "/api/services"


class _Tag(otlp.Message):
    key: str
    value: Any = None


class _Reference(otlp.Message):
    ref_type: str
    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")


class _Log(otlp.Message):
    timestamp: int | float
    fields: list[_Tag] | None = None


class _LegacySpan(otlp.Message):
    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")
    process_id: str = msgspec.field(name="processID")
    operation_name: str = ""
    start_time: int | float = 0  # Grafana's download has fractions of a microsecond.
    duration: int | float = 0
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None


class _LegacyProcess(otlp.Message):
    service_name: str
    tags: list[_Tag] | None = None


class _LegacyTrace(otlp.Message):
    spans: list[_LegacySpan]
    processes: dict[str, _LegacyProcess]


class _LegacyError(otlp.Message):
    msg: str = ""


class _LegacyReply(otlp.Message):
    data: list[_LegacyTrace] | None
    errors: list[_LegacyError] | None = None


class ServiceList(otlp.Message):
    names: list[str] | None = msgspec.field(name="data")


def parameters(query: TraceQuery, tags: Mapping[str, str]) -> dict[str, str]:
    params = {
        "service": query.service.name,
        "start": str(to_nanoseconds(query.window.start) // 1000),
        "end": str(to_nanoseconds(query.window.end) // 1000),
        "limit": str(query.limit),
    }
    if tags:
        params["tags"] = json.dumps(tags, separators=(",", ":"))
    if query.slower_than_seconds:
        params["minDuration"] = f"{round(query.slower_than_seconds * 1e6)}us"
    return params


def parse(status: int, body: bytes) -> tuple[list[otlp.ResourceSpans], str | None]:
    """The spans, and what the server said went wrong with the rest."""
    if status != 200:
        raise SourceError.from_status(status, body.decode(errors="replace"))
    reply = msgspec.json.decode(body, type=_LegacyReply)
    problem = "; ".join(error.msg or "reported an error" for error in reply.errors or ()) or None
    if problem and not reply.data:
        raise SourceError(problem)
    return [group for trace in reply.data or () for group in _resources(trace)], problem


def _resources(trace: _LegacyTrace) -> Iterator[otlp.ResourceSpans]:
    converted = []
    for span in trace.spans:
        tags = _values(span.tags)
        strays = {key: tags.pop(key) for key in [key for key in tags if key in RESOURCE_TAGS]}
        converted.append(((span.process_id, strays), _span(span, tags)))
    for (process_id, strays), group in groupby(converted, itemgetter(0)):
        process = trace.processes.get(process_id) or _LegacyProcess("")
        resource = {**strays, **_values(process.tags), "service.name": process.service_name}
        spans = [span for _, span in group]
        yield otlp.ResourceSpans(otlp.Resource(otlp.from_dict(resource)), [otlp.ScopeSpans(spans)])


def _span(span: _LegacySpan, tags: dict[str, Any]) -> otlp.Span:
    kind, came_as = str(tags.pop("span.kind", "")), tags.pop("internal.span.format", "")
    status = take_status(tags, from_zipkin=came_as == "zipkin")
    parents = [link for link in span.references or () if link.trace_id == span.trace_id]
    parent = min(parents, key=lambda link: link.ref_type != "CHILD_OF", default=None)
    return otlp.Span(
        trace_id=span.trace_id,
        span_id=span.span_id,
        parent_span_id=parent.span_id if parent else None,
        start_time_unix_nano=round(span.start_time) * 1000,
        end_time_unix_nano=round(span.start_time + span.duration) * 1000,
        name=span.operation_name,
        kind=f"SPAN_KIND_{kind.upper()}",
        status=status,
        attributes=otlp.from_dict(tags),
        events=[_event(log) for log in span.logs or ()],
    )


def _event(log: _Log) -> otlp.SpanEvent:
    fields = _values(log.fields)
    return otlp.SpanEvent(round(log.timestamp) * 1000, str(fields.pop("event", "")), otlp.from_dict(fields))


def _values(tags: list[_Tag] | None) -> dict[str, Any]:
    return {tag.key: tag.value for tag in tags or ()}
