"""The parts of OTLP/JSON that we read and write. Every source of spans or logs is converted to these."""

from typing import Any

import msgspec


class Message(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class AnyValue(Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    array_value: "ArrayValue | None" = None
    kvlist_value: "KeyValueList | None" = None

    def plain(self) -> Any:
        if self.string_value is not None:
            return self.string_value
        for scalar in (self.int_value, self.double_value, self.bool_value, self.bytes_value):
            if scalar is not None:
                return scalar
        if self.array_value is not None:
            return [item.plain() for item in self.array_value.values]
        return None if self.kvlist_value is None else to_dict(self.kvlist_value.values)

    @classmethod
    def of(cls, value: Any) -> "AnyValue":
        match value:
            case str():
                return cls(string_value=value)
            case bool():
                return cls(bool_value=value)
            case int():
                return cls(int_value=value)
            case float():
                return cls(double_value=value)
            case list():
                return cls(array_value=ArrayValue([cls.of(item) for item in value]))
            case dict():
                return cls(kvlist_value=KeyValueList(from_dict(value)))
        return cls()


class KeyValue(Message):
    key: str = ""
    value: AnyValue | None = None


class ArrayValue(Message):
    values: list[AnyValue] = []


class KeyValueList(Message):
    values: list[KeyValue] = []


class Resource(Message):
    attributes: list[KeyValue] | None = None


class SpanEvent(Message):
    time_unix_nano: int = 0
    name: str = ""
    attributes: list[KeyValue] | None = None


class SpanStatus(Message):
    code: int | str = 0
    message: str = ""


class Span(Message):
    trace_id: str
    span_id: str
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    parent_span_id: str | None = None
    name: str = ""
    kind: int | str | None = None
    status: SpanStatus | None = None
    attributes: list[KeyValue] | None = None
    events: list[SpanEvent] | None = None


class ScopeSpans(Message):
    spans: list[Span] = []


class ResourceSpans(Message):
    resource: Resource | None = None
    scope_spans: list[ScopeSpans] = []
    # The name of `scopeSpans` before OTLP 0.15, which old versions of Jaeger still send.
    instrumentation_library_spans: list[ScopeSpans] = []


class TracesData(Message):
    resource_spans: list[ResourceSpans] | None = None


class LogRecord(Message):
    time_unix_nano: int = 0
    observed_time_unix_nano: int = 0
    severity_number: int | str | None = None
    severity_text: str | None = None
    body: AnyValue | None = None
    trace_id: str | None = None
    span_id: str | None = None
    attributes: list[KeyValue] | None = None


class ScopeLogs(Message):
    log_records: list[LogRecord] = []


class ResourceLogs(Message):
    resource: Resource | None = None
    scope_logs: list[ScopeLogs] = []
    instrumentation_library_logs: list[ScopeLogs] = []


class LogsData(Message):
    resource_logs: list[ResourceLogs] | None = None


def to_dict(attributes: list[KeyValue] | None) -> dict[str, Any]:
    return {item.key: item.value and item.value.plain() for item in attributes or ()}


def from_dict(attributes: dict[str, Any]) -> list[KeyValue]:
    # Most values are text, and a reply has a hundred thousand.
    return [
        KeyValue(key, AnyValue(value) if type(value) is str else AnyValue.of(value))
        for key, value in attributes.items()
    ]
