"""Spans as Jaeger stores them. They are those of its legacy query API, but for how tags are held."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from connectors.core.errors import SourceError
from connectors.core.parsing.span_tags import ERROR_EVENTS
from connectors.core.parsing.tracing import PLACE_KEYS
from connectors.core.telemetry import otlp
from connectors.jaeger import legacy
from connectors.search.clauses import Fields, all_of, any_of
from connectors.search.documents import Json
from connectors.search.span_layouts import SpanLayout

_AS_THEY_ARE = ("traceID", "spanID", "operationName", "startTime", "duration")
_FAILED = {"error": "true", "otel.status_code": "ERROR"}
# A span that came in through Zipkin's format has its resource among its own tags.
_RESOURCE_OWNERS = ("process.", "")


@dataclass(frozen=True, kw_only=True)
class JaegerLayout(SpanLayout):
    """A tag is in the nested list `tags`, or is a field under `tag` with `@` for its dots."""

    @property
    def searched(self) -> tuple[str, ...]:
        places = (_tag_field(owner, key) for owner in _RESOURCE_OWNERS for key in PLACE_KEYS)
        failed = (_tag_field("", key) for key in _FAILED)
        return *self.marks, self.service, "duration", "tags.key", "process.tags.key", *places, *failed

    @property
    def read(self) -> tuple[str, ...]:
        return *_AS_THEY_ARE, *self.marks, "parentSpanID", "references", "tags", "tag", "logs", "process"

    @property
    def origin(self) -> tuple[str, ...]:
        return *_AS_THEY_ARE, *self.marks, "tags", "tag", "process"

    def with_resource(self, fields: Fields, keys: Sequence[str], value: str | None) -> Json:
        return any_of(*(_tagged(fields, owner, keys, value) for owner in _RESOURCE_OWNERS))

    def failing(self, fields: Fields) -> Json:
        return any_of(*(_tagged(fields, "", [key], value) for key, value in _FAILED.items()))

    def with_error_events(self, fields: Fields) -> Json:
        named = all_of({"terms": {"logs.fields.key": ["event"]}}, {"terms": {"logs.fields.value": list(ERROR_EVENTS)}})
        return {"nested": {"path": "logs.fields", "query": named, "ignore_unmapped": True}}

    def slower_than(self, fields: Fields, seconds: float) -> Json:
        return fields.at_least(["duration"], round(seconds * 1e6))

    def to_otlp(self, documents: Sequence[Json]) -> Iterable[otlp.ResourceSpans]:
        try:
            return legacy.parse(200, msgspec.json.encode({"data": [_as_served(document) for document in documents]}))[0]
        except (msgspec.ValidationError, KeyError, TypeError, AttributeError):
            raise SourceError("holds spans that are not as Jaeger stores them") from None


def _tag_field(owner: str, key: str) -> str:
    return f"{owner}tag.{key.replace('.', '@')}"


def _tagged(fields: Fields, owner: str, keys: Sequence[str], value: str | None) -> Json:
    names, path = [_tag_field(owner, key) for key in keys], f"{owner}tags"
    as_field = fields.present(names) if value is None else fields.one_of(names, [value])
    if not fields.has(f"{path}.key"):
        return as_field
    in_list = all_of(
        {"terms": {f"{path}.key": list(keys)}}, *([{"terms": {f"{path}.value": [value]}}] if value else [])
    )
    return any_of(as_field, {"nested": {"path": path, "query": in_list, "ignore_unmapped": True}})


def _as_served(document: Json) -> Json:
    references = list(document.get("references") or ())
    if (parent := document.get("parentSpanID") or "").strip("0"):
        references.insert(0, {"refType": "CHILD_OF", "traceID": document["traceID"], "spanID": parent})
    logs = [log | {"fields": list(map(_typed, log.get("fields") or ()))} for log in document.get("logs") or ()]
    span = {name: document[name] for name in _AS_THEY_ARE if name in document}
    span |= {"processID": "p", "references": references, "tags": _tags(document), "logs": logs}
    process = {"serviceName": document["process"]["serviceName"], "tags": _tags(document["process"])}
    return {"spans": [span], "processes": {"p": process}}


def _tags(owner: Json) -> list[Json]:
    as_fields = [{"key": key.replace("@", "."), "value": value} for key, value in (owner.get("tag") or {}).items()]
    return [*map(_typed, owner.get("tags") or ()), *as_fields]


def _typed(tag: Json) -> Json:
    """The list holds every value as text, beside the name of its type."""
    if tag.get("type") in ("int64", "float64", "bool") and isinstance(tag.get("value"), str):
        with suppress(msgspec.DecodeError):
            return tag | {"value": msgspec.json.decode(tag["value"])}
    return tag


JAEGER = JaegerLayout(
    name="Jaeger",
    indices="*jaeger-span-*",
    marks=("traceID", "startTimeMillis"),
    time="startTimeMillis",
    trace_id="traceID",
    service="process.serviceName",
)
