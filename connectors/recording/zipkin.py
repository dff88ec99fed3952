"""Spans in Zipkin's JSON, version 2."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from connectors.core.parsing.span_tags import take_status
from connectors.core.parsing.tracing import RESOURCE_TAGS
from connectors.core.telemetry import otlp


class _Endpoint(otlp.Message):
    service_name: str | None = None
    ipv4: str | None = None
    ipv6: str | None = None
    port: int | None = None


class _Annotation(otlp.Message):
    timestamp: int | float = 0
    value: str = ""


class ZipkinSpan(otlp.Message):
    trace_id: str
    id: str
    parent_id: str | None = None
    name: str | None = None
    kind: str | None = None
    timestamp: int | float | None = None  # In microseconds, as the duration is.
    duration: int | float | None = None
    local_endpoint: _Endpoint | None = None
    remote_endpoint: _Endpoint | None = None
    annotations: list[_Annotation] | None = None
    tags: dict[str, Any] | None = None

    @property
    def service(self) -> str:
        return (self.local_endpoint and self.local_endpoint.service_name) or ""


def as_otlp(spans: Sequence[ZipkinSpan]) -> Iterator[otlp.ResourceSpans]:
    """Pass whole traces. In Zipkin a server's span may share its client's id, and here it becomes its child."""
    calls = {(span.trace_id, span.id) for span in spans if span.kind == "CLIENT"}
    own_ids = {
        (span.trace_id, span.id, span.service): hashlib.sha256(f"{span.id}{span.service}".encode()).hexdigest()[:16]
        for span in spans
        if span.kind == "SERVER" and (span.trace_id, span.id) in calls
    }
    for span in spans:
        if span.kind == "SERVER" and (own_id := own_ids.get((span.trace_id, span.id, span.service))):
            yield _group(span, own_id, span.id)
        else:
            yield _group(
                span, span.id, own_ids.get((span.trace_id, span.parent_id or "", span.service), span.parent_id)
            )


def _group(span: ZipkinSpan, span_id: str, parent_id: str | None) -> otlp.ResourceSpans:
    tags = dict(span.tags or {})
    address = span.local_endpoint and (span.local_endpoint.ipv4 or span.local_endpoint.ipv6)
    resource = {"service.instance.id": address} if address else {}
    resource |= {key: tags.pop(key) for key in RESOURCE_TAGS if key in tags} | {"service.name": span.service}
    status = take_status(tags, from_zipkin=True)
    start = round(span.timestamp or 0)
    converted = otlp.Span(
        trace_id=span.trace_id,
        span_id=span_id,
        parent_span_id=parent_id,
        start_time_unix_nano=start * 1000,
        end_time_unix_nano=0 if span.duration is None else (start + round(span.duration)) * 1000,
        name=span.name or "",
        kind=span.kind or "INTERNAL",
        status=status,
        attributes=otlp.from_dict(_callee(span) | tags),
        # An annotation is taken apart only after masking, by the detectors.
        events=[otlp.SpanEvent(round(note.timestamp) * 1000, note.value) for note in span.annotations or ()],
    )
    return otlp.ResourceSpans(otlp.Resource(otlp.from_dict(resource)), [otlp.ScopeSpans([converted])])


def _callee(span: ZipkinSpan) -> dict[str, Any]:
    if span.kind != "CLIENT" or not (peer := span.remote_endpoint):
        return {}
    known = {
        "peer.service": peer.service_name,
        "network.peer.address": peer.ipv4 or peer.ipv6,
        "server.port": peer.port,
    }
    return {key: value for key, value in known.items() if value}
