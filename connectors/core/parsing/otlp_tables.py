"""OTLP messages to tables."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
import numpy as np
import polars as pl

from connectors.core.parsing.logs.levels import level_named
from connectors.core.parsing.logs.reading import with_text_read
from connectors.core.parsing.span_tags import HAS_TAGS, STATUS_TAG, tagged_as_failed, tagged_kind
from connectors.core.telemetry import otlp
from connectors.core.telemetry.tables import LOGS, SECOND, SPANS, SpanKind

UNKNOWN_SERVICE = "unknown_service"

# Python objects cost many times their size in a table, so only this many are alive at once.
_BATCH = 10_000
_EARLIEST = 365 * 86_400 * SECOND  # A time in 1970 is unset, or in another unit than nanoseconds.
_ORIGIN_KEYS = {
    "service": ("service.name", "k8s.deployment.name", "k8s.container.name"),
    "namespace": ("k8s.namespace.name", "service.namespace"),
    "cluster": ("k8s.cluster.name",),
    "instance": ("k8s.pod.name", "service.instance.id", "host.name"),
    "node": ("k8s.node.name",),
}
_KINDS = {spelling: kind.value for kind in SpanKind for spelling in (str(kind.value), kind.name)}

_encode = msgspec.json.Encoder().encode
Item = TypeVar("Item")


def spans_table(resources: Iterable[otlp.ResourceSpans]) -> pl.DataFrame:
    """A row for each span, even one with no start, end or trace id. `Telemetry.of` sets those aside."""
    groups = (
        (group.resource, scope.spans)
        for group in resources
        for scope in group.scope_spans or group.instrumentation_library_spans
    )
    return pl.concat([SPANS.to_frame(), *(_spans(origins, spans) for origins, spans in _batches(groups))])


def logs_table(resources: Iterable[otlp.ResourceLogs]) -> pl.DataFrame:
    """Pass all the lines of an answer at once: those of one stack trace become one row."""
    given = logs_as_given(resources)
    return given if given.is_empty() else with_text_read(given)


def logs_as_given(resources: Iterable[otlp.ResourceLogs]) -> pl.DataFrame:
    """A row for each record, with nothing taken from its text."""
    groups = (
        (group.resource, scope.log_records)
        for group in resources
        for scope in group.scope_logs or group.instrumentation_library_logs
    )
    batches = (_logs(origins, records) for origins, records in _batches(groups))
    return pl.concat([LOGS.to_frame(), *batches])


def _batches(
    groups: Iterable[tuple[otlp.Resource | None, list[Item]]],
) -> Iterator[tuple[pl.DataFrame, list[Item]]]:
    """Batches of items, each with a table of where its items came from."""
    known: dict[bytes, int] = {}
    origins: list[list[str]] = []
    positions: list[int] = []
    sizes: list[int] = []
    items: list[Item] = []

    def table() -> pl.DataFrame:
        schema = dict.fromkeys((*_ORIGIN_KEYS, "resource"), pl.Categorical())
        return pl.DataFrame(origins, schema=schema, orient="row")[np.repeat(positions, sizes)]

    for resource, members in groups:
        key = _encode(resource)
        if key not in known:
            known[key] = len(origins)
            attributes = otlp.to_dict(resource.attributes if resource else None)
            origins.append([*_origin(attributes), _encode(attributes).decode()])
        positions.append(known[key])
        sizes.append(len(members))
        items += members
        if len(items) >= _BATCH:
            yield table(), items
            known, origins, positions, sizes, items = {}, [], [], [], []
    if items:
        yield table(), items


def _origin(attributes: dict[str, Any]) -> list[str]:
    service, *rest = (
        next((str(attributes[key]) for key in keys if attributes.get(key)), "") for keys in _ORIGIN_KEYS.values()
    )
    return [service or UNKNOWN_SERVICE, *rest]


def _spans(origins: pl.DataFrame, spans: list[otlp.Span]) -> pl.DataFrame:
    start = _times([span.start_time_unix_nano for span in spans])
    end = _times([span.end_time_unix_nano for span in spans])
    table = origins.with_columns(
        time=start,
        trace_id=_trace_ids([span.trace_id for span in spans]),
        span_id=_span_ids([span.span_id for span in spans]).fill_null(0),
        parent_id=_span_ids([span.parent_span_id for span in spans]),
        name=pl.Series([span.name for span in spans], dtype=pl.Categorical),
        kind=pl.Series([_kind(span.kind) for span in spans], dtype=pl.Int8),
        duration=(end - start).clip(0),
        failed=pl.Series([span.status is not None and _is_error(span.status.code) for span in spans]),
        status_message=_texts([(span.status.message or None) if span.status else None for span in spans]),
        attributes=_json([_attributes(span) if span.attributes or span.events else None for span in spans]),
        events=_json([_events(span.events) if span.events else None for span in spans]),
    )
    return _with_tags_read(table.select(SPANS.names()), spans)


def _attributes(span: otlp.Span) -> bytes | None:
    attributes = otlp.to_dict(span.attributes)
    # The table does not tell OK from unset, and only that shows that an error among the events was handled.
    if span.events and _is_ok(span):
        attributes[STATUS_TAG] = "OK"
    return _encode(attributes) if attributes else None


def _with_tags_read(table: pl.DataFrame, spans: list[otlp.Span]) -> pl.DataFrame:
    if not (rows := table["attributes"].str.contains(HAS_TAGS).arg_true().to_list()):
        return table
    failed, kinds = table["failed"].to_list(), table["kind"].to_list()
    for row in rows:
        tags = otlp.to_dict(spans[row].attributes)
        failed[row] = failed[row] or (tagged_as_failed(tags) and not _is_ok(spans[row]))
        kinds[row] = tagged_kind(tags, kinds[row])
    return table.with_columns(failed=pl.Series(failed), kind=pl.Series(kinds, dtype=pl.Int8))


def _logs(origins: pl.DataFrame, records: list[otlp.LogRecord]) -> pl.DataFrame:
    observed = _times([record.observed_time_unix_nano for record in records])
    return origins.with_columns(
        time=_times([record.time_unix_nano for record in records]).fill_null(observed),
        trace_id=_trace_ids([record.trace_id for record in records]),
        span_id=_span_ids([record.span_id for record in records]),
        severity=pl.Series(
            [_severity(record.severity_number, record.severity_text) for record in records], dtype=pl.Int8
        ),
        body=_texts([(record.body and record.body.string_value) or _body(record.body) for record in records]),
        attributes=_json([_encode(otlp.to_dict(line.attributes)) if line.attributes else None for line in records]),
    ).select(LOGS.names())


def _events(events: list[otlp.SpanEvent]) -> bytes:
    return _encode(
        [
            {"time": event.time_unix_nano, "name": event.name, "attributes": otlp.to_dict(event.attributes)}
            for event in events
        ]
    )


@lru_cache(maxsize=256)
def _kind(kind: int | str | None) -> int:
    return _KINDS.get(str(kind).upper().removeprefix("SPAN_KIND_"), SpanKind.UNSPECIFIED.value)


@lru_cache(maxsize=256)
def _is_error(code: int | str | None) -> bool:
    return str(code).upper().removeprefix("STATUS_CODE_") in ("2", "ERROR")


def _is_ok(span: otlp.Span) -> bool:
    return span.status is not None and str(span.status.code).upper().removeprefix("STATUS_CODE_") in ("1", "OK")


@lru_cache(maxsize=256)
def _severity(number: int | str | None, text: str | None) -> int:
    if isinstance(number, int) and 0 < number <= 24:
        return number
    return level_named(text or (number if isinstance(number, str) else ""))


def _body(body: otlp.AnyValue | None) -> str:
    if body and body.bytes_value:
        try:
            return base64.b64decode(body.bytes_value, validate=True).decode(errors="replace")
        except ValueError:
            return body.bytes_value
    value = body.plain() if body else None
    return value if isinstance(value, str) else "" if value is None else _encode(value).decode()


def _texts(values: Sequence[str | None]) -> pl.Series:
    return pl.Series(values, dtype=pl.String)


def _json(values: list[bytes | None]) -> pl.Series:
    if not any(values):
        return pl.Series(dtype=pl.String).clear(len(values))
    return pl.Series(values, dtype=pl.Binary).cast(pl.String)


def _times(values: list[int]) -> pl.Series:
    times = pl.Series(values, dtype=pl.Int64, strict=False)  # What does not fit becomes null.
    return _without(times, times < _EARLIEST)


def _trace_ids(values: Sequence[str | None]) -> pl.Series:
    """Lower-case and padded, since sources differ on both. An id of all zeros means none."""
    tidy = {value: value.lower().rjust(32, "0") if value and value.strip("0") else None for value in set(values)}
    untouched = all(given == tidied for given, tidied in tidy.items())
    return _texts(values if untouched else [tidy[value] for value in values])


def _span_ids(values: Sequence[str | None]) -> pl.Series:
    """Hex ids become the integer that they spell, and any other text is hashed."""
    text = _texts(values)
    ids = text.str.to_integer(base=16, dtype=pl.UInt64, strict=False)
    if ids.null_count() > text.null_count() and (other := ids.is_null() & (text.fill_null("") != "")).any():
        ids = text.hash(seed=0).zip_with(other, ids)
    return _without(ids, ids == 0)


def _without(values: pl.Series, unwanted: pl.Series) -> pl.Series:
    return values.set(unwanted, None) if unwanted.any() else values
