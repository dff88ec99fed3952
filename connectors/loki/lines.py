"""Loki's entries as a table."""

from collections.abc import Collection, Iterable

import polars as pl

from connectors.core.parsing.otlp_tables import logs_table
from connectors.core.telemetry import otlp
from connectors.core.telemetry.labels import first_of
from connectors.loki.api import LokiEntry
from connectors.loki.layouts import StreamLayout
from connectors.loki.naming import StreamNaming, present


def table_of(entries: Iterable[LokiEntry], naming: StreamNaming, wanted: Collection[str] = ()) -> pl.DataFrame:
    """Newest first, and only those that name a service. One with several names goes by the one that is `wanted`."""
    streams: dict[tuple[str | None, ...], list[LokiEntry]] = {}
    for entry in entries:
        streams.setdefault(tuple(map(entry.labels.get, naming.telling)), []).append(entry)
    groups = (
        otlp.ResourceLogs(
            otlp.Resource(otlp.from_dict(resource)), [otlp.ScopeLogs([_record(entry, naming.labels) for entry in own])]
        )
        for own in streams.values()
        if (resource := naming.resource(own[0].labels, wanted))
    )
    return logs_table(groups).sort("time", descending=True, maintain_order=True)


def _record(entry: LokiEntry, labels: StreamLayout) -> otlp.LogRecord:
    number = first_of(entry.labels, labels.level_number)
    return otlp.LogRecord(
        time_unix_nano=entry.time,
        severity_number=int(number) if number.isdecimal() and len(number) <= 2 else None,
        severity_text=first_of(entry.labels, labels.level),
        body=otlp.AnyValue(string_value=entry.text),
        trace_id=first_of(entry.labels, labels.trace_id),
        span_id=first_of(entry.labels, labels.span_id),
        attributes=otlp.from_dict(present(entry.labels, labels.attributes)),
    )
