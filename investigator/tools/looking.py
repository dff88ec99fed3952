"""The tools that leave the cursor where it is."""

from dataclasses import replace

import numpy as np

from connectors.core.tables import SECOND, Severity
from investigator.detect.failures import error_of
from investigator.detect.rise import Ints
from investigator.detect.stack_traces import Frame, frames_of, source_line, top_frame
from investigator.domain import wording
from investigator.domain.bookmark import NoSuchPlace, Position
from investigator.domain.code import Place
from investigator.domain.finding import CLEAR
from investigator.report.citations import shortened
from investigator.tools import signals
from investigator.tools.comparison import attributes_of
from investigator.tools.reply import Move
from investigator.tools.sights import Sights
from investigator.tools.tape import clock, names

MOST_SHOWN = 6
_LINES_BACK = 120 * SECOND
_FRAMES_SHOWN = 12


def where_am_i(sights: Sights, at: Position) -> Move:
    tape, graph = sights.tape, sights.tape.assessment.graph
    first, last = tape.extent
    gaps = [f"{each.source}: {wording.one_line(each.reason, 80)}" for each in tape.outcome.manifest.gaps[:3]]
    told = [
        f"{at.service} depends on: {names(graph.callees(at.service))}.",
        f"Its callers: {names(graph.callers(at.service))}.",
        f"Its signals: {names(tape.series_of(at.service))}.",
        f"The recording runs from {clock(first)} to {clock(last)}. The last bookmark is its end.",
        *([f"Gaps: {'; '.join(gaps)}."] if gaps else []),
    ]
    found = map(tape.position_of, tape.findings_of(at.service)[: MOST_SHOWN - 2])
    return Move(at, " ".join(told), [at, *found, Position.of(at.service, last)])


def value_of(sights: Sights, at: Position, signal: str = "", service: str = "") -> Move:
    tape, there = sights.tape, sights.tape.moved(at, service)
    wanted = [signals.signal_named(tape, there, signal)] if signal.strip() else list(tape.series_of(there.service))
    values = [value for each in wanted if (value := signals.value_at(tape, there, each))]
    ranked = [each.series.signal for each in sorted(values, key=lambda each: -each.departure)]
    silent = [each for each in wanted if each not in ranked]
    note = "Those farthest from their usual value come first." if ranked[1:] else ""
    note += f" No value at {at.clock}: {names(silent)}." if silent else ""
    note += f" Also: {names(ranked[MOST_SHOWN:])}." if ranked[MOST_SHOWN:] else ""
    seen = [Position(there.service, at.time, "value", each) for each in ranked[:MOST_SHOWN]]
    return Move(at, note.strip() if wanted else f"The recording has no metrics of {there.service}.", seen)


def logs_here(sights: Sights, at: Position, text: str = "", service: str = "") -> Move:
    there = sights.tape.moved(at, service)
    rows, whose = _lines_here(sights, there, text)
    if not len(rows):
        holding = f" with {wording.one_line(text, 60)!r}" if text.strip() else ""
        note = f"The recording has no lines{holding} {whose}."
        return Move(at, note, detail=_shortened(_stack_here(sights, there)))
    lines = sights.tape.scene.lines
    newest = {lines.template[row]: row for row in rows.tolist()}.values()
    chosen = sorted(sorted(newest, key=lambda row: (min(lines.severity[row], Severity.ERROR), row))[-MOST_SHOWN:])
    note = f"{wording.counted(len(rows), 'line')} {whose}. These are the latest of each sort, errors before others."
    return Move(at, note, list(map(sights.line_position, chosen)), _shortened(_stack_here(sights, there, text)))


def source_at_frame(sights: Sights, at: Position, frame: int = 0) -> Move:
    """The code itself is there for the leading cause's stack, if a repository was read."""
    where, stack = _stack_here(sights, at) or (at, "")
    if not (frames := frames_of(stack)):
        return Move(at, "There is no stack trace here. Step to a failing span, or to an error's first occurrence.")
    if frame > len(frames):
        raise NoSuchPlace(f"this stack has {wording.counted(len(frames), 'frame')}")
    chosen = frames[frame - 1] if frame else top_frame(stack) or frames[0]
    row = sights.traced.row_at(where)
    deploys = [change for change in sights.tape.outcome.changes_to(at.service) if change.time <= where.moment]
    deploy = next((each for each in reversed(deploys) if each.type == "deploy"), None)
    version = attributes_of(sights.traced, row).get("service.version") if row is not None else None
    if deploy and version and (deploy.version or "").removeprefix("v") != version.removeprefix("v"):
        deploy = None  # This request met an instance of the release before.
    version, commit = (version or deploy.version, deploy.commit) if deploy else (version, None)
    line = source_line(stack, chosen)
    note = f"Frame {frames.index(chosen) + 1} of {len(frames)} is {chosen}"
    note += f", in version {wording.one_line(version, 60)}" if version else ""
    note += f", at commit {wording.one_line(commit, 60)}" if commit else ""
    listing = "\n".join(f"{number}. {each}" for number, each in enumerate(frames[:_FRAMES_SHOWN], 1))
    if place := _in_the_repository(sights, at, chosen):
        note, listing = f"{note}. In the repository it is {place}", f"{place.excerpt}\n{listing}"
    else:
        note += f". Its line is `{line}`" if line else ". The stack does not quote its line"
    return Move(at, f"{note}.", [where, *([sights.change_position(deploy)] if deploy else [])], listing)


