"""Which exception failed the command, and in which of its processes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from connectors.tracer.agent.stream import FIRST_LINE
from connectors.tracer.models import Escape
from connectors.tracer.trace import Trace

_NO_FAILURE = re.compile(r"(Skipped|SkipTest|XFailed|SystemExit: (0|None)|SystemExit$|CancelledError)\b")
_REPORTS_A_FAILURE = re.compile(r"^(?:FAILED|ERROR|FAIL)\b.*|^_+ .* _+$|.*\.py::.* (?:FAILED|ERROR)", re.MULTILINE)
_PYTEST_SUMMARY = re.compile(r"^(?:(?:FAILED|ERROR) \S+(?:::|\.py\b)|INTERNALERROR> \w+Error\b).*", re.MULTILINE)
_UNITTEST_SUMMARY = re.compile(r"^(?:FAIL|ERROR): \S+ \(.*", re.MULTILINE)
_UNITTEST_RAN = re.compile(r"^Ran \d+ tests? in ", re.MULTILINE)
_FAILED_SET_UP = re.compile(r"^_+ ERROR at (?:setup|teardown) of (?:\w+\.)*(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Failure:
    process: int
    event: int
    error: str | None  # None where no exception was seen, and the event is only the last step.
    test: str | None = None  # The function that failed, or whose fixture did, if the runner names it.
    # With no exception, the first failure that the runner names. It went on, so the last step is not that one's.
    reported: str | None = None


def find_failure(traces: Mapping[int, Trace], output: str, has_passed: bool, tests: Collection[str] = ()) -> Failure:
    """The first of `tests`, or else of those that the runner names.

    Libraries catch many exceptions that leave the project's code.
    """
    named = set(re.findall(r"\w+", " ".join(tests or _REPORTS_A_FAILURE.findall(output))))
    candidates = [(process, trace, escape) for process, trace in traces.items() for escape in failures_in(trace)]
    summary = _PYTEST_SUMMARY.search(output) or (_UNITTEST_RAN.search(output) and _UNITTEST_SUMMARY.search(output))

    def rank(process: int, trace: Trace, escape: Escape) -> tuple[bool, bool, bool, bool, int, int]:
        is_named = _test_of(trace, escape, named) is not None
        is_printed = escape.error[:60] in output
        is_exit = escape.error.startswith("SystemExit")
        # A runner goes on, and its later failures may only follow from the first. A program ends at its last.
        order = -escape.left if is_named or summary else escape.left
        return is_named, is_printed and not is_exit, not is_exit, not escape.stream, -process, order

    if summary:  # What the runner says nothing of failed no test.
        candidates = [one for one in candidates if _is_mentioned(one[2], output) or _test_of(*one[1:], named)]
    if has_passed or not candidates:
        process = max(traces, key=lambda process: len(traces[process].events))
        reported = summary[0] if summary and not has_passed else None
        return Failure(process, _last_step(traces[process]), None, reported=reported)
    process, trace, escape = max(candidates, key=lambda candidate: rank(*candidate))
    set_up = _FAILED_SET_UP.search(output)
    test = _test_of(trace, escape, named) or (set_up and set_up[1])
    return Failure(process, trace.stream_start(escape.raised_in) + escape.raised, escape.error, test)


def _test_of(trace: Trace, escape: Escape, named: Collection[str]) -> str | None:
    """The function that it left, or a test under that one's decorator or hook, if the runner names it."""
    if not named:
        return None
    left = trace.stream_start(escape.stream) + escape.left
    if (name := _name_at(trace, left)) in named:
        return name
    event: int | None = trace.stream_start(escape.raised_in) + escape.raised
    outermost = trace.call(left)
    while event is not None and event > outermost:
        if (name := _name_at(trace, event)).startswith("test") and name in named:
            return name
        event = trace.caller(event)
    return None


def _name_at(trace: Trace, event: int) -> str:
    return trace.function(event).name.rpartition(".")[2]


def _is_mentioned(escape: Escape, output: str) -> bool:
    """A short traceback has only the message of an assertion, and other messages may be printed in their own way."""
    kind, _, message = escape.error.partition(": ")
    return kind in output or bool(message and message[:40] in output)


def failures_in(trace: Trace) -> list[Escape]:
    lengths = trace.summary.lengths

    def is_recorded(stream: int, event: int) -> bool:
        return stream < len(lengths) and event < lengths[stream]

    return [
        escape
        for escape in trace.summary.escapes
        if is_recorded(escape.stream, escape.left) and is_recorded(escape.raised_in, escape.raised)
        if not _NO_FAILURE.match(escape.error)
    ]


def _last_step(trace: Trace) -> int:
    last = (trace.summary.lengths[0] or len(trace.events)) - 1
    return last if trace.kinds[last] == FIRST_LINE else trace.previous_line(last) or last
