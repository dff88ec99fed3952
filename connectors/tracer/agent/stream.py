"""Turning each call, line, return and exception of one thread into a number.

A function has a block of numbers, from its `base`: one for each kind of event but lines, and then one for each line.
This runs at every step, so `compiled_stream.c` does the same in C. This one is for where that cannot be loaded.
"""

import sys
from array import array
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple, Protocol

CALL, RETURN, RAISE, UNWIND, FIRST_LINE = range(5)
CAN_LOAD_COMPILED = sys.implementation.name == "cpython" and "t" not in getattr(sys, "abiflags", "")  # With the GIL.

Trace = Callable[[FrameType, str, Any], Any]


class Function(NamedTuple):
    """The compiled stream reads these by position."""

    base: int
    first_line: int
    is_resumable: bool
    copied: tuple[str, ...]  # Its variables, if `f_locals` is a copy of them.
    name: str
    left: "array[int]"  # For each number of its block, how often it comes until its next sample.
    watched: bytes  # For each, whether it is always visited.


class Observer(Protocol):
    """A stream calls it only for the few events that need more than their number."""

    raised: dict[FrameType, Any]  # These end through `leave`.
    followed: dict[FrameType, Any] | None  # All of their events are visited. With None, no event at all is.

    def function_of(self, code: CodeType) -> Function | None:
        """None for a library's code. The observer keeps the function, and the code with it."""

    def note_exception(self, stream: "Stream", frame: FrameType, raised: Any) -> None: ...

    def leave(self, stream: "Stream", frame: FrameType) -> int:
        """RETURN or UNWIND."""

    def sample(self, stream: "Stream", frame: FrameType, function: Function, place: int, argument: Any) -> int:
        """How often this place in the block comes until its next sample."""

    def visit(self, frame: FrameType, function: Function, place: int, argument: Any) -> bool:
        """Whether it has read the frame's variables."""


class Stream:
    def __init__(self, observer: Observer, number: int) -> None:
        self.number = number
        self.stop = sys.maxsize  # Each event from this one on is visited, except calls.
        self._observer = observer
        self._events, self._resumed, self._taken = array("I"), array("I"), 0
        self._known: dict[int, tuple[int, Trace, bool]] = {}
        self._foreign: set[str] = set()
        self._first_calls: dict[int, int] = {}
        self._entering = self._tracer_of_calls()

    @property
    def position(self) -> int:
        """Of its next event."""
        return self._taken + len(self._events)

    def install(self) -> Trace:
        """In this thread. Returns what `sys.gettrace` then gives."""
        sys.settrace(self._entering)
        return self._entering

    def take(self) -> tuple[bytes, bytes]:
        """What is new: the events, and for each generator that resumed, the stream, that call and its first call."""
        events, resumed = self._events.tobytes(), self._resumed.tobytes()
        count, triples = len(events) // 4, len(resumed) // 4
        del self._events[:count], self._resumed[:triples]
        self._taken += count
        return events, resumed

    def _tracer_of_calls(self) -> Trace:
        append, known, foreign, first_calls = self._events.append, self._known, self._foreign, self._first_calls

        def entering(frame: FrameType, event: str, argument: Any) -> Trace | None:
            code = frame.f_code
            if code.co_filename in foreign:
                return None
            if (own := known.get(id(code))) is None:
                if (function := self._observer.function_of(code)) is None:
                    foreign.add(code.co_filename)
                    return None
                own = known[id(code)] = function.base, self._tracer_of(function), function.is_resumable
            if own[2]:
                if frame.f_trace is not None and (first := first_calls.get(id(frame))) is not None:
                    self._resumed.extend((self.number, self.position, first))
                else:
                    first_calls[id(frame)] = self.position
            append(own[0])
            return own[1]

        return entering

    def _tracer_of(self, function: Function) -> Trace:
        base, first_line, _, _, _, left, watched = function
        observer, events, offset = self._observer, self._events, FIRST_LINE - first_line
        raised, followed = observer.raised, observer.followed

        def trace(frame: FrameType, event: str, argument: Any) -> None:
            if event == "line":
                if (place := offset + frame.f_lineno) < FIRST_LINE:  # Generated code may have a line 0.
                    return
            elif event == "return":
                place = observer.leave(self, frame) if frame in raised else RETURN
            else:
                observer.note_exception(self, frame, argument)
                place = RAISE
            events.append(base + place)
            left[place] -= 1
            if left[place] <= 0:
                left[place] = observer.sample(self, frame, function, place, argument)
            if followed is not None and (watched[place] or frame in followed or self.position > self.stop):
                observer.visit(frame, function, place, argument)

        return trace