def changes_before(sights: Sights, at: Position, service: str = "") -> Move:
    tape = sights.tape
    only = tape.named(service) if service.strip() else None

    def latest(positions: list[Position], most: int) -> list[Position]:
        kept = (each for each in positions if each.time <= at.time and each != at and only in (None, each.service))
        return sorted(dict.fromkeys(kept), key=lambda each: each.time)[-most:]

    made = latest(list(map(sights.change_position, tape.changes)), MOST_SHOWN // 2)
    clearest = (each for suspect in tape.assessment.suspects for each in tape.findings_of(suspect.identity)[:1])
    began = [tape.position_of(each) for each in clearest if each.onset and each.strength >= CLEAR]
    own = tape.series_of(only or at.service).values()
    shifts = [shift.position for instances in own for shift in signals.shifts_of(instances)]
    lines = _lines_here(sights, Position(only or at.service, at.time), "")[0]
    errors = [
        sights.line_position(row) for row in lines[tape.scene.lines.severity[lines] >= Severity.WARN][-1:].tolist()
    ]
    happened = latest([*map(sights.event_position, tape.events), *began, *shifts, *errors], MOST_SHOWN + 1 - len(made))
    note = "Deploys and other changes, and what began or moved, the latest first."
    whose = f" to {only}" if only else ""
    none_made = "" if made else f" The recording knows of no deploy or other change{whose} before {at.clock}."
    return Move(at, note + none_made, sorted([*made, *happened], key=lambda each: -each.time))


def compare_with_good(sights: Sights, at: Position) -> Move:
    traced = sights.traced
    if (row := traced.example_at(at)) is None and (row := traced.bad_request(at)) is None:
        return Move(at, f"The recording has no traced request to {at.service} that is newly failing or slow.")
    row = traced.entry_of(row)
    if (good := traced.good_request(row)) is None:
        return Move(at, "The recording has no good request of the same operation.", [traced.position(row)])
    note = "One pair only: a value may differ by chance. The second bookmark is the good request."
    return Move(at, note, [replace(traced.position(row), sight="versus"), traced.position(good)])


def bookmark(sights: Sights, at: Position) -> Move:
    return Move(at, "The cursor is here.", [at], opened=True)


def _in_the_repository(sights: Sights, at: Position, frame: Frame) -> Place | None:
    search = sights.tape.outcome.manifest.code
    stack = search.code.stack if search and search.code and search.code.service == at.service.name else []
    alike = (each for each in stack if frame.file.endswith(each.file.rpartition("/")[2]))
    return next((each for each in alike if str(each.line) == frame.line), None)


def _lines_here(sights: Sights, at: Position, text: str) -> tuple[Ints, str]:
    """Those of the request at the cursor, or else of the last two minutes, or with a text of all time before."""
    scene, lines = sights.tape.scene, sights.tape.scene.lines
    own = lines.service == scene.roster.number(at.service)
    if text.strip():
        own &= lines.holding(text.strip())
    span, line = sights.traced.example_at(at), sights.line_at(at)
    trace_id = sights.traced.trace_id(span) if span is not None else None if line is None else lines.trace_ids[line]
    if trace_id and (of_request := own & lines.table["trace_id"].eq_missing(trace_id).to_numpy()).any():
        return np.flatnonzero(of_request), f"of this request in {at.service}"
    since = 0 if text.strip() else at.time - _LINES_BACK
    within = "" if text.strip() else " in the two minutes"
    rows = np.flatnonzero(own & (lines.time > since) & (lines.time <= at.time))
    return rows, f"of {at.service}{within} up to {at.clock}"


def _stack_here(sights: Sights, at: Position, text: str = "") -> tuple[Position, str] | None:
    """The cursor's own, or else that of the latest error line here."""
    lines, span, line = sights.tape.scene.lines, sights.traced.row_at(at), sights.line_at(at)
    finding = sights.tape.finding(at.key) if at.sight == "finding" else None
    own = error_of(sights.traced.spans, span)[1] if span is not None else finding and finding.detail
    if stack := lines.stack_trace(line) if line is not None else own:
        return at, stack
    rows = _lines_here(sights, at, text)[0]
    errors = rows[lines.severity[rows] >= Severity.WARN][::-1][:50].tolist()
    return next(((sights.line_position(row), found) for row in errors if (found := lines.stack_trace(row))), None)


def _shortened(stack: tuple[Position, str] | None) -> str | None:
    return shortened(stack[1]) if stack else None
