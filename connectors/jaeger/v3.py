"""Version 3 of Jaeger's query API, which answers in OTLP."""

import json
from collections.abc import Mapping

import msgspec

from connectors.core.errors import SourceError
from connectors.core.parsing.tracing import spell_ids_in_hex
from connectors.core.telemetry import otlp
from connectors.core.telemetry.queries import TraceQuery

PATH = "/api/v3/traces"
SERVICES_PATH = "/api/v3/services"
_RFC_3339 = "%Y-%m-%dT%H:%M:%S.%fZ"  # A window is in UTC.


class _V3Error(otlp.Message):
    message: str = ""
    http_code: int = 0


class _V3Reply(otlp.Message):
    result: otlp.TracesData | None = None
    error: _V3Error | None = None


class ServiceList(otlp.Message, forbid_unknown_fields=True):
    names: list[str] | None = msgspec.field(name="services", default=None)  # Left out when there are none.


def parameters(query: TraceQuery, tags: Mapping[str, str]) -> dict[str, str]:
    params = {
        "query.service_name": query.service.name,
        "query.start_time_min": query.window.start.strftime(_RFC_3339),
        "query.start_time_max": query.window.end.strftime(_RFC_3339),
        "query.search_depth": str(query.limit),
        "query.num_traces": str(query.limit),  # Its former name. Without it, an old server applies no limit.
    }
    if tags:
        params["query.attributes"] = json.dumps(tags, separators=(",", ":"))
    if query.slower_than_seconds:
        params["query.duration_min"] = f"{round(query.slower_than_seconds * 1e6)}us"
    return params


def parse(status: int, body: bytes) -> tuple[list[otlp.ResourceSpans], str | None]:
    """The spans, and what the server said went wrong with the rest."""
    if status == 404 and _is_jaeger_error(body):
        return [], None
    if status != 200:
        raise SourceError.from_status(status, body.decode(errors="replace"))
    # Servers that stream send one reply for each trace.
    replies = msgspec.json.Decoder(_V3Reply, strict=False).decode_lines(body)
    if not all(reply.result or reply.error for reply in replies):
        raise msgspec.ValidationError("neither a result nor an error")
    groups = [group for reply in replies if reply.result for group in reply.result.resource_spans or ()]
    problem = "; ".join(reply.error.message or "reported an error" for reply in replies if reply.error) or None
    if problem and not groups:
        raise SourceError(problem)
    # Servers old enough to use the former name for scopes also write ids in base64.
    spell_ids_in_hex(span for group in groups for scope in group.instrumentation_library_spans for span in scope.spans)
    return groups, problem


def _is_jaeger_error(body: bytes) -> bool:
    """Jaeger answers 404 when nothing matches. A 404 from a proxy or a wrong path is a failure."""
    try:
        error = msgspec.json.decode(body, type=_V3Reply).error
    except msgspec.DecodeError:
        return False
    return error is not None and error.http_code == 404
