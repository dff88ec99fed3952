"""A log query as a search body, and the documents that come back as OTLP."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from connectors.core import otlp
from connectors.core.queries import LogQuery
from connectors.core.tables import LEVEL_NAMES, Severity, to_nanoseconds
from connectors.search.layouts import LogLayout

Json = dict[str, Any]

MAX_RESULT_WINDOW = 10_000
_MAX_TEXT = 16_000


def search_body(query: LogQuery, layout: LogLayout, timeout_seconds: float) -> Json:
    start, end = (to_nanoseconds(time) // 1_000_000 for time in (query.window.start, query.window.end))
    filters: list[Json] = [{"range": {layout.time: {"gte": start, "lte": end, "format": "epoch_millis"}}}]
    if query.services:
        filters.append(_any_of(layout.resource["service.name"], {service.name for service in query.services}))
    if query.errors_only:
        names = [name for name, level in LEVEL_NAMES.items() if level >= Severity.ERROR]
        named = _any_of(layout.level, {case(name) for name in names for case in (str, str.upper, str.title)})
        filters.append(
            _either([named, *({"range": {field: {"gte": Severity.ERROR.value}}} for field in layout.level_number)])
        )
    if query.trace_ids:
        filters.append(_any_of(layout.trace_id, query.trace_ids))
    if query.phrases:
        filters.append(_holds_any(layout.message, query.phrases))
    return {
        "query": {"bool": {"filter": filters}},
        "sort": [{layout.time: {"order": "desc", "unmapped_type": "date"}}],
        "size": min(query.limit, MAX_RESULT_WINDOW),
        "track_total_hits": False,
        "timeout": f"{round(timeout_seconds * 1000)}ms",
    }


def _any_of(fields: Sequence[str], values: Iterable[str]) -> Json:
    """A field is a keyword under an index template, and has a `.keyword` twin under dynamic mapping.

    Where the twin exists it alone decides, or lines of `payment-gateway` would use up the limit for `payment`.
    """
    listed = sorted(values)
    clauses: list[Json] = []
    for field in fields:
        twin = f"{field}.keyword"
        clauses.append({"terms": {twin: listed}})
        clauses.append({"bool": {"filter": {"terms": {field: listed}}, "must_not": {"exists": {"field": twin}}}})
    return _either(clauses)


def _holds_any(fields: Sequence[str], phrases: Sequence[str]) -> Json:
    """A phrase query finds whole words in an analysed field. A wildcard finds part of a word, or of a keyword."""
    clauses: list[Json] = []
    for phrase in phrases:
        pattern = {"value": "*" + re.sub(r"[\\*?]", r"\\\g<0>", phrase) + "*", "case_insensitive": True}
        for field in fields:
            clauses.append({"match_phrase": {field: phrase}})
            clauses += [{"wildcard": {name: pattern}} for name in (field, f"{field}.keyword")]
    return _either(clauses)


def _either(clauses: list[Json]) -> Json:
    return {"bool": {"should": clauses, "minimum_should_match": 1}}


def to_otlp(document: Json, layout: LogLayout) -> otlp.ResourceLogs:
    fields = _flatten(document)

    def first(names: Sequence[str]) -> str | None:
        return next((str(fields[name])[:_MAX_TEXT] for name in names if fields.get(name) is not None), None)

    def present(wanted: dict[str, list[str]]) -> list[otlp.KeyValue]:
        return otlp.from_dict({key: value for key, names in wanted.items() if (value := first(names))})

    number = first(layout.level_number) or ""
    record = otlp.LogRecord(
        severity_number=int(number) if number.isdecimal() and len(number) <= 2 else None,
        time_unix_nano=_nanoseconds(fields.get(layout.time)),
        severity_text=first(layout.level),
        body=otlp.AnyValue.of(first(layout.message)),
        trace_id=first(layout.trace_id),
        span_id=first(layout.span_id),
        attributes=present(layout.attributes),
    )
    return otlp.ResourceLogs(otlp.Resource(present(layout.resource)), [otlp.ScopeLogs([record])])


def _flatten(document: Json, prefix: str = "") -> Json:
    """Documents mix nested objects with keys that hold literal dots."""
    flat: Json = {}
    for key, value in document.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value.encode(errors="replace").decode() if isinstance(value, str) else value
    return flat


def _nanoseconds(value: object) -> int:
    """A date field holds epoch milliseconds or ISO 8601, where no zone means UTC."""
    text = str(value)
    try:
        if text.replace(".", "", 1).isdigit():
            return round(float(text) * 1000) * 1000
        time = datetime.fromisoformat(text)
    except ValueError:
        return 0
    return to_nanoseconds(time if time.tzinfo else time.replace(tzinfo=UTC))
