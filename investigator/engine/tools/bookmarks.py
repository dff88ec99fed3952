"""What is at a position. Every fact in a tool's reply comes from here, so its bookmark opens to the same words."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.cluster_objects import WarningEvent
from connectors.core.telemetry.queries import MetricQuery, TraceQuery
from connectors.core.telemetry.tables import Severity, Source
from connectors.recording.reader import FILE_NAMES
from investigator.analysis.conclude.citations import Citations, shortened
from investigator.analysis.detect.change_points import Ints
from investigator.analysis.detect.failures import error_of
from investigator.analysis.detect.spans import NONE
from investigator.domain import wording
from investigator.domain.bookmark import MILLISECOND, Bookmark, Position, UnknownPosition
from investigator.domain.change_verdict import name_of
from investigator.engine.tools import signals
from investigator.engine.tools.comparison import attributes_of, differences
from investigator.engine.tools.recording_index import RecordingIndex, digest
from investigator.engine.tools.requests import TracedRequests

_MOST_ATTRIBUTES = 12


@dataclass(frozen=True)
class _Content:
    summary: str
    source: str
    query: str
    link: str | None = None
    trace_id: str | None = None
    detail: str | None = None


@dataclass(frozen=True)
class BookmarkResolver:
    recording: RecordingIndex

    @cached_property
    def traced(self) -> TracedRequests:
        return TracedRequests(self.recording)

    def open(self, at: Position) -> Bookmark:
        """Raises UnknownPosition."""
        describe = {
            "place": self._place,
            "span": self._span,
            "versus": self._versus,
            "line": self._line,
            "value": self._value,
            "shift": self._shift,
            "change": self._change,
            "event": self._event,
            "finding": self._finding,
        }[at.target]
        if (seen := describe(at)) is None:
            raise UnknownPosition(f"this recording has nothing at {wording.one_line(str(at), 200)}")
        told = replace(seen, summary=wording.one_line(seen.summary, 600), detail=seen.detail and shortened(seen.detail))
        return Bookmark(id=str(at), service=wording.one_line(str(at.service)), time=at.moment, **vars(told))

    def line_position(self, row: int) -> Position:
        lines = self.recording.view.lines
        key = digest(str(lines.table["instance"][row]), str(lines.table["body"][row]))
        return Position.of(self.recording.view.service_index[lines.service[row]], lines.time[row], "line", key)

    def line_at(self, at: Position) -> int | None:
        times = self.recording.view.lines.time if at.target == "line" else np.zeros(0)
        rows = range(*times.searchsorted((at.time - MILLISECOND, at.time), "right"))
        return next((row for row in rows if self.line_position(row) == at), None)

    def change_position(self, change: Change) -> Position:
        key = digest(change.type, change.version or "", change.description or "")
        return Position.of(self.recording.view.service_index.resolve(change.subject), change.time, "change", key)

    def event_position(self, event: WarningEvent) -> Position:
        return Position.of(self.recording.events[event], event.first, "event", digest(event.reason, event.message))

    def spans_failing_like(self, row: int) -> Ints:
        """In order of time."""
        spans = self.traced.spans
        alike = np.flatnonzero(spans.failed & (spans.operation == spans.operation[row]))
        kind = self.traced.error_type(row)
        same = alike[[self.traced.error_type(other) == kind for other in alike.tolist()]]
        return np.asarray(same[np.argsort(self.traced.end[same], kind="stable")])

    def _place(self, at: Position) -> _Content | None:
        recording, problem = self.recording, self.recording.problem
        if at == recording.start:
            rule = problem.rule.expression if problem.rule else "alert.json"
            return _Content(f"The alert {problem.title} fired at {at.clock} on {at.moment:%Y-%m-%d}", "alert", rule)
        if at.service not in (*recording.services, recording.start.service):
            return None
        first, last = recording.extent
        outside = "" if first <= at.time <= last + MILLISECOND else ", which is outside the recording"
        return _Content(f"{at.service} at {at.clock} on {at.moment:%Y-%m-%d}{outside}", "recording", str(at))

    def _span(self, at: Position) -> _Content | None:
        traced = self.traced
        if (row := traced.row_at(at)) is None:
            return None
        spans, callee = traced.spans, self.recording.view.calls.callee[row]
        call = f", a call to {self.recording.view.service_index[callee]}," if callee != NONE else ""
        took = wording.duration(float(spans.seconds[row]))
        usual = f" (usually {wording.duration(float(traced.usual[row]))})" if traced.usual[row] >= 0 else ""
        summary = f"{wording.one_line(spans.name(row), 80)} in {at.service}{call}"
        error, stack = error_of(spans, row)
        if spans.failed[row]:
            alike = self.spans_failing_like(row).tolist()
            said = f": {error}" if error else ""
            nth = _nth(alike.index(row), len(alike), "failure")
            summary += f" fails at {at.clock} after {took}{usual}{said}. {nth}"
        else:
            summary += f" ends at {at.clock} after {took}{usual}"
        attributes = [f"{key} = {value}" for key, value in attributes_of(traced, row).items()][:_MOST_ATTRIBUTES]
        detail = "\n".join(filter(None, (stack, *attributes)))
        trace_id = traced.trace_id(row)
        query = f"{FILE_NAMES['traces']}: span {spans.value('span_id', row):016x} of trace {trace_id}"
        return _Content(summary, "traces", query, self._link("traces", at), trace_id, detail or None)

    def _versus(self, at: Position) -> _Content | None:
        traced, spans = self.traced, self.traced.spans
        if (row := traced.row_at(at)) is None or (good := traced.good_request(row)) is None:
            return None
        now, then = (wording.duration(float(spans.seconds[span])) for span in (row, good))
        found = differences(traced, row, good)
        ends = "fails after" if spans.failed[row] else "takes"
        summary = (
            f"{wording.one_line(spans.name(row), 80)} in {at.service} {ends} "
            f"{now} at {at.clock}, and a good one takes {then} at {traced.position(good).clock}. "
            + (f"In the bad one, {'; '.join(found)}" if found else "Their steps and attributes are alike")
        )
        query = f"{FILE_NAMES['traces']}: trace {traced.trace_id(row)} beside trace {traced.trace_id(good)}"
        return _Content(
            summary, "traces", query, self._link("traces", at), traced.trace_id(row), "\n".join(found) or None
        )

    def _line(self, at: Position) -> _Content | None:
        if (row := self.line_at(at)) is None:
            return None
        lines = self.recording.view.lines
        alike = np.flatnonzero(lines.template == lines.template[row]).tolist()
        level = max(severity for severity in Severity if severity <= max(0, lines.severity[row]))
        named = f"{level.name} " if level else ""
        nth = _nth(alike.index(row), len(alike), "line")
        summary = f"{at.service} logs {named}{lines.quote(row)} at {at.clock}. {nth}"
        query = f"{FILE_NAMES['logs']}: lines of {at.service} at {at.moment.isoformat(timespec='milliseconds')}"
        detail = lines.stack_trace(row) or str(lines.table["body"][row])
        return _Content(summary, "logs", query, self._link("logs", at), lines.trace_ids[row] or None, detail)

    def _value(self, at: Position) -> _Content | None:
        if (value := signals.value_at(self.recording, at, at.key)) is None:
            return None
        return self._of_a_signal(at, str(value), signals.points_around(value.series, value.index))

    def _shift(self, at: Position) -> _Content | None:
        shifts = signals.shifts_of(self.recording.series_of(at.service).get(at.key, ()))
        *earlier, total = accumulate((shift.count for shift in shifts), initial=0)
        here = [(count, shift) for count, shift in zip(earlier, shifts, strict=True) if shift.position == at]
        if not here:
            return None
        summary, first = ". ".join(shift.told(count, total) for count, shift in here), here[0][1]
        return self._of_a_signal(at, summary, signals.points_around(first.series, first.index))

    def _of_a_signal(self, at: Position, summary: str, points: str) -> _Content:
        manifest = self.recording.outcome.manifest
        records = [*manifest.queries, *(record for probe in manifest.probes for record in probe.queries)]
        ranges = (record for record in records if isinstance(record.query, MetricQuery) and record.query.window.seconds)
        fitting = [record for record in ranges if getattr(record.query, "signal", "") == at.key and record.rows]
        record = max(fitting, key=lambda record: record.query.window.seconds, default=None)
        query = record.text if record else f"{FILE_NAMES['metrics']}: {at.key} of {at.service}"
        return _Content(summary, "metrics", query, record.link if record else None, detail=points)

    def _change(self, at: Position) -> _Content | None:
        change = next((change for change in self.recording.changes if self.change_position(change) == at), None)
        if change is None:
            return None
        name = name_of(change)
        was = f", from {change.previous_version}" if change.previous_version else ""
        commit = f", at commit {change.commit}" if change.commit else ""
        summary = f"{name[0].upper()}{name[1:]} was at {at.clock} on {at.moment:%Y-%m-%d}{was}{commit}"
        return _Content(summary, "changes", f"changes to {change.subject}", change.url, detail=change.description)

    def _event(self, at: Position) -> _Content | None:
        event = next((event for event in self.recording.events if self.event_position(event) == at), None)
        if event is None:
            return None
        when = f"{wording.counted(event.count, 'time')}, from {at.clock} to {event.last:%H:%M:%S} UTC"
        summary = f"Kubernetes warns of {event.ref}, {event.reason} ({when}): {event.message}"
        return _Content(summary, event.origin.source, event.origin.query, event.origin.link)

    def _finding(self, at: Position) -> _Content | None:
        if (finding := self.recording.finding_at(at)) is None:
            return None
        manifest = self.recording.outcome.manifest
        citations = Citations(manifest.problem, manifest.queries, manifest.probes)
        citations.cite([finding])
        (cited,) = citations.evidence
        since = f", from {at.clock}" if finding.onset and at.time != self.recording.start.time else ""
        return _Content(cited.summary + since, cited.source, cited.query, cited.link, cited.trace_id, cited.detail)

    def _link(self, source: Source, at: Position) -> str | None:
        """To the query that fetched this moment."""
        records = [record for record in self.recording.outcome.manifest.queries if record.query.source == source]
        fitting = [record for record in records if record.link and at.moment in record.query.window]
        own = [
            record
            for record in fitting
            if isinstance(record.query, TraceQuery) and record.query.service.may_be(at.service)
        ]
        return next((record.link for record in (*own, *fitting)), None)


def _nth(index: int, total: int, noun: str) -> str:
    if total == 1:
        return f"It is the only such {noun} in the recording"
    return f"It is {f'number {index + 1}' if index else 'the first'} of {total} such {noun}s in the recording"
