"""How each writer of spans lays them out in an index."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from connectors.core.parsing.span_tags import ERROR_EVENTS
from connectors.core.parsing.tracing import CLUSTER_KEYS, NAMESPACE_KEYS, PLACE_KEYS
from connectors.core.telemetry import otlp
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import Window
from connectors.search.clauses import EVERYTHING, Fields, all_of, any_of, by_place, none_of
from connectors.search.documents import Json, below, flatten, nanoseconds, text_of

_ERROR_CODES = ("2", "Error", "ERROR", "STATUS_CODE_ERROR")
_STATUSES = dict.fromkeys(_ERROR_CODES, 2) | dict.fromkeys(("1", "Ok", "OK", "STATUS_CODE_OK"), 1)
_LASTS_AT_LEAST = (
    "doc.containsKey(params.end) && doc[params.end].size() > 0 && "
    "ChronoUnit.MICROS.between(doc[params.start].value, doc[params.end].value) >= params.micros"
)


@dataclass(frozen=True, kw_only=True)
class SpanLayout(ABC):
    name: str
    indices: str
    time: str
    trace_id: str
    service: str
    marks: tuple[str, ...]  # The fields by which its documents are told from those of others,
    unless: tuple[str, ...] = ()  # and those that they lack.

    def fits(self, fields: Fields) -> Json:
        return all_of(*(fields.present([name]) for name in self.marks), fields.absent(self.unless))

    def newest(self, fields: Fields, clause: Json, window: Window, size: int, source: Sequence[str]) -> Json:
        """The body of a search. The sort names no unit, since one layout's date is another's number."""
        query = all_of(fields.within(self.time, window), self.fits(fields), clause)
        order = [{self.time: {"order": "desc", "unmapped_type": "date"}}]
        return {"query": query, "sort": order, "size": size, "_source": list(source)}

    def wrote(self, document: Json) -> bool:
        return all(name in document for name in self.marks) and not any(name in document for name in self.unless)

    def of_services(self, fields: Fields, services: Sequence[Identity]) -> Json:
        def at(keys: Sequence[str], places: set[str]) -> Json:
            if "" in places:
                return EVERYTHING
            unset = none_of(self.with_resource(fields, keys, None))
            return any_of(*(self.with_resource(fields, keys, place) for place in sorted(places)), unset)

        return any_of(
            *(
                all_of(fields.one_of([self.service], names), at(CLUSTER_KEYS, clusters), at(NAMESPACE_KEYS, namespaces))
                for names, clusters, namespaces in by_place(services)
            )
        )

    @property
    @abstractmethod
    def searched(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def read(self) -> tuple[str, ...]: ...

    @property
    def origin(self) -> tuple[str, ...]:
        """The least that must be read to tell whose span a document is."""
        return self.searched

    @abstractmethod
    def with_resource(self, fields: Fields, keys: Sequence[str], value: str | None) -> Json:
        """Spans whose resource has this value, or any if it is None, under one of these keys."""

    @abstractmethod
    def failing(self, fields: Fields) -> Json: ...

    @abstractmethod
    def with_error_events(self, fields: Fields) -> Json: ...

    @abstractmethod
    def slower_than(self, fields: Fields, seconds: float) -> Json: ...

    @abstractmethod
    def to_otlp(self, documents: Sequence[Json]) -> Iterable[otlp.ResourceSpans]: ...


@dataclass(frozen=True, kw_only=True)
class OtelLayout(SpanLayout):
    """An OTLP span, field for field."""

    span_id: str
    parent_id: str
    duration: str | None  # In nanoseconds. Without it there is `endTime`.
    resource: str
    attributes: tuple[str, ...] = ("attributes",)
    dot: str = "."  # What may stand for the dots in an attribute's key.

    @property
    def searched(self) -> tuple[str, ...]:
        own = (self.time, self.trace_id, self.service, self.duration or "endTime", "status.code", "events.name")
        return *own, *self.marks, *self.unless, *self._in_resource(PLACE_KEYS)

    @property
    def read(self) -> tuple[str, ...]:
        parts = ("name", "kind", "status", "events", self.span_id, self.parent_id, self.resource)
        return *self.searched, *parts, *self.attributes

    def with_resource(self, fields: Fields, keys: Sequence[str], value: str | None) -> Json:
        names = self._in_resource(keys)
        return fields.present(names) if value is None else fields.one_of(names, [value])

    def failing(self, fields: Fields) -> Json:
        return fields.one_of(["status.code"], _ERROR_CODES, maybe_numbers=True)

    def with_error_events(self, fields: Fields) -> Json:
        return fields.inside("events", fields.one_of(["events.name"], ERROR_EVENTS))

    def slower_than(self, fields: Fields, seconds: float) -> Json:
        if self.duration:
            return fields.at_least([self.duration], round(seconds * 1e9))
        parameters = {"start": self.time, "end": "endTime", "micros": round(seconds * 1e6)}
        return {"script": {"script": {"source": _LASTS_AT_LEAST, "params": parameters}}}

    def to_otlp(self, documents: Sequence[Json]) -> Iterable[otlp.ResourceSpans]:
        for document in documents:
            fields = flatten(document)
            resource = self._keyed(fields, self.resource) | {"service.name": text_of(fields, [self.service])}
            yield otlp.ResourceSpans(otlp.Resource(otlp.from_dict(resource)), [otlp.ScopeSpans([self._span(fields)])])

    def _span(self, fields: Json) -> otlp.Span:
        def text(name: str) -> str:
            return text_of(fields, [name])

        start = nanoseconds(text(self.time))
        lasted = text(self.duration) if self.duration else ""
        return otlp.Span(
            trace_id=text(self.trace_id),
            span_id=text(self.span_id),
            parent_span_id=text(self.parent_id),
            start_time_unix_nano=start,
            end_time_unix_nano=start + int(lasted) if lasted.isdecimal() else nanoseconds(text("endTime")),
            name=text("name"),
            kind="SPAN_KIND_" + text("kind").upper().removeprefix("SPAN_KIND_"),
            status=otlp.SpanStatus(_STATUSES.get(text("status.code"), 0), text("status.message")),
            attributes=otlp.from_dict(self._keyed(fields, *self.attributes)),
            events=[self._event(flatten(event)) for event in fields.get("events", ()) if isinstance(event, dict)],
        )

    def _event(self, fields: Json) -> otlp.SpanEvent:
        time = nanoseconds(text_of(fields, ["time", "@timestamp", "observedTimestamp"]))
        attributes = self._keyed(fields, "attributes")
        name = attributes.pop("event.name", "")
        return otlp.SpanEvent(time, text_of(fields, ["name", "event_name"]) or str(name), otlp.from_dict(attributes))

    def _keyed(self, fields: Json, *parents: str) -> Json:
        return {key.replace(self.dot, "."): value for key, value in below(fields, *parents).items()}

    def _in_resource(self, keys: Sequence[str]) -> list[str]:
        return [f"{self.resource}.{key.replace('.', dot)}" for key in keys for dot in dict.fromkeys((".", self.dot))]


# The OpenTelemetry Collector's Elasticsearch exporter, which stores a span's events among the logs.
OTEL_MODE = OtelLayout(
    name="OpenTelemetry",
    indices="traces-*",
    marks=("trace_id", "span_id", "duration"),
    time="@timestamp",
    trace_id="trace_id",
    span_id="span_id",
    parent_id="parent_span_id",
    duration="duration",
    service="resource.attributes.service.name",
    resource="resource.attributes",
)
# The Collector's OpenSearch exporter.
SS4O = OtelLayout(
    name="SS4O",
    indices="ss4o_traces-*",
    marks=("traceId", "startTime", "endTime"),
    unless=("durationInNanos",),
    time="startTime",
    trace_id="traceId",
    span_id="spanId",
    parent_id="parentSpanId",
    duration=None,
    service="resource.service.name",
    resource="resource",
)
DATA_PREPPER = OtelLayout(
    name="Data Prepper",
    indices="otel-v1-apm-span*",
    marks=("traceId", "durationInNanos"),
    time="startTime",
    trace_id="traceId",
    span_id="spanId",
    parent_id="parentSpanId",
    duration="durationInNanos",
    service="serviceName",
    resource="resource.attributes",
    attributes=("span.attributes", "attributes"),
    dot="@",
)
