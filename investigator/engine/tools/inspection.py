"""The tools that leave the cursor where it is."""

from dataclasses import replace

import numpy as np

from connectors.core.parsing.logs.stacks import Frame, frames_of, source_line, top_frame
from connectors.core.telemetry.tables import SECOND, Severity
from investigator.analysis.conclude.citations import shortened
from investigator.analysis.detect.change_points import Ints
from investigator.analysis.detect.failures import error_of
from investigator.domain import wording
from investigator.domain.bookmark import Position, UnknownPosition
from investigator.domain.finding import CLEAR
from investigator.domain.source_context import CodeLocation
from investigator.engine.tools import signals
from investigator.engine.tools.bookmarks import BookmarkResolver
from investigator.engine.tools.comparison import attributes_of
from investigator.engine.tools.recording_index import clock, names
from investigator.engine.tools.reply import Move

MOST_SHOWN = 6
_LINES_BACK = 120 * SECOND
_FRAMES_SHOWN = 12


def where_am_i(resolver: BookmarkResolver, at: Position) -> Move:
    recording, graph = resolver.recording, resolver.recording.assessment.graph
    first, last = recording.extent
    gaps = [f"{gap.source}: {wording.one_line(gap.reason, 80)}" for gap in recording.outcome.manifest.gaps[:3]]
    told = [
        f"{at.service} depends on: {names(graph.callees(at.service))}.",
        f"Its callers: {names(graph.callers(at.service))}.",
        f"Its signals: {names(recording.series_of(at.service))}.",
        f"The recording runs from {clock(first)} to {clock(last)}. The last bookmark is its end.",
        *([f"Gaps: {'; '.join(gaps)}."] if gaps else []),
    ]
    found = map(recording.position_of, recording.findings_of(at.service)[: MOST_SHOWN - 2])
    return Move(at, " ".join(told), [at, *found, Position.of(at.service, last)])


def value_of(resolver: BookmarkResolver, at: Position, signal: str = "", service: str = "") -> Move:
    recording, there = resolver.recording, resolver.recording.moved(at, service)
    held = recording.series_of(there.service)
    wanted = [signals.signal_named(recording, there, signal)] if signal.strip() else list(held)
    values = [value for name in wanted if (value := signals.value_at(recording, there, name))]
    ranked = [value.series.signal for value in sorted(values, key=lambda value: -value.departure)]
    silent = [name for name in wanted if name not in ranked]
    note = "Those farthest from their usual value come first." if ranked[1:] else ""
    note += f" No value at {at.clock}: {names(silent)}." if silent else ""
    note += f" Also: {names(ranked[MOST_SHOWN:])}." if ranked[MOST_SHOWN:] else ""
    seen = [Position(there.service, at.time, "value", name) for name in ranked[:MOST_SHOWN]]
    return Move(at, note.strip() if wanted else f"The recording has no metrics of {there.service}.", seen)


def logs_here(resolver: BookmarkResolver, at: Position, text: str = "", service: str = "") -> Move:
    there = resolver.recording.moved(at, service)
    rows, whose = _lines_here(resolver, there, text)
    if not len(rows):
        containing = f" with {wording.one_line(text, 60)!r}" if text.strip() else ""
        note = f"The recording has no lines{containing} {whose}."
        return Move(at, note, detail=_shortened(_stack_here(resolver, there)))
    lines = resolver.recording.view.lines
    newest = {lines.template[row]: row for row in rows.tolist()}.values()
    chosen = sorted(sorted(newest, key=lambda row: (min(lines.severity[row], Severity.ERROR), row))[-MOST_SHOWN:])
    note = f"{wording.counted(len(rows), 'line')} {whose}. These are the latest of each sort, errors before others."
    return Move(at, note, list(map(resolver.line_position, chosen)), _shortened(_stack_here(resolver, there, text)))


def source_at_frame(resolver: BookmarkResolver, at: Position, frame: int = 0) -> Move:
    """The code itself is there for the leading cause's stack, if a repository was read."""
    where, stack = _stack_here(resolver, at) or (at, "")
    if not (frames := frames_of(stack)):
        return Move(at, "There is no stack trace here. Step to a failing span, or to an error's first occurrence.")
    if frame > len(frames):
        raise UnknownPosition(f"this stack has {wording.counted(len(frames), 'frame')}")
    chosen = frames[frame - 1] if frame else top_frame(stack) or frames[0]
    row = resolver.traced.row_at(where)
    changes = reversed(resolver.recording.outcome.changes_to(at.service))
    deploy = next((change for change in changes if change.type == "deploy" and change.time <= where.moment), None)
    version = attributes_of(resolver.traced, row).get("service.version") if row is not None else None
    if deploy and version and (deploy.version or "").removeprefix("v") != version.removeprefix("v"):
        deploy = None  # This request met an instance of the release before.
    version, commit = (version or deploy.version, deploy.commit) if deploy else (version, None)
    line = wording.one_line(source_line(stack, chosen))
    note = f"Frame {frames.index(chosen) + 1} of {len(frames)} is {wording.one_line(str(chosen))}"
    note += f", in version {wording.one_line(version, 60)}" if version else ""
    note += f", at commit {wording.one_line(commit, 60)}" if commit else ""
    listing = "\n".join(
        f"{number}. {wording.one_line(str(shown))}" for number, shown in enumerate(frames[:_FRAMES_SHOWN], 1)
    )
    if place := _in_the_repository(resolver, at, chosen):
        note, listing = f"{note}. In the repository it is {place}", f"{place.excerpt}\n{listing}"
    else:
        note += f". Its line is `{line}`" if line else ". The stack does not quote its line"
    return Move(at, f"{note}.", [where, *([resolver.change_position(deploy)] if deploy else [])], listing)


