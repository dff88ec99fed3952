"""The tools that move the cursor: back in time, or down the causal chain."""

import math
from dataclasses import replace

import numpy as np

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SECOND, Severity
from investigator.analysis.detect.failures import error_of
from investigator.analysis.detect.spans import NONE
from investigator.domain import wording
from investigator.domain.bookmark import Position, UnknownPosition
from investigator.domain.report import WORTH_NAMING
from investigator.engine.tools import signals
from investigator.engine.tools.bookmarks import BookmarkResolver
from investigator.engine.tools.inspection import MOST_SHOWN
from investigator.engine.tools.recording_index import RecordingIndex, clock, names
from investigator.engine.tools.reply import Move


def last_change(resolver: BookmarkResolver, at: Position, signal: str = "", service: str = "") -> Move:
    recording, there = resolver.recording, resolver.recording.moved(at, service)
    held = recording.series_of(there.service)
    signal = signal.strip() or (there.key if there.target in ("value", "shift") else "")
    wanted = [signals.signal_named(recording, there, signal)] if signal else list(held)
    shifts = {shift.position for name in wanted for shift in signals.shifts_of(held[name])}
    ordered = sorted(shifts, key=lambda position: (position.time, position.key))
    # From a change, the same question leads to the one before it.
    earlier = [
        position
        for position in ordered
        if position.time < at.time or (position.time == at.time and there.target != "shift")
    ]
    later = [position for position in ordered if position.time > at.time]
    also = f" {wording.counted(len(later), 'change')} came after {at.clock}." if later else ""
    seen = [*earlier[::-1][: MOST_SHOWN - min(2, len(later))], *later][:MOST_SHOWN]
    if not earlier:
        what = f"{wanted[0]} of {there.service} did not change" if signal else f"No signal of {there.service} changed"
        note = f"{what} before {at.clock}." if held else f"The recording has no metrics of {there.service}."
        return Move(at, note + also, seen)
    return Move(earlier[-1], f"The cursor is at the first of these. Ask again to go further back.{also}", seen)


def first_occurrence(resolver: BookmarkResolver, at: Position, text: str = "", service: str = "") -> Move:
    recording, there = resolver.recording, resolver.recording.moved(at, service)
    if wanted := text.strip():
        firsts = _firsts_with(resolver, wanted, there.service if service.strip() else None)
        if not firsts:
            return Move(at, f"No log line or span's error holds {wording.one_line(text, 60)!r}.")
    elif not (firsts := _first_like(resolver, there)):
        return Move(at, f"There is no error here in {there.service}. Give a text to look for.")
    first = min(firsts, key=lambda position: position.time)
    if first.time > at.time:
        return Move(at, f"It first occurs after the cursor, at {first.clock}. The cursor has not moved.", [first])
    age = "It was there before the trouble" if first.time < recording.calm_until else "It is new with the trouble"
    return Move(first, f"{age}. The recording is a sample, which begins at {clock(recording.extent[0])}.", firsts)


def step_to_cause(resolver: BookmarkResolver, at: Position, service: str = "") -> Move:
    if service.strip() and (chosen := resolver.recording.named(service)) != at.service:
        move = _into(resolver, at, chosen)
    else:  # A finding is reached when the traces have no more to say. Going back to them could go in a circle.
        move = (None if at.target == "finding" else _down_the_trace(resolver, at)) or _by_explanation(resolver, at)
    if move.to.time - at.time < SECOND:
        return move
    return replace(move, note=f"{move.note} The recording shows this only at {move.to.clock}, after {at.clock}.")


def _into(resolver: BookmarkResolver, at: Position, callee: Identity) -> Move:
    recording = resolver.recording
    below = [*recording.assessment.graph.reached_from(at.service), *_explainers(recording, at.service)]
    if callee not in below:
        known = names(dict.fromkeys(below))
        raise UnknownPosition(f"{callee} is not down the chain from {at.service}, which leads to: {known}")
    row = resolver.traced.bad_request(Position(callee, at.time))
    to = Position(callee, at.time) if row is None else resolver.traced.position(row)
    return Move(to, f"The cursor is in {callee}.", [to, *_findings_in(recording, callee)])


