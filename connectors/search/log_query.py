"""A log query as a search. It may match more than was asked, since the parsed lines are filtered again."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import LogQuery, Window
from connectors.core.telemetry.tables import to_nanoseconds
from connectors.core.telemetry.workloads import POD_SUFFIX
from connectors.search.clauses import EVERYTHING, NOTHING, Fields, all_of, alternatives, any_of, by_place, none_of
from connectors.search.documents import Json
from connectors.search.error_clauses import errors, without_level
from connectors.search.layouts import LogLayout
from connectors.search.lines import LogDocument

_TRACE_KEYS = ["traceid:", "trace_id:", "trace.id:", "id:"]  # A colon between letters does not end a word.
_WORKLOAD = re.compile(r"[a-z0-9.-]{1,253}")

# How far from an error line the rest of its stack trace is looked for, in nanoseconds.
_BEFORE, _AFTER = 50_000_000, 250_000_000
# A server takes 1,024 clauses.
_MAX_BURSTS, _MAX_STREAMS = 250, 40


def within_one_search(errors: Sequence[LogDocument]) -> list[LogDocument]:
    """The first of these lines, as many as `LogClauses.around` can take."""
    streams = list(dict.fromkeys(line.stream for line in errors))[:_MAX_STREAMS]
    return [line for line in errors if line.stream in streams][:_MAX_BURSTS]


@dataclass(frozen=True)
class LogClauses:
    layout: LogLayout
    fields: Fields

    def of(self, query: LogQuery) -> Json:
        """All but the window."""
        layout, fields = self.layout, self.fields
        objects = ({"exists": {"field": name}} for name in layout.message_object)
        return all_of(
            self.services(query.services),
            errors(layout, fields) if query.errors_only else EVERYTHING,
            self._in_traces(query.trace_ids) if query.trace_ids else EVERYTHING,
            fields.with_phrase(layout.message, query.phrases) if query.phrases else EVERYTHING,
            none_of(all_of(fields.present(layout.span_event), none_of(fields.present(layout.message), *objects))),
        )

    def during(self, time: str, window: Window) -> Json:
        """Lines whose first field for the time is this one."""
        preferred = self.layout.time[: self.layout.time.index(time)]
        return all_of(self.fields.within(time, window), self.fields.absent(preferred))

    def services(self, services: Sequence[Identity]) -> Json:
        scoped = (all_of(self._named(names), self._in(*place)) for names, *place in by_place(services))
        return any_of(*scoped) if services else EVERYTHING

    def blind_spots(self, query: LogQuery) -> Iterator[tuple[str, Json]]:
        """What cheap clauses may miss, and the lines among which they would miss it."""
        layout, fields, own = self.layout, self.fields, self.services(query.services)
        places = any_of(*(self._in(*place) for _, *place in by_place(query.services)))
        by_pod = all_of(fields.absent(layout.service), fields.present(fields.unanalysed(layout.pod)), none_of(own))
        yield "lines that only their pod's name ties to a service", all_of(places, by_pod)
        if query.errors_only:
            yield "errors among lines with no level", all_of(own, without_level(layout, fields))
        if query.trace_ids:
            unanalysed = fields.present(fields.unanalysed(layout.message))
            yield "trace ids in the text", all_of(own, fields.absent(layout.trace_id), unanalysed)
        if query.phrases:
            yield "phrases that are not whole words", own

    def around(self, time: str, errors: Sequence[LogDocument], window: Window) -> Json:
        """What the same writers wrote just before and after these lines."""
        bursts: dict[tuple[tuple[str, str], ...], list[list[int]]] = {}
        first, last = to_nanoseconds(window.start), to_nanoseconds(window.end)
        for line in sorted(errors, key=lambda line: line.time):
            start, end = max(first, line.time - _BEFORE), min(last, line.time + _AFTER)
            known = bursts.setdefault(line.stream, [])
            if known and start <= known[-1][1]:
                known[-1][1] = end
            else:
                known.append([start, end])
        return any_of(
            *(
                all_of(
                    *(self.fields.one_of([name], [value]) for name, value in stream if self.fields.has(name)),
                    any_of(*(self.fields.between(time, start, end) for start, end in stretches)),
                )
                for stream, stretches in bursts.items()
            )
        )

    def _named(self, names: set[str]) -> Json:
        """The counterpart of `LogDocument.names`."""
        layout, fields = self.layout, self.fields
        workloads = list(alternatives(filter(_WORKLOAD.fullmatch, names)))
        of_a_release = fields.matching(layout.pod, (f".*-{workload}(-.*)?" for workload in workloads))
        main_container = any_of(fields.absent([*layout.app, *layout.pod]), EVERYTHING if fields.cheap else of_a_release)
        by_kubernetes = any_of(
            fields.one_of(layout.app, names),
            fields.matching(layout.pod, (f"{workload}{POD_SUFFIX}?" for workload in workloads)),
            fields.with_wording(layout.pod, names) if fields.cheap else NOTHING,
            all_of(fields.one_of(layout.container, names - layout.all_sidecars), main_container),
        )
        return any_of(fields.one_of(layout.service, names), all_of(by_kubernetes, self._unnamed))

    @cached_property
    def _unnamed(self) -> Json:
        return any_of(
            self.fields.absent(self.layout.service), self.fields.one_of(self.layout.service, self.layout.all_sidecars)
        )

    def _in(self, clusters: set[str], namespaces: set[str]) -> Json:
        return all_of(self._at(self.layout.cluster, clusters), self._at(self.layout.namespace, namespaces))

    def _at(self, names: Sequence[str], places: set[str]) -> Json:
        return EVERYTHING if "" in places else any_of(self.fields.one_of(names, places), self.fields.absent(names))

    def _in_traces(self, trace_ids: Sequence[str]) -> Json:
        """An id of 64 bits is logged without the zeros that pad it."""
        ids = sorted({spelling for full in trace_ids for spelling in (full, full.removeprefix("0" * 16))})
        unmarked = none_of(self.fields.present(self.layout.trace_id))
        in_text = all_of(unmarked, self.fields.with_word(self.layout.message, ids, _TRACE_KEYS))
        return any_of(self.fields.one_of(self.layout.trace_id, ids), in_text)
