"""Values, from running the program again. They count only as far as that run is the recorded one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from connectors.tracer.models import Answer, Statement, Writer
from connectors.tracer.runs import Question, RerunPlan, Tracer
from connectors.tracer.trace import Trace
from investigator.debugging.python.watching import watched_for

_ABOUT_WRITES = ("writers", "difference")
_THREADS = "other threads or greenlets had begun to run, and they take turns differently in each run"
_UNPINNED = "so something is not pinned, such as a file, another process, an address or the garbage collector"


@dataclass(frozen=True)
class Rerun:
    answers: list[Answer]
    reads: Sequence[tuple[int, int, list[Writer]]] = ()


@dataclass
class Reruns:
    trace: Trace
    process: int
    end: int
    open_tracer: Callable[[], Tracer]  # Raises Refused.
    unfollowed: str | None = field(default=None, init=False)  # Why no write can be found, though values can.
    _diverged: str | None = field(default=None, init=False)
    _has_repeated: bool = field(default=False, init=False)

    @cached_property
    def statements(self) -> dict[str, list[Statement]]:
        """Raises Refused."""
        return self.open_tracer().statements(self.trace.summary.python, self.trace.files)

    def last_writers(self, question: Question, *others: Question) -> list[Answer]:
        """It watches only the statements that may matter, and all if that proves too few."""
        watched = watched_for(question.expression, self.trace, self.statements)
        answers = self.ask([question, *others], watched=watched.statements).answers
        return answers if watched.sufficed(answers[0]) else self.ask([question, *others]).answers

    def ask(
        self,
        questions: Sequence[Question],
        reading: range | None = None,
        all_reads_from: int = 0,
        watched: Mapping[str, Sequence[Statement]] | None = None,
    ) -> Rerun:
        """The first rerun goes on past the failure, since what differs may show only later.

        Digests are only samples, so a second rerun, at another time of day, must give each value too.
        """
        summary = self.trace.summary
        left = (one.left for one in summary.escapes if one.raised == self.end and one.raised_in == one.stream == 0)
        end = min(max(left, default=self.end), self._limit - 1)
        if self._has_repeated and not reading:
            end = min(end, max((question.event for question in questions), default=0))
        is_in_reach = any(question.event <= end for question in questions) or (reading and reading.start <= end)
        if self._diverged or not is_in_reach:
            return _refused(questions, self._diverged or _THREADS)
        plan = plain = RerunPlan(self.process, end, questions, {})
        if reading or any(question.kind in _ABOUT_WRITES for question in questions):
            if self.unfollowed:
                return self._without_writes(questions)
            reading_from = reading.start if reading else None
            plan = RerunPlan(self.process, end, questions, watched or self.statements, reading_from, all_reads_from)
        runs = self.open_tracer().rerun(summary, plan, *[replace(plain, is_before=True)] * bool(questions))
        reasons = [self._divergence(run, end) for run in runs]
        if plan is not plain and (reason := reasons.pop(0)):
            self.unfollowed = f"{reason}; or noting them kept an object alive that has a finalizer"
        self._diverged = next(filter(None, reasons), None)
        if self._diverged:
            return _refused(questions, self._diverged)
        if plan is not plain and self.unfollowed:
            return self._without_writes(questions)
        self._has_repeated, found = True, [run.summary for run in runs if run]
        unreached = Answer(refused=_THREADS if summary.threads_from is not None else "the rerun did not stop there")
        answers = ([one.answers.get(number, unreached) for one in found] for number in range(len(questions)))
        return Rerun([_agreed(*both) for both in answers], found[0].reads)

    @property
    def refusal(self) -> str | None:
        """Why values at the end cannot be read, as far as is known yet."""
        return self._diverged or (_THREADS if self.end >= self._limit else None)

    @property
    def _limit(self) -> int:
        summary = self.trace.summary
        return summary.lengths[0] if summary.threads_from is None else summary.threads_from

    def _without_writes(self, questions: Sequence[Question]) -> Rerun:
        values = iter(self.ask([question for question in questions if question.kind not in _ABOUT_WRITES]).answers)
        refused = Answer(refused=self.unfollowed)
        return Rerun([refused if question.kind in _ABOUT_WRITES else next(values) for question in questions])

    def _divergence(self, rerun: Trace | None, end: int) -> str | None:
        if rerun is None:
            return "a rerun did not get as far as the project's code"
        if (at := self._other_step(rerun, end)) is not None:
            return f"a rerun took other steps after {self._place(at - 1)}, {_UNPINNED}"
        own, length = self.trace, min(end + 1, rerun.summary.lengths[0])
        digests = set(map(tuple, rerun.digests.tolist()))
        unlike = (event for event, digest in own.digests.tolist() if event < length and (event, digest) not in digests)
        if (event := next(unlike, None)) is not None:
            return f"a rerun had other values at {self._place(event)}, {_UNPINNED}"
        return None if self._are_written(rerun.summary.writers, length) else "a rerun's answers are damaged"

    def _other_step(self, rerun: Trace, end: int) -> int | None:
        """The first event that is not as recorded."""
        own, other = self.trace, rerun.events[: rerun.summary.lengths[0]]
        length = min(end + 1, len(other))
        functions = zip(own.summary.functions, rerun.summary.functions, strict=False)
        # Numbers are given out as functions are first called, so the same one may mean another function.
        same = min((one.base for one, its in functions if one != its), default=len(own.line_of_number))
        if len(differs := np.flatnonzero((own.events[:length] != other[:length]) | (other[:length] >= same))):
            return int(differs[0])
        return length if length <= end and rerun.summary.threads_from is None else None

    def _are_written(self, writers: Sequence[Writer], length: int) -> bool:
        """Whether each is a write that its line has."""
        if any(writer.event >= length for writer in writers):
            return False
        for writer in {(self.trace.events[one.event], one.position): one for one in writers}.values():
            line, statements = (
                self.trace.line(writer.event),
                self.statements.get(self.trace.function(writer.event).file),
            )
            if not any(one.first <= line <= one.last and writer.position < len(one.writes) for one in statements or ()):
                return False
        return True

    def _place(self, event: int) -> str:
        return f"{self.trace.function(max(event, 0)).file}:{self.trace.line(max(event, 0))}"


def _refused(questions: Sequence[Question], why: str) -> Rerun:
    return Rerun([Answer(refused=why)] * len(questions))


def _agreed(first: Answer, second: Answer) -> Answer:
    values = [(answer.value, *(side.value for side in answer.sides)) for answer in (first, second)]
    return first if values[0] == values[1] else Answer(refused=f"two reruns gave different values, {_UNPINNED}")
