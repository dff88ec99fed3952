"""Which exception failed the command, and in which of its processes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from connectors.tracer.agent.stream import FIRST_LINE
from connectors.tracer.models import Escape
from connectors.tracer.trace import Trace

_NO_FAILURE = re.compile(r"(Skipped|SkipTest|XFailed|SystemExit: (0|None)|SystemExit$|CancelledError)\b")
_REPORTS_A_FAILURE = re.compile(r"^(?:FAILED|ERROR|FAIL)\b.*|^_+ .* _+$|.*\.py::.* (?:FAILED|ERROR)", re.MULTILINE)


@dataclass(frozen=True)
class Failure:
    process: int
    event: int
    error: str | None  # None where no exception was seen, and the event is only the last step.
    test: str | None = None  # The function that the exception left, if the runner names it as failed.


def find_failure(traces: Mapping[int, Trace], output: str, has_passed: bool, tests: Collection[str] = ()) -> Failure:
    """The first of `tests`, or else of those that the runner names.

    Libraries catch many exceptions that leave the project's code.
    """
    named = set(re.findall(r"\w+", " ".join(tests or _REPORTS_A_FAILURE.findall(output))))
    candidates = [(process, trace, escape) for process, trace in traces.items() for escape in failures_in(trace)]

    def rank(process: int, trace: Trace, escape: Escape) -> tuple[bool, bool, bool, bool, int, int]:
        function = trace.function(trace.stream_start(escape.stream) + escape.left)
        is_named = function.name.rpartition(".")[2] in named
        is_printed = escape.error[:60] in output
        is_exit = escape.error.startswith("SystemExit")
        order = -escape.left if is_named else escape.left
        return is_named, is_printed and not is_exit, not is_exit, not escape.stream, -process, order

    if has_passed or not candidates:
        process = max(traces, key=lambda process: len(traces[process].events))
        return Failure(process, _last_step(traces[process]), None)
    process, trace, escape = max(candidates, key=lambda candidate: rank(*candidate))
    start = trace.stream_start(escape.stream)
    name = trace.function(start + escape.left).name.rpartition(".")[2]
    return Failure(process, start + escape.raised, escape.error, name if name in named else None)


def failures_in(trace: Trace) -> list[Escape]:
    lengths = trace.summary.lengths
    known = (one for one in trace.summary.escapes if one.stream < len(lengths) and one.left < lengths[one.stream])
    return [escape for escape in known if 0 <= escape.raised <= escape.left and not _NO_FAILURE.match(escape.error)]


def _last_step(trace: Trace) -> int:
    last = (trace.summary.lengths[0] or len(trace.events)) - 1
    return last if trace.kinds[last] == FIRST_LINE else trace.previous_line(last) or last
