"""Loki's entries as a table."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from connectors.core import otlp
from connectors.core.labels import first_of
from connectors.core.otlp_tables import logs_table
from connectors.core.workloads import workload_of
from connectors.loki.api import LabelSet
from connectors.loki.layouts import Labels, StreamLayout
from connectors.loki.logql import Streams


@dataclass(frozen=True, slots=True)
class Entry:
    time: int
    text: str
    labels: LabelSet
    streams: Streams


def table_of(entries: Iterable[Entry], labels: StreamLayout) -> pl.DataFrame:
    """Newest first."""
    telling = tuple(label for names in labels.resource.values() for label in names)
    groups: dict[tuple[str | None, ...], otlp.ResourceLogs] = {}
    for entry in entries:
        key = (entry.streams.layout.name, entry.labels.get(entry.streams.label), *map(entry.labels.get, telling))
        if key not in groups:
            origin = _present(entry.labels, labels.resource) | _named(entry.labels, entry.streams)
            groups[key] = otlp.ResourceLogs(otlp.Resource(otlp.from_dict(origin)), [otlp.ScopeLogs([])])
        groups[key].scope_logs[0].log_records.append(_record(entry, labels))
    return logs_table(groups.values()).sort("time", descending=True, maintain_order=True)


def _named(labels: LabelSet, streams: Streams) -> dict[str, str]:
    value = labels.get(streams.label, "")
    if streams.layout.form == "namespace/name":
        namespace, _, name = value.partition("/")
        return {"service.name": name, "k8s.namespace.name": namespace}
    return {"service.name": workload_of(value) if streams.layout.form == "pod" else value}


def _record(entry: Entry, labels: StreamLayout) -> otlp.LogRecord:
    number = first_of(entry.labels, labels.level_number)
    return otlp.LogRecord(
        time_unix_nano=entry.time,
        severity_number=int(number) if number.isdecimal() and len(number) <= 2 else None,
        severity_text=first_of(entry.labels, labels.level),
        body=otlp.AnyValue(string_value=entry.text),
        trace_id=first_of(entry.labels, labels.trace_id),
        span_id=first_of(entry.labels, labels.span_id),
        attributes=otlp.from_dict(_present(entry.labels, labels.attributes)),
    )


def _present(labels: LabelSet, wanted: dict[str, Labels]) -> dict[str, str]:
    return {key: value for key, names in wanted.items() if (value := first_of(labels, names))}
