"""Which service a stream belongs to, and its entries as a table."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import get_args

import polars as pl

from connectors.core.config.patterns import TimedPattern
from connectors.core.errors import SourceError
from connectors.core.grouping import group_by
from connectors.core.parsing.logs.owners import SIDECARS, AskedNames, names_of
from connectors.core.parsing.otlp_tables import logs_table
from connectors.core.telemetry import otlp
from connectors.core.telemetry.labels import first_of
from connectors.loki.api import LabelSet, LokiEntry
from connectors.loki.layouts import Form, Labels, StreamLayout, pooled


class StreamNaming:
    def __init__(self, layouts: Sequence[StreamLayout]) -> None:
        self.labels = pooled(layouts)
        self.asked = AskedNames()
        self._layouts = [(layout, layout.service, _ignoring(layout)) for layout in layouts if layout.service]
        naming = (label for item, service, _ in self._layouts for label in (service, *item.copy_of, *item.own_with))
        # All the labels that `resource` reads.
        self.naming_labels = tuple({*naming, *(label for names in self.labels.resource.values() for label in names)})

    def resource(self, labels: LabelSet, wanted: Collection[str] = ()) -> dict[str, str] | None:
        """Its OpenTelemetry attributes. None if it names no service."""
        resource, by_form = present(labels, self.labels.resource), self._names_by_form(labels)
        jobs = [job.partition("/") for job in by_form["namespace/name"]]
        own, pod, container = (next(iter(by_form[form]), "") for form in ("name", "pod", "container"))
        names = names_of(own, by_form["app"], pod, container, (name for _, _, name in jobs))
        names = names or [name for name in by_form["last resort"] if name.rpartition("/")[2] not in SIDECARS][:1]
        if jobs and resource.setdefault("k8s.namespace.name", jobs[0][0]) != jobs[0][0]:
            resource.setdefault("service.namespace", jobs[0][0])
        return resource | {"service.name": self.asked.choose(names, wanted)} if names else None

    def _names_by_form(self, labels: LabelSet) -> dict[str, list[str]]:
        by_form: dict[str, list[str]] = {form: [] for form in get_args(Form)}
        for layout, label, ignored in self._layouts:
            if (value := labels.get(label)) and not ignored(value):
                copied = any(labels.get(other) == value for other in layout.copy_of)
                form = "last resort" if copied and not first_of(labels, layout.own_with) else layout.form
                by_form[form].append(value)
        return by_form


def _ignoring(layout: StreamLayout) -> Callable[[str], bool]:
    """Whether a value names no service. It raises SourceError once the layout's patterns have run out of time."""
    pattern = TimedPattern(layout.ignored)

    @cache
    def is_ignored(value: str) -> bool:
        try:
            return pattern.matches_all_of(value)
        except TimeoutError:
            slow = f"the pattern {layout.ignored} of the convention {layout.name} ran out of time"
            raise SourceError(f"could not be read: {slow}") from None

    return is_ignored


def present(labels: LabelSet, wanted: dict[str, Labels]) -> dict[str, str]:
    return {key: value for key, names in wanted.items() if (value := first_of(labels, names))}


def table_of(entries: Iterable[LokiEntry], naming: StreamNaming, wanted: Collection[str] = ()) -> pl.DataFrame:
    """Newest first, and only those that name a service. One with several names goes by the one that is `wanted`."""
    streams = group_by(entries, lambda entry: tuple(map(entry.labels.get, naming.naming_labels)))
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
