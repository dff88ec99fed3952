"""The answers about a recorded Python run."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from connectors.core.errors import InputError
from connectors.core.masking import Masker
from connectors.tracer.agent.statements import expression_of
from connectors.tracer.agent.stream import FIRST_LINE
from connectors.tracer.models import Answer, Expression, Target, Writer, root_of
from connectors.tracer.runs import Question
from connectors.tracer.trace import Trace
from investigator.debugging.debugger import MOST_FRAMES, REMOVED, NoSuchStep, Refused, Write, lines_of
from investigator.debugging.masking import masked_value
from investigator.debugging.python.flow import Binding, Execution, Flow
from investigator.debugging.python.reruns import Reruns
from investigator.domain import wording
from investigator.domain.recorded_run import RunResult, StepPlace

_HAS_PARTS = re.compile(r"[)\]}]$")  # Such a value may have changed since it was written.
_DOUBTS = {"value": None, "part": "it changed a part of the value", "holder": "it stored the object that holds it"}


@dataclass
class PythonDebugger:
    result: RunResult
    trace: Trace
    sources: Mapping[str, str]  # Masked.
    reruns: Reruns
    open_masker: Callable[[], Masker]  # Raises Refused.
    _answers: dict[str, Answer] = field(default_factory=dict, init=False)

    @property
    def end(self) -> int:
        return self.reruns.end

    @property
    def files(self) -> list[str]:
        return list(self.sources)

    def stack(self, step: int) -> list[StepPlace]:
        self._check(step)
        places: list[StepPlace] = []
        event: int | None = step
        while event is not None and len(places) < MOST_FRAMES:
            function = self.trace.function(event)
            places.append(
                StepPlace(step=event, file=function.file, line=self.trace.line(event), function=function.name)
            )
            event = self._as_a_step(self.trace.caller(event))
        return places

    def previous(self, step: int) -> int | None:
        self._check(step)
        return self.trace.previous_line(step)

    def source(self, file: str) -> list[str]:
        return lines_of(self.sources, file)

    def value(self, step: int, expression: str) -> str:
        self._check(step)
        (answer,) = self._ask(Question(step, "value", parse_expression(expression)))
        if answer.value is None:
            raise self._refusal(expression, "read", answer)
        return masked_value(self.masker, expression, answer.value)

    def values(self, steps: Sequence[int], expression: str) -> list[str | None]:
        path = parse_expression(expression)
        answers = self.reruns.ask([Question(step, "value", path) for step in steps]).answers
        if answers and all(answer.value is None for answer in answers):
            raise self._refusal(expression, "read", answers[0])
        shown = {value: self._shown(expression, value) for value in {answer.value for answer in answers}}
        return [shown[answer.value] for answer in answers]

    def runs(self, file: str, line: int) -> list[int]:
        statements = enumerate(self.flow.statements.get(file, ()))
        index = next((index for index, one in statements if one.first <= line <= one.last), None)
        if index is None or self.flow.statements[file][index].kind == "definition":
            raise InputError(f"{file}:{line} is no statement that a call runs; name a line of the function's body")
        starts = self.flow.starts_of(file, index)
        if any(self.trace.stream_of(start) != self.trace.stream_of(self.end) for start in (*starts[:1], *starts[-1:])):
            raise Refused(f"{file}:{line} ran in another thread, and the order between threads is not recorded")
        return starts

    def last_write(self, step: int, expression: str) -> Write | None:
        self._check(step)
        path = parse_expression(expression)
        binding = self.flow.binding(step, root_of(path) or "")
        # What a variable was bound to is read in the same rerun, since the steps alone tell where.
        bound = _around(binding.execution, path) if binding and binding.execution and path[0] == "name" else []
        answer, *_ = self._ask(Question(step, "writers", path), *bound)
        if not answer.writers and answer.value is None and not (path[0] == "name" and (binding or self.reruns.refusal)):
            raise self._refusal(expression, "followed", answer)
        ran = ((self.flow.execution_at(writer.event), writer) for writer in answer.writers)
        # A statement writes after the functions that it calls.
        last = max(((one, writer) for one, writer in ran if one), key=lambda pair: pair[0].end, default=None)
        if binding and (last is None or (path[0] == "name" and _time(binding) >= last[0].end)):
            return self._binding_of(binding, path, answer, last[0].start if last else None)
        return self._write_of(*last, expression, answer) if last else None

    @cached_property
    def masker(self) -> Masker:
        return self.open_masker()

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.trace, self.reruns.statements)

    def _write_of(self, execution: Execution, writer: Writer, expression: str, answer: Answer) -> Write:
        written = execution.statement.writes[writer.position]
        holder, is_added = _spelt(written.holder), written.method == "append"
        item = _spelt(_item_of(written)) if writer.is_certain and not is_added else None
        target, before, value = item or written.text, writer.before, answer.value
        if writer.is_certain and writer.role == "value":
            follow, target = item, f"{target}[-1]" if is_added else target
            if item and (_HAS_PARTS.search(value or "") or (writer.overwrote and before is None)):
                before, after = self._change(execution, item)
                value = after if value and _HAS_PARTS.search(value) else value
            value = REMOVED if answer.is_missing else value
        else:
            follow = item if item and writer.role == "holder" else holder
            before, value = self._change(execution, item or holder)
            target = item or holder or target
        if written.rebound_before:  # Its spelling meant another object then.
            before = writer.before
        if written.rebound_after:
            value = None if written.method else writer.after
        doubt = _DOUBTS[writer.role] if writer.is_certain else "it changed that object, and which part is not known"
        before, value = (self._shown(expression, self._shown(target, text)) for text in (before, value))
        target, follow = self.masker.text(target), self.masker.text(follow or "")
        return Write(execution.start, target, value, before, doubt, follow, self._inside(execution))

    def _change(self, execution: Execution, spelling: str | None) -> list[str | None]:
        """What it reads as before the statement, and after it."""
        if spelling is None:
            return [None, None]
        before, after = self._ask(*_around(execution, parse_expression(spelling)))
        return [before.value, REMOVED if before.value and after.is_missing else after.value]

    def _binding_of(self, binding: Binding, path: Expression, answer: Answer, changed: int | None) -> Write | None:
        """Of the variable that the path begins with."""
        name, execution = root_of(path) or "", binding.execution
        at = execution.start if execution else self._as_a_step(self.trace.caller(binding.event))
        doubt = None if binding.is_certain else "several closures have this variable, and this is the latest one's"
        if (refusal := self.reruns.refusal) and answer.refused == refusal:
            doubt = f"only the steps show this write, and values are refused: {refusal}"
        before, value = None, answer.value
        if path[0] != "name":
            doubt = "no write to that part was seen: it came with the object or its class, or a library wrote it"
            value = None
        elif execution:
            before, value = self._change(execution, name)
            if changed is None and None not in (value, answer.value) and value != REMOVED and value != answer.value:
                doubt = doubt or "its value has changed since, by a library or through globals()"
        before, value = self._shown(name, before), self._shown(name, value)
        if at is None:
            return None
        if execution:
            return Write(at, name, value, before, doubt, inside=self._inside(execution), changed=changed)
        function = self.trace.function(binding.event).name
        argument = self._argument(binding.event, name)
        passed = self.masker.text(_spelt(argument and _rooted(path, argument)) or "")
        return Write(at, f"the parameter {name} of {function}", value, None, doubt, passed, changed=changed)

    def _argument(self, call: int, name: str) -> Expression | None:
        """The caller's spelling of a parameter."""
        passed = self.flow.arguments(call, name)
        argument = passed[0] if len(passed) == 1 else None
        return parse_expression(argument.text) if argument and _can_be_read(argument.text) else None

    def _inside(self, execution: Execution) -> int | None:
        last = self.trace.previous_line(execution.end)
        return last if last is not None and self.trace.frame(last) != execution.frame else None

    def _shown(self, expression: str, value: str | None) -> str | None:
        return value and masked_value(self.masker, expression, value)

    def _refusal(self, expression: str, verb: str, answer: Answer) -> Refused:
        return Refused(self.masker.text(f"{wording.one_line(expression, 80)} cannot be {verb}: {answer.refused}"))

    def _ask(self, *questions: Question) -> list[Answer]:
        """In one rerun, or in none if they were asked before."""
        if new := [question for question in questions if repr(question) not in self._answers]:
            answers = self.reruns.last_writers(*new) if new[0].kind == "writers" else self.reruns.ask(new).answers
            self._answers |= zip(map(repr, new), answers, strict=True)
        return [self._answers[repr(question)] for question in questions]

    def _as_a_step(self, event: int | None) -> int | None:
        """The frame's last line, at or before this event."""
        if event is None:
            return None
        own = self.trace.events_of(self.trace.frame(event))
        earlier = own[: own.searchsorted(event, side="right")][::-1]
        return next((int(one) for one in earlier if self.trace.kinds[one] == FIRST_LINE), None)

    def _check(self, step: int) -> None:
        is_known = 0 <= step < len(self.trace.events) and (step == self.end or self.trace.kinds[step] == FIRST_LINE)
        if not is_known or (step > self.end and self.trace.stream_of(step) == self.trace.stream_of(self.end)):
            raise NoSuchStep(step, self.end)