def changes_before(resolver: BookmarkResolver, at: Position, service: str = "") -> Move:
    recording = resolver.recording
    only = recording.named(service) if service.strip() else None

    def latest(positions: list[Position], most: int) -> list[Position]:
        earlier = (position for position in positions if position.time <= at.time and position != at)
        kept = (position for position in earlier if only in (None, position.service))
        return sorted(dict.fromkeys(kept), key=lambda position: position.time)[-most:]

    made = latest(list(map(resolver.change_position, recording.changes)), MOST_SHOWN // 2)
    suspects = recording.assessment.suspects
    clearest = (finding for suspect in suspects for finding in recording.findings_of(suspect.identity)[:1])
    began = [recording.position_of(finding) for finding in clearest if finding.onset and finding.strength >= CLEAR]
    own = recording.series_of(only or at.service).values()
    shifts = [shift.position for instances in own for shift in signals.shifts_of(instances)]
    lines = _lines_here(resolver, Position(only or at.service, at.time), "")[0]
    errors = map(resolver.line_position, lines[recording.view.lines.severity[lines] >= Severity.WARN][-1:].tolist())
    events = map(resolver.event_position, recording.events)
    happened = latest([*events, *began, *shifts, *errors], MOST_SHOWN + 1 - len(made))
    note = "Deploys and other changes, and what began or moved, the latest first."
    whose = f" to {only}" if only else ""
    none_made = "" if made else f" The recording knows of no deploy or other change{whose} before {at.clock}."
    return Move(at, note + none_made, sorted([*made, *happened], key=lambda position: -position.time))


def compare_with_good(resolver: BookmarkResolver, at: Position) -> Move:
    traced = resolver.traced
    if (row := traced.example_at(at)) is None and (row := traced.bad_request(at)) is None:
        return Move(at, f"The recording has no traced request to {at.service} that is newly failing or slow.")
    row = int(traced.spans.entry_span[row])
    if (good := traced.good_request(row)) is None:
        return Move(at, "The recording has no good request of the same operation.", [traced.position(row)])
    note = "One pair only: a value may differ by chance. The second bookmark is the good request."
    return Move(at, note, [replace(traced.position(row), target="versus"), traced.position(good)])


def bookmark(resolver: BookmarkResolver, at: Position) -> Move:
    return Move(at, "The cursor is here.", [at], opened=True)


def _in_the_repository(resolver: BookmarkResolver, at: Position, frame: Frame) -> CodeLocation | None:
    search = resolver.recording.outcome.manifest.code
    stack = search.code.stack if search and search.code and search.code.service == at.service.name else []
    alike = (place for place in stack if frame.file.endswith(place.file.rpartition("/")[2]))
    return next((place for place in alike if str(place.line) == frame.line), None)


def _lines_here(resolver: BookmarkResolver, at: Position, text: str) -> tuple[Ints, str]:
    """Those of the request at the cursor, or else of the last two minutes, or with a text of all time before."""
    view, lines = resolver.recording.view, resolver.recording.view.lines
    own = lines.service == view.service_index.number(at.service)
    if text.strip():
        own &= lines.containing(text.strip())
    span, line = resolver.traced.example_at(at), resolver.line_at(at)
    trace_id = resolver.traced.trace_id(span) if span is not None else None if line is None else lines.trace_ids[line]
    if trace_id and (of_request := own & lines.table["trace_id"].eq_missing(trace_id).to_numpy()).any():
        return np.flatnonzero(of_request), f"of this request in {at.service}"
    since = 0 if text.strip() else at.time - _LINES_BACK
    within = "" if text.strip() else " in the two minutes"
    rows = np.flatnonzero(own & (lines.time > since) & (lines.time <= at.time))
    return rows, f"of {at.service}{within} up to {at.clock}"


def _stack_here(resolver: BookmarkResolver, at: Position, text: str = "") -> tuple[Position, str] | None:
    """The cursor's own, or else that of the latest error line here."""
    lines, span, line = resolver.recording.view.lines, resolver.traced.row_at(at), resolver.line_at(at)
    finding = resolver.recording.finding_at(at)
    own = error_of(resolver.traced.spans, span)[1] if span is not None else finding and finding.detail
    if stack := lines.stack_trace(line) if line is not None else own:
        return at, stack
    rows = _lines_here(resolver, at, text)[0]
    errors = rows[lines.severity[rows] >= Severity.WARN][::-1][:50].tolist()
    return next(((resolver.line_position(row), found) for row in errors if (found := lines.stack_trace(row))), None)


def _shortened(stack: tuple[Position, str] | None) -> str | None:
    return shortened(stack[1]) if stack else None
