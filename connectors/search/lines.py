"""Stored documents as log lines: whose each is, in what order they were written, and as OTLP."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from connectors.core.parsing.logs.owners import names_of
from connectors.core.parsing.otlp_tables import UNKNOWN_SERVICE
from connectors.core.telemetry import otlp
from connectors.core.telemetry.identity import Identity
from connectors.search.documents import Json, below, flatten, nanoseconds, text_of
from connectors.search.layouts import LogLayout
from connectors.search.replies import SearchHit

_MILLISECOND = 1_000_000


@dataclass(frozen=True)
class LogDocument:
    key: tuple[str, str]
    time: int
    fields: Json
    layout: LogLayout

    @classmethod
    def all_of(cls, hits: Sequence[SearchHit], layout: LogLayout) -> list["LogDocument"]:
        flat = [flatten(hit.document) for hit in hits]
        layout = layout.among(set[str]().union(*flat))
        return [cls._of(hit, fields, layout) for hit, fields in zip(hits, flat, strict=True)]

    @classmethod
    def _of(cls, hit: SearchHit, fields: Json, layout: LogLayout) -> "LogDocument":
        # The document may be more exact than the index, but only the index knows the mapping's date format.
        written = nanoseconds(text_of(fields, layout.time))
        time = hit.time if hit.time and abs(hit.time - written) >= _MILLISECOND else written
        return cls((hit.index, hit.id), time, fields, layout)

    def text(self, names: Sequence[str]) -> str:
        return text_of(self.fields, names) if names else ""

    @property
    def message(self) -> str:
        if text := self.text(self.layout.message):
            return text
        parts = below(self.fields, *self.layout.message_object)
        return json.dumps(parts, ensure_ascii=False) if parts else ""

    @property
    def has_message(self) -> bool:
        return any(name in self.fields for name in self.layout.message) or bool(self.message)

    @property
    def has_level(self) -> bool:
        return bool(self.text(self.layout.level) or self.text(self.layout.level_number).strip("0"))

    @property
    def stream(self) -> tuple[tuple[str, str], ...]:
        """The fields and values that the lines of one writer share."""
        layout = self.layout
        named = [*(layout.pod if self.text(layout.pod) else (*layout.service, *layout.app)), *layout.container]
        named += layout.namespace
        return tuple((name, value) for name in named if (value := self.text([name])))

    @property
    def names(self) -> list[str]:
        layout = self.layout
        own, pod, container = map(self.text, (layout.service, layout.pod, layout.container))
        return names_of(own, (self.text([name]) for name in layout.app), pod, container, sidecars=layout.all_sidecars)

    def service(self, name: str = "") -> Identity:
        """Under its best name, unless another is given."""
        place = self.text(self.layout.namespace), self.text(self.layout.cluster)
        return Identity(name or next(iter(self.names), UNKNOWN_SERVICE), *place)

    def to_otlp(self, service: Identity) -> otlp.ResourceLogs:
        layout = self.layout
        resource = {
            "service.name": service.name,
            "k8s.namespace.name": service.namespace,
            "k8s.cluster.name": service.cluster,
            "k8s.pod.name": self.text(layout.pod),
            "k8s.container.name": self.text(layout.container),
        } | {key: self.text(names) for key, names in layout.resource.items()}
        number = self.text(layout.level_number)
        record = otlp.LogRecord(
            severity_number=int(number) if number.isdecimal() and len(number) <= 2 else None,
            time_unix_nano=self.time,
            severity_text=self.text(layout.level) or None,
            body=otlp.AnyValue.of(self.message),
            trace_id=self.text(layout.trace_id) or None,
            span_id=self.text(layout.span_id) or None,
            attributes=_filled({key: self.text(names) for key, names in (layout.attributes | layout.request).items()}),
        )
        return otlp.ResourceLogs(otlp.Resource(_filled(resource)), [otlp.ScopeLogs([record])])


def as_written(newest_first: Sequence[LogDocument]) -> Iterator[LogDocument]:
    """Oldest first. The lines of a stack trace often share one timestamp, and lie on several shards."""
    arrived = [((line.time, line.stream), line) for line in reversed(newest_first)]
    for _, group in groupby(sorted(arrived, key=itemgetter(0)), itemgetter(0)):
        lines = [line for _, line in group]
        if len(lines) > 1 and all(line.text(line.layout.order) for line in lines):
            lines.sort(key=lambda line: nanoseconds(line.text(line.layout.order)))  # An offset reads as a time too.
        yield from lines


def _filled(values: dict[str, str]) -> list[otlp.KeyValue]:
    return otlp.from_dict({key: value for key, value in values.items() if value})
