"""Running the program again, to answer questions about its values. The caller compares the two runs' events."""

import ast
import sys
from signal import SIGKILL, raise_signal
from types import FrameType
from typing import Any

from .exceptions import YIELDS
from .job import Job, RerunJob, WatchedStatement
from .recorder import Recorder
from .stream import FIRST_LINE, RAISE, RETURN, UNWIND, Function, Trace
from .values import Expression, Missing, Reader, Unreadable, first_difference, is_hashing, read, show
from .writes import WriteLog, Writer, attributes_in, found_late, is_found_late


class Rerun(Recorder):
    def __init__(self, job: Job, rerun: RerunJob, out: str) -> None:
        self._statements, self._questions, self._end = rerun["statements"], rerun["questions"], rerun["end"]
        self._reading_from, self._all_reads_from = rerun["reading_from"], rerun["all_reads_from"]
        # From each such event on, questions need what functions return, until their own.
        spans = [(asked[1], event) for event, some in self._questions.items() for _, _, asked in some]
        self._returns_until = dict(sorted((since, event) for since, event in spans if since is not None))
        self._stops = sorted({*self._questions, *self._returns_until, self._end}, reverse=True)
        self._by_number: dict[int, WatchedStatement] = {}
        self._log = WriteLog()
        self._answers: dict[int, dict[str, Any]] = {}
        self._reads: dict[Any, list[Any]] = {}
        self.followed: dict[FrameType, tuple[int, int, WatchedStatement, list[Any]]] = {}
        self._returned: dict[str, tuple[int, Any]] = {}  # By a function's name, its last return and the value.
        self._last_asking = -1  # The last event at which a question that has begun needs those.
        self._waiting: set[FrameType] = set()  # The frames whose statements need them.
        super().__init__(job, out)
        self.main.stop = min(self._stops[-1], self._reading_from)
        sys.setrecursionlimit(sys.getrecursionlimit() + rerun["more_depth"])

    def finish(self) -> None:
        if not self._is_over:  # A forked child ends in its own way.
            self.abandon()
            self._save(is_whole=True, answers=self._answers, reads=list(self._reads.values()))
            raise_signal(SIGKILL)  # Nothing that follows is asked about.

    def visit(self, frame: FrameType, function: Function, place: int, argument: Any) -> bool:
        index, number = self.main.position - 1, function.base + place
        has_read = frame in self.followed and self._continue(frame, place, argument)
        is_wanted = function.watched[place] or index >= self._reading_from
        if is_wanted and number in self._by_number and frame not in self.followed:
            self._begin(frame, index, number, self._by_number[number])
            has_read = True
        while index >= self._stops[-1]:
            self._stop(frame, self._stops.pop(), None if place == RAISE else argument)
            has_read = True
        if self._waiting or index < self._last_asking:
            self.main.stop = 0
            if place in (RETURN, UNWIND):
                self._returned[function.name] = index, argument
                if frame.f_code.co_argcount == 1:
                    self._returned[f".{function.name}"] = index, argument
        elif self.main.stop <= index:
            self.main.stop = min(self._stops[-1], self._reading_from)
            self._returned.clear()  # Or the values would live longer than in the recorded run.
        return has_read

    def _watching(self, function: Function, path: str) -> Function:
        if not (by_line := self._statements.get(path)):
            return function
        watched = bytearray(function.watched)
        # A lambda or a comprehension is on the lines of the statement around it, and makes none of its writes.
        is_anonymous = function.name.startswith("<") and function.name != "<module>"
        for place in range(FIRST_LINE, len(watched)):
            if statement := by_line.get(function.first_line + place - FIRST_LINE):
                self._by_number[function.base + place] = statement | {"writes": []} if is_anonymous else statement
                watched[place] = bool(statement["writes"]) and not is_anonymous
        return function._replace(watched=bytes(watched))

    def _first_call_in_a_thread(self, frame: FrameType, event: str, argument: Any) -> Trace | None:
        if self._path_of(frame.f_code.co_filename) is not None:
            self.note_thread()
            self.finish()  # No later value would be trusted.
        return None

    def _begin(self, frame: FrameType, index: int, number: int, statement: WatchedStatement) -> None:
        reader = Reader(frame)
        if index >= self._reading_from:
            self._note_reads(reader, index, number, statement, is_after=False)
        known = [self._log.before(reader, write) for write in statement["writes"]]
        if known or statement["has_late_reads"]:
            self.followed[frame] = index, number, statement, known
        if None in known or (statement["has_late_reads"] and index >= self._reading_from):
            self._waiting.add(frame)

    def _continue(self, frame: FrameType, place: int, argument: Any) -> bool:
        """Whether it has read the frame's variables."""
        index, number, statement, known = self.followed[frame]
        if place >= FIRST_LINE:
            if statement["first"] < statement["last"] and statement["first"] <= frame.f_lineno <= statement["last"]:
                return False
        elif argument[0] is StopIteration if place == RAISE else frame.f_code.co_code[frame.f_lasti] == YIELDS:
            return False
        del self.followed[frame]
        self._waiting.discard(frame)
        is_reading = statement["has_late_reads"] and index >= self._reading_from
        reader = self._reader_since(frame, index) if is_reading or None in known else None
        if reader and is_reading:
            self._note_reads(reader, index, number, statement, is_after=True)
        for position, write in enumerate(statement["writes"] if place != RAISE else ()):
            before = known[position]
            if before is None or is_found_late(write, before):
                reader = reader or Reader(frame)
                before = found_late(reader, write, before)
            if before:
                self._log.after(write, before, index, number, position)
        return reader is not None

    def _reader_since(self, frame: FrameType, start: int) -> Reader:
        recent = self._returned.items()
        return Reader(frame, {name: value for name, (index, value) in recent if index > start})

    def _note_reads(self, reader: Reader, index: int, number: int, statement: WatchedStatement, is_after: bool) -> None:
        """Far from the end, a line keeps one read for each line that wrote what it read."""
        is_near = index >= self._all_reads_from
        for position, one in enumerate(statement["reads"]):
            if one["is_late"] == is_after:
                try:
                    writers = self._log.writers(reader, one["expression"], deep=index > self._end - 200)
                except Unreadable:
                    continue
                if writers:
                    key = (index, position) if is_near else (number, position, writers[0].write.line)
                    self._reads[key] = [index, position, _told(writers)]

    def _stop(self, frame: FrameType, index: int, argument: Any) -> None:
        self._last_asking = max(self._last_asking, self._returns_until.get(index, -1))
        for number, kind, question in self._questions.get(index, ()) if index == self.main.position - 1 else ():
            try:
                self._answers[number] = self._answer(frame, kind, question, argument)
            except Unreadable as why:
                self._answers[number] = _refusal(why)
        if index == self._end:
            self.finish()

    def _answer(self, frame: FrameType, kind: str, question: Any, argument: Any) -> dict[str, Any]:
        if is_hashing(frame):
            raise Unreadable("a hash may follow from an address, which differs in each run")
        if kind == "returned":
            return {"value": show(argument)}
        expression, since = question
        reader = Reader(frame) if since is None else self._reader_since(frame, since)
        if kind == "value":
            return {"value": show(reader.value(expression))}
        if kind == "writers":
            writers = _told(self._log.writers(reader, expression, deep=True))
            try:
                value = reader.value(expression)
            except Unreadable as why:
                return {"writers": writers} | _refusal(why)
            return {"writers": writers, "value": show(value), "attributes": attributes_in(value)}
        return self._difference(reader, *expression)

    def _difference(self, reader: Reader, *sides: Expression) -> dict[str, Any]:
        """Where the two sides of an assertion differ, and who wrote that part of each."""
        if sides[0][0] == sides[1][0] == "call" and sides[0][1] == sides[1][1]:
            raise Unreadable("only one result of a function is kept")
        values = [_literal(side[1]) if side[0] == "literal" else reader.value(side) for side in sides]
        keys, found = first_difference(*values) or [], []
        for side, whole in zip(sides, values, strict=True):
            path, value = ["constant", whole], whole
            for kind, key in keys:
                path, value = [kind, path, key if kind == "attribute" else ["constant", key]], read(value, (kind, key))
            is_own = side[0] not in ("literal", "constant")
            writers = self._log.writers(reader, path if keys else side, deep=True) if is_own else []
            found.append({"value": show(value), "writers": _told(writers)})
        return {
            "path": "".join(f".{key}" if kind == "attribute" else f"[{key!r}]" for kind, key in keys),
            "sides": found,
        }


def _refusal(why: Unreadable) -> dict[str, Any]:
    return {"refused": str(why), "is_missing": isinstance(why, Missing)}


def _told(writers: list[Writer]) -> list[list[Any]]:
    return [writer.told() for writer in writers]


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError):
        raise Unreadable("it would have to be computed") from None
