"""Where a failing run first parts from a run of the same command on a good commit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from connectors.core.masking import Masker
from connectors.tracer.agent.stream import UNWIND
from connectors.tracer.models import TracedFunction
from connectors.tracer.runs import Tracer
from connectors.tracer.trace import Trace
from investigator.debugging.masking import masked_source, masked_value
from investigator.debugging.python.alignment import Alignment, Run, fixtures_of, span_of
from investigator.debugging.python.flow import Flow
from investigator.debugging.python.matching import Place, Version, matched
from investigator.debugging.python.readings import readings_of
from investigator.debugging.python.recorder import RecordedRun
from investigator.debugging.python.reruns import Reruns
from investigator.domain import wording
from investigator.domain.parting import Parting, PartingSide, RunLine
from investigator.domain.recorded_run import RunResult
from investigator.domain.report import Gap


class _NotComparable(Exception):
    """The message says why."""


def compared_with(run: RecordedRun, commit: str) -> RunResult:
    """Its result, with the parting, or else with a gap that says why there is none."""
    result, masker = run.debugger.result, run.debugger.masker
    try:
        comparison = _comparison(run, commit)
        parting = comparison.parting()
        refusal = parting.kind == "exception" and (comparison.reruns.refusal or run.debugger.reruns.refusal)
        gaps = [f"the values of the two runs were not compared: {refusal}"] if refusal else []
    except _NotComparable as why:
        parting, gaps = None, [f"it was not compared with {commit[:10]}, since {why}"]
    more = (Gap(source="good commit", reason=masker.text(reason)) for reason in gaps)
    return result.model_copy(update={"parting": parting, "gaps": [*result.gaps, *more]})


def _comparison(run: RecordedRun, commit: str) -> "_Comparison":
    """Raises _NotComparable."""
    if run.ran.passed:
        raise _NotComparable("the command passed")
    trace, end, tracer = run.debugger.trace, run.debugger.end, run.tracer.at(commit)
    stack = run.debugger.stack(end)
    root = next((place for place in stack if place.function.rpartition(".")[2] in (run.test, "<module>")), stack[-1])
    frame = trace.frame(root.step)
    function, (ran, traces) = trace.function(frame), tracer.record()
    printed = run.debugger.masker.text(ran.output).strip().rpartition("\n")[2]
    said = ran.stopped or wording.one_line(printed, 200) or f"status {ran.status}"
    name = function.file if function.name == "<module>" else function.name
    if not (found := _process_with(function, traces, run.failure.process)):
        how = "" if ran.passed else f"; the command ended there with: {said}"
        raise _NotComparable(f"that commit does not have {name}, or did not run it{how}")
    process, other, frames = found
    case = _frames_of(trace, function).index(frame)  # A test may have parameters.
    if case >= len(frames):
        raise _NotComparable(f"that commit does not have this case of {name}")
    span = span_of(other, frames[case])
    if not ran.passed and (ran.stopped or run.failure.error is None or other.kinds[span[-1]] == UNWIND):
        error = next((one.error for one in other.summary.escapes if one.left == span[-1]), said)
        raise _NotComparable(f"{name} fails there too: {wording.one_line(run.debugger.masker.text(error), 200)}")
    files = sorted({*trace.files, *other.files})
    new, old = _version(run.tracer, trace, files), _version(tracer, other, files)
    pairs = matched(new, old)
    ours, theirs = (
        fixtures_of(*side) if run.test and root.function != "<module>" else {}
        for side in ((trace, frame), (other, span.start))
    )
    both = [fixture for fixture in ours if fixture in theirs]
    flow = Flow(trace, new.statements)
    running = {(one.file, one.index) for place in stack if (one := flow.execution_at(place.step))}
    failing = Run(
        flow,
        new,
        {place: key for key, place in enumerate(pairs)},
        [*(_first_call(trace, ours[fixture]) for fixture in both), range(frame, end + 1)],
        running,
    )
    good = Run(
        Flow(other, old.statements),
        old,
        {place: key for key, place in enumerate(pairs.values())},
        [*(_first_call(other, theirs[fixture]) for fixture in both), span],
        {pairs[place] for place in running if place in pairs},
    )
    runs, definition = Alignment(failing, good, pairs), flow.definition(frame)
    if len(frames) > 1 and definition is not None and runs.is_changed((function.file, definition)):
        raise _NotComparable(f"the cases of {name} have changed; record the failing one alone")
    return _Comparison(run, commit, runs, Reruns(other, process, span[-1], lambda: tracer))


def _process_with(
    function: TracedFunction, traces: Mapping[int, Trace], own: int
) -> tuple[int, Trace, list[int]] | None:
    found = ((process, traces[process]) for process in sorted(traces, key=lambda process: process != own))
    return next(((process, trace, frames) for process, trace in found if (frames := _frames_of(trace, function))), None)


def _frames_of(trace: Trace, function: TracedFunction) -> list[int]:
    """Its file may have moved."""
    named = [one for one in trace.summary.functions if one.name == function.name]
    same = [one for one in named if one.file == function.file]
    same = same or [one for one in named if one.file.rpartition("/")[2] == function.file.rpartition("/")[2]]
    calls = np.flatnonzero(np.isin(trace.events, [one.base for one in same])).tolist()
    return list(dict.fromkeys(map(trace.frame, calls)))


def _first_call(trace: Trace, call: int) -> range:
    return range(call, int(trace.events_of_call(call)[-1]) + 1)


def _version(tracer: Tracer, trace: Trace, paths: Sequence[str]) -> Version:
    scratch = tracer.workspace.scratch
    tree = scratch.files(tracer.tree)
    statements = tracer.statements(trace.summary.python, [path for path in paths if path in tree])
    known = [path for path in paths if path in statements and path in tree]
    texts = (data.decode(errors="replace") for data in scratch.read_all([tree[path] for path in known]))
    lines = {path: text.replace("\r\n", "\n").split("\n") for path, text in zip(known, texts, strict=True)}
    return Version({path: statements[path] for path in known}, lines)


@dataclass(frozen=True)
class _Comparison:
    recorded: RecordedRun
    commit: str
    runs: Alignment
    reruns: Reruns  # Of the good run.

    def parting(self) -> Parting:
        """Raises _NotComparable."""
        return self._in_steps() or self._in_values() or self._at_the_failure()

    def _in_steps(self) -> Parting | None:
        failing, good, common = self.runs.failing, self.runs.good, self.runs.common
        own, other = self._next(failing), self._next(good)
        if own is None or self._only_describes_the_failure(own):
            return None
        decided = [
            rank
            for run, event in ((failing, own), (good, other))
            if event is not None
            for rank in np.flatnonzero(np.isin(run.shared[:common], run.events_beside(event)))[-1:].tolist()
        ]
        after = self._line(failing, failing.place(failing.shared[max(decided, default=common - 1)])) if common else None
        until = (int(run.shared[common]) if common < len(run.shared) else None for run in (failing, good))
        return self._parting("steps", own, other, *until).model_copy(update={"after": after})

    def _next(self, run: Run) -> int | None:
        """Its first step that differs. An added or removed one counts if it jumps, or if the failure is inside it."""
        common, failing = self.runs.common, self.runs.failing
        start = int(np.flatnonzero(run.steps == run.shared[common - 1])[0]) + 1 if common else 0
        for event in run.steps[start:].tolist():
            statement = run.version.statement(place := run.place(event))
            is_last = run is failing and event == run.steps[-1]
            if (
                place in run.keys
                or is_last
                or (statement.may_jump and statement.kind in ("return", "simple") and self._have_parted)
            ):
                return int(event)
        return None

    @property
    def _have_parted(self) -> bool:
        return self.runs.common < len(self.runs.failing.shared)

    def _only_describes_the_failure(self, event: int) -> bool:
        """A runner calls `__repr__` and the like once an assertion has failed, and before it raises."""
        flow, later = self.runs.failing.flow, self.runs.good.shared[self.runs.common :]
        failed = flow.execution_at(self._end)
        if failed is None or event <= failed.start or (passed := self.runs.counterpart(failed)) is None:
            return False
        callees = (flow.trace.function(int(call)).name for call in flow.trace.calls_within(failed.start, event)[-1:])
        return bool((later[:1] >= passed.end).all()) and any(name.endswith("__") for name in callees)

    def _in_values(self) -> Parting | None:
        debugger = self.recorded.debugger
        readings = readings_of(debugger.result.chain, self.runs, self._end)
        own = debugger.reruns.ask([reading.failing for reading in readings]).answers
        other = self.reruns.ask([reading.good for reading in readings]).answers
        for reading, one, its in zip(readings, own, other, strict=True):
            if one.value is not None and its.value is not None and one.value != its.value:
                until = max(reading.failing.event, reading.steps[0] + 1)
                found = self._parting("value", *reading.steps, until, reading.good.event)
                sides = {
                    name: side.model_copy(update={"value": masked_value(self._masker, reading.expression, value)})
                    for name, side, value in (("failing", found.failing, one.value), ("good", found.good, its.value))
                    if side
                }
                return found.model_copy(update={**sides, "expression": reading.expression})
        return None

    def _at_the_failure(self) -> Parting:
        if (failed := self.runs.failing.flow.execution_at(self._end)) is None:
            raise _NotComparable("the failing statement could not be read")
        passed = self.runs.counterpart(failed)
        other = passed.start if passed else self._next(self.runs.good)
        return self._parting("exception", failed.start, other, self._end + 1, passed.end if passed else other)

    def _parting(
        self,
        kind: Literal["steps", "value", "exception"],
        own: int,
        other: int | None,
        until: int | None,
        good_until: int | None,
    ) -> Parting:
        changed, was = self.runs.last_change(
            self._end + 1 if until is None else until, good_until, self.recorded.debugger.result.chain
        )
        return Parting(
            commit=self.commit,
            kind=kind,
            failing=self._side(self.runs.failing, own),
            good=None if other is None else self._side(self.runs.good, other),
            changed=changed and self._line(self.runs.failing, changed),
            was=was and self._line(self.runs.good, was),
        )

    def _side(self, run: Run, event: int) -> PartingSide:
        line = self._line(run, run.place(event))
        return PartingSide(**line.model_dump(), step=event, function=run.flow.trace.function(event).name)

    def _line(self, run: Run, place: Place) -> RunLine:
        statement = run.version.statement(place)
        lines = masked_source(self._masker, "\n".join(run.version.lines[place[0]])).split("\n")
        source = " ".join(map(str.strip, lines[statement.first - 1 : statement.last]))
        return RunLine(file=place[0], line=statement.first, source=wording.one_line(source, 200))

    @property
    def _end(self) -> int:
        return self.recorded.debugger.end

    @property
    def _masker(self) -> Masker:
        return self.recorded.debugger.masker