def _down_the_trace(resolver: BookmarkResolver, at: Position) -> Move | None:
    """As far as the next service, or to the deepest span to blame."""
    traced, line = resolver.traced, resolver.line_at(at)
    row = traced.row_at(at)
    logged_in = int(resolver.recording.view.lines.span[line]) if line is not None else NONE
    start = row if row is not None else logged_in if logged_in != NONE else traced.bad_request(at)
    if start is None:
        return None
    path, spans = traced.descent(start), traced.spans
    path = path[: next((index + 1 for index, span in enumerate(path) if index and spans.remote[span]), len(path))]
    if path[-1] != row:
        hops = list(map(traced.position, path[row is not None :]))
        how = "failure" if spans.failed[path[-1]] else "lost time"
        note = f"The {how} comes from the last of these spans, in {hops[-1].service}."
        return Move(hops[-1], note, hops[-MOST_SHOWN:])
    calls = resolver.recording.view.calls
    if calls.callee[row] != NONE and calls.answer[row] == NONE and (spans.failed[row] or traced.is_slow(row)):
        callee = resolver.recording.view.service_index[calls.callee[row]]
        found = _findings_in(resolver.recording, callee)
        if found and callee != at.service:
            return Move(found[0], f"This call goes to {callee}, which left no span for it.", found)
    return None


def _by_explanation(resolver: BookmarkResolver, at: Position) -> Move:
    """Traces do not lead to a node, a surge or a dead process. The timing and the size of the findings do."""
    recording, graph = resolver.recording, resolver.recording.assessment.graph
    explainers = [explainer for explainer in _explainers(recording, at.service) if _findings_in(recording, explainer)]
    if explainers:
        nearest = min(explainers, key=lambda service: len(graph.path(at.service, service)) or math.inf)
        found = _findings_in(recording, nearest)
        return Move(found[0], f"What was measured in {nearest} accounts for the trouble in {at.service}.", found)
    found, own = _findings_in(recording, at.service), recording.assessment.suspect(at.service)
    leads = [candidate for candidate in recording.assessment.candidates if candidate.confidence >= WORTH_NAMING]
    if leads and own not in leads and (there := _findings_in(recording, leads[0].identity)):
        note = f"Nothing leads on from {at.service}. The cursor is at the rules' leading suspect, {there[0].service}."
        return Move(there[0], note, there)
    if own is None or not found:
        return Move(at, f"Nothing was found wrong in {at.service}, and no cause was found elsewhere.", is_origin=True)
    is_sure = round(own.confidence, 3) >= recording.outcome.manifest.settings.confidence_threshold
    sure = f"The rules give it {wording.percent(own.confidence)}{'' if is_sure else ', which is inconclusive'}."
    return Move(at, f"Nothing below explains the trouble in {at.service}. {sure}", found, is_origin=True)


def _explainers(recording: RecordingIndex, service: Identity) -> list[Identity]:
    """The likeliest first. Each is likelier than the service itself, so a walk along them ends."""
    own = recording.assessment.suspect(service)
    return [
        suspect.identity
        for suspect in recording.assessment.suspects
        if (own is None or suspect.score > own.score)
        and (
            any(finding.subject == service for finding in suspect.explains)
            or any(service in (finding.peer, *finding.members) for finding in suspect.main_findings)
        )
    ]


def _findings_in(recording: RecordingIndex, service: Identity) -> list[Position]:
    return list(map(recording.position_of, recording.findings_of(service)[:3]))


def _first_like(resolver: BookmarkResolver, at: Position) -> list[Position]:
    traced, lines = resolver.traced, resolver.recording.view.lines
    row, line = traced.row_at(at), resolver.line_at(at)
    if row is None and line is None:
        row = traced.bad_request(at)
    if row is not None and traced.spans.failed[row]:
        return [traced.position(int(resolver.spans_failing_like(row)[0]))]
    if line is None:
        own = lines.service == resolver.recording.view.service_index.number(at.service)
        errors = np.flatnonzero(own & (lines.severity >= Severity.ERROR) & (lines.time <= at.time))
        line = int(errors[-1]) if len(errors) else None
    return [] if line is None else [resolver.line_position(int(np.argmax(lines.template == lines.template[line])))]


def _firsts_with(resolver: BookmarkResolver, text: str, service: Identity | None) -> list[Position]:
    """The first line and the first failing span that hold the text."""
    view, traced = resolver.recording.view, resolver.traced
    lines, spans = view.lines.containing(text), traced.spans.failed
    if service:
        number = view.service_index.number(service)
        lines, spans = lines & (view.lines.service == number), spans & (traced.spans.service == number)
    failed = sorted(np.flatnonzero(spans).tolist(), key=traced.end.__getitem__)
    span = next((row for row in failed if text.lower() in error_of(traced.spans, row)[0].lower()), None)
    line = [resolver.line_position(int(lines.argmax()))] if lines.any() else []
    return sorted([*line, *([] if span is None else [traced.position(span)])], key=lambda position: position.time)