def parse_expression(text: str) -> Expression:
    """Raises InputError."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        tree = None
    runs_code = tree is None or any(isinstance(node, ast.Call | ast.Await) for node in ast.walk(tree))
    path = None if runs_code else expression_of(tree)
    if path is None or root_of(path) is None:
        allowed = "only names, attributes and subscripts are read, as in cache['a'].price, and nothing is called"
        raise InputError(f"{wording.one_line(text, 80)!r} is no expression that can be read: {allowed}")
    return path


def _can_be_read(text: str) -> bool:
    try:
        return bool(parse_expression(text))
    except InputError:
        return False


def _around(execution: Execution, path: Expression) -> list[Question]:
    return [Question(event, "value", path) for event in (execution.start, execution.end)]


def _item_of(written: Target) -> Expression | None:
    match written.attribute:
        case ["constant", str(name)]:  # By setattr.
            return ["attribute", written.holder, name]
    return written.target


def _rooted(path: Expression, root: Expression) -> Expression | None:
    """With this in place of its variable. None if a key is a variable too, which means nothing in another frame."""
    if path[0] == "name":
        return root
    holder = _rooted(path[1], root) if path[0] == "attribute" or path[2][0] == "constant" else None
    return holder and [path[0], holder, path[2]]


def _time(binding: Binding) -> int:
    return binding.execution.end if binding.execution else binding.event


def _spelt(path: Expression | None) -> str | None:
    """As `parse_expression` takes it. None for one that calls something."""

    def text(part: Expression) -> str:
        match part:
            case ["name", name]:
                return str(name)
            case ["constant", value]:
                return repr(value)
            case ["attribute", holder, name]:
                return f"{text(holder)}.{name}"
            case ["item", holder, key]:
                return f"{text(holder)}[{text(key)}]"
            case ["operation", ",", *parts]:
                return f"({', '.join(map(text, parts))}{',' * (len(parts) == 1)})"
            case ["operation", operator, left, right]:
                return f"({text(left)} {operator} {text(right)})"
        return "call()"

    return ast.unparse(ast.parse(spelling)) if path and _can_be_read(spelling := text(path)) else None
