"""Which statements ran in each frame, and which of them bound a variable. The steps alone tell this."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from connectors.tracer.agent.stream import FIRST_LINE, RAISE
from connectors.tracer.models import Argument, Statement
from connectors.tracer.trace import Positions, Trace

_MOST_TRIED = 50
OWN_OBJECT = ("self", "cls")


@dataclass(frozen=True)
class Execution:
    """One run of a statement."""

    start: int
    end: int = field(compare=False)  # The frame's first event after it, or its last one.
    frame: int = field(compare=False)
    file: str = field(compare=False)
    index: int = field(compare=False)
    statement: Statement = field(compare=False)
    following: int = field(compare=False)  # The line of the frame's next statement, or 0.
    preceding: int = field(compare=False)
    raised: int | None = field(compare=False)

    @property
    def entered_its_body(self) -> bool:
        return self.following == self.statement.body

    @property
    def is_leaving_a_with(self) -> bool:
        """Its line runs again then."""
        return self.statement.kind == "with" and self.statement.last < self.preceding <= self.statement.end

    @property
    def has_bound(self) -> bool:
        statement = self.statement
        if statement.kind in ("for", "handler"):
            return self.entered_its_body or statement.body == statement.last
        if self.is_leaving_a_with:
            return False
        return self.raised is None or statement.subject.startswith(("await ", "(yield"))


@dataclass(frozen=True)
class Binding:
    """By a statement, or by the call that began a frame."""

    execution: Execution | None
    call: int | None = None
    is_certain: bool = True

    @property
    def event(self) -> int:
        return self.execution.start if self.execution else self.call or 0


@dataclass(frozen=True)
class _Frame:
    own: Positions
    starts: Positions
    indexes: Positions


@dataclass
class Flow:
    trace: Trace
    statements: Mapping[str, Sequence[Statement]]
    _frames: dict[int, _Frame] = field(default_factory=dict, init=False)
    _runs: dict[tuple[str, int], Positions] = field(default_factory=dict, init=False)

    def execution_at(self, event: int) -> Execution | None:
        """The one that this event is a part of, or that it ends."""
        frame = self.trace.frame(event)
        rank = int(self._frame(frame).starts.searchsorted(event, side="right")) - 1
        return self._execution(frame, rank) if rank >= 0 else None

    def executions(self, frame: int, before: int, indexes: Sequence[int]) -> Iterator[Execution]:
        """Of these statements, the latest first."""
        own = self._frame(frame)
        ranks = np.flatnonzero(np.isin(own.indexes[: own.starts.searchsorted(before)], indexes))
        return filter(None, (self._execution(frame, int(rank)) for rank in ranks[::-1]))

    def statements_run(self, frame: int, start: int, end: int) -> list[int]:
        own = self._frame(frame)
        indexes = own.indexes[own.starts.searchsorted(start) : own.starts.searchsorted(end)]
        return list(np.unique(indexes[indexes >= 0]).tolist())

    def definition(self, frame: int) -> int | None:
        """The index of its `def` or `class`. For a lambda, that of the scope which it is in."""
        function = self.trace.function(frame)
        index = self._lines(function.file).get(function.first)
        if index is None or function.name == "<module>":
            return None
        statement = self.statements[function.file][index]
        return index if statement.kind == "definition" and not self.is_anonymous(frame) else statement.scope

    def is_anonymous(self, frame: int) -> bool:
        return _is_anonymous(self.trace.function(frame).name)

    def binding(self, event: int, name: str) -> Binding | None:
        """The last before the statement that this event is in."""
        now, frame = self.execution_at(event), self.trace.frame(event)
        before, file = now.start if now else event, self.trace.function(event).file
        statements, scope = self.statements.get(file, ()), self._owner(file, self.definition(frame), name)
        own, others = self._binders(file, scope, name)
        found = [Binding(one, is_certain=scope is None) for one in self._latest(file, others, before)]
        if scope is None:
            found += map(Binding, self._latest(file, own, before))
        elif (owner := self._frame_of(event, file, scope)) is not None:
            bound = next((one for one in self.executions(owner[0], before, own) if one.has_bound), None)
            found = [Binding(one.execution, is_certain=owner[1]) for one in found if one.event > owner[0]]
            if bound or name in statements[scope].other_parameters:
                found.append(Binding(bound, None if bound else owner[0], owner[1]))
        return max(found, key=lambda one: one.event, default=None)

    def bindings_in_other_threads(self, event: int, name: str) -> Iterator[Execution]:
        """The last of each statement. Whether it came before this event is not recorded."""
        trace, file = self.trace, self.trace.function(event).file
        if len(trace.summary.lengths) > 1:
            _, others = self._binders(file, self._owner(file, self.definition(trace.frame(event)), name), name)
            found = self._latest(file, others, len(trace.events))
            yield from (one for one in found if trace.stream_of(one.start) != trace.stream_of(event))

    def arguments(self, call: int, name: str) -> list[Argument | None]:
        """What each call of this function in the caller's statement gives for a parameter, or None."""
        caller, function, index = self.trace.caller(call), self.trace.function(call), self.definition(call)
        if caller is None or index is None or (execution := self.execution_at(caller)) is None:
            return []
        parameters, (*owners, called) = self.statements[function.file][index].parameters, function.name.split(".")
        is_method = bool(parameters) and parameters[0] in OWN_OBJECT
        is_constructor = called in ("__init__", "__new__")
        found = []
        for site in execution.statement.calls:
            if site.name in (called, *owners[-1:] * is_constructor) and site.positional is not None:
                given = [*[None if is_constructor else site.receiver] * is_method, *site.positional]
                found.append((dict(zip(parameters, given, strict=False)) | site.named).get(name))
        return found

    def shared_binding(self, name: str, before: int) -> Execution | None:
        """The last in the body of any module or class, for a constant that is imported or read as an attribute."""
        found = (
            execution
            for file, statements in self.statements.items()
            for index, one in enumerate(statements)
            if name in one.binds and (one.subject or one.kind == "definition")
            if one.scope is None or not statements[one.scope].other_parameters
            for execution in self._latest(file, [index], before)
        )
        last = max(found, key=lambda execution: execution.start, default=None)
        return last if last and last.statement.kind != "definition" else None

    def runs_of(self, file: str, index: int) -> Positions:
        """Its line events, in any frame."""
        if (file, index) not in self._runs:
            in_file = np.array([function.file == file for function in self.trace.summary.functions])
            wanted = in_file[self.trace.function_of_number] & (self.statement_of_number == index)
            self._runs[file, index] = np.flatnonzero(wanted[self.trace.events])
        return self._runs[file, index]

    def starts_of(self, file: str, index: int) -> list[int]:
        """Where each of its runs began. One run may have many line events."""
        trace, statement, events = self.trace, self.statements[file][index], self._own_runs(file, index)
        if statement.first == statement.last and statement.kind != "with":
            functions = trace.function_of_number[trace.events]
            inside = np.flatnonzero(np.isin(functions, np.unique(functions[events])))
            return list(events[trace.events[inside[inside.searchsorted(events) - 1]] != trace.events[events]].tolist())
        found = dict.fromkeys(filter(None, map(self.execution_at, events.tolist())))
        return [one.start for one in found if not one.is_leaving_a_with]

    @cached_property
    def statement_of_number(self) -> Positions:
        """Its index in its file, or -1."""
        functions, lines = self.trace.summary.functions, self.trace.line_of_number.tolist()
        files = (functions[number].file for number in self.trace.function_of_number.tolist())
        return np.array([self._lines(file).get(line, -1) for file, line in zip(files, lines, strict=True)], np.int64)

    def _binders(self, file: str, scope: int | None, name: str) -> tuple[list[int], list[int]]:
        """The statements of that scope, and those of functions that declare the name `global` or `nonlocal`."""
        statements = self.statements.get(file, ())
        scopes = {index: one.scope for index, one in enumerate(statements) if name in one.binds}
        others = [index for index, its in scopes.items() if its != scope and self._owner(file, its, name) == scope]
        return [index for index, its in scopes.items() if its == scope], others

    def _latest(self, file: str, indexes: Sequence[int], before: int) -> Iterator[Execution]:
        """For each statement, its last run that bound its names and ended in time."""
        for index in indexes:
            runs = self._own_runs(file, index)
            tried = map(self.execution_at, runs[: runs.searchsorted(before)][::-1][:_MOST_TRIED].tolist())
            if found := next((one for one in tried if one and one.has_bound and one.end <= before), None):
                yield found

    def _own_runs(self, file: str, index: int) -> Positions:
        """Without the line events of its lambdas and comprehensions, which may be many."""
        runs = self.runs_of(file, index)
        return np.asarray(runs[~self._is_anonymous_number[self.trace.events[runs]]])

    @cached_property
    def _is_anonymous_number(self) -> NDArray[np.bool_]:
        functions = np.array([_is_anonymous(function.name) for function in self.trace.summary.functions])
        return functions[self.trace.function_of_number]

    def _is_local(self, file: str, scope: int, name: str) -> bool:
        inside = [statement for statement in self.statements[file] if statement.scope == scope]
        is_bound = name in self.statements[file][scope].other_parameters or any(name in one.binds for one in inside)
        return is_bound and not any(name in one.outer for one in inside)

    def _owner(self, file: str, scope: int | None, name: str) -> int | None:
        """The scope whose variable the name means in this one."""
        while scope is not None and not self._is_local(file, scope, name):
            scope = self.statements[file][scope].scope
        return scope

    def _frame_of(self, event: int, file: str, scope: int) -> tuple[int, bool] | None:
        """The frame of that function which this event sees, and whether it can be no other."""
        below: int | None = event
        while below is not None:
            frame = self.trace.frame(below)
            if (
                self.trace.function(frame).file == file
                and self.definition(frame) == scope
                and not self.is_anonymous(frame)
            ):
                return frame, True
            below = self.trace.caller(below)
        first = self.statements[file][scope].first
        bases = [one.base for one in self.trace.summary.functions if (one.file, one.first) == (file, first)]
        calls = np.flatnonzero(np.isin(self.trace.events[:event], bases))
        return (self.trace.frame(int(calls[-1])), len(calls) == 1) if len(calls) else None

    def _lines(self, file: str) -> dict[int, int]:
        return self._statement_by_line.get(file, {})

    @cached_property
    def _statement_by_line(self) -> dict[str, dict[int, int]]:
        return {
            file: {line: index for index, one in enumerate(statements) for line in range(one.first, one.last + 1)}
            for file, statements in self.statements.items()
        }

    def _frame(self, frame: int) -> _Frame:
        if frame not in self._frames:
            own = self.trace.events_of(frame)
            lines = own[self.trace.kinds[own] == FIRST_LINE]
            indexes = self.statement_of_number[self.trace.events[lines]]
            begins = np.diff(indexes, prepend=-2) != 0
            self._frames[frame] = _Frame(own, lines[begins], indexes[begins])
        return self._frames[frame]

    def _execution(self, frame: int, rank: int) -> Execution | None:
        own, file = self._frame(frame), self.trace.function(frame).file
        if (index := int(own.indexes[rank])) < 0:
            return None
        statements, start, is_last = self.statements[file], int(own.starts[rank]), rank + 1 == len(own.starts)
        end = int(own.own[-1] if is_last else own.starts[rank + 1])
        inside = own.own[own.own.searchsorted(start) : own.own.searchsorted(end, side="right")]
        raised = inside[self.trace.kinds[inside] == RAISE]

        def line_of(other: int) -> int:
            return (
                statements[own.indexes[other]].first if 0 <= other < len(own.indexes) and own.indexes[other] >= 0 else 0
            )

        around = line_of(rank + 1), line_of(rank - 1)
        return Execution(
            start, end, frame, file, index, statements[index], *around, int(raised[-1]) if len(raised) else None
        )


def _is_anonymous(function: str) -> bool:
    return function.endswith(">") and function != "<module>"
