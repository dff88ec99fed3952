"""Where each exception was raised, and where it left the project's code. One of the latter is the failure."""

from collections.abc import Callable
from opcode import opmap
from types import FrameType
from typing import Any

from .digest import Globals, deep_digest
from .stream import RETURN, UNWIND, Stream
from .values import describe_error

YIELDS = opmap["YIELD_VALUE"]
_ENDS = {YIELDS, opmap["RESUME"], opmap["RETURN_VALUE"], opmap.get("RETURN_CONST")}
_CONTROL_FLOW = (StopIteration, StopAsyncIteration, GeneratorExit)
_MOST_ESCAPES, _MOST_DIGESTS = 2000, 200

Origin = tuple[int, int]  # The stream and the event that raised an exception.
Escape = tuple[int, int, int, int, str]  # Its origin, the stream and the event at which it left, and its text.


class _Escapes:
    def __init__(self) -> None:
        self.kept: list[Escape] = []  # The first and the last.
        self.digests = 0


class Exceptions:
    def __init__(self, path_of: Callable[[str], str | None]) -> None:
        self.raised: dict[FrameType, tuple[Origin, str]] = {}
        self.error = ""  # The latest, unless it only ended a loop or a generator.
        self._path_of = path_of
        self._origins: dict[int, Origin] = {}  # By an exception's id.
        self._raised_in: Globals = {}  # The module of the latest.
        # Those that a library catches for the project, as `in` does for a mapping, may be enough to hide the others.
        self._outer, self._inner = _Escapes(), _Escapes()

    @property
    def escapes(self) -> list[Escape]:
        return [*self._outer.kept, *self._inner.kept]

    def note(self, stream: Stream, frame: FrameType, raised: Any) -> None:
        _, error, traceback = raised
        self.error = "" if isinstance(error, _CONTROL_FLOW) else describe_error(error)
        if not self.error:
            return
        inner = traceback and traceback.tb_next
        while inner and not self._is_own(inner.tb_frame):
            inner = inner.tb_next
        if not inner or id(error) not in self._origins:
            self._origins[id(error)], self._raised_in = (stream.number, stream.position), frame.f_globals
        origin = self._origins[id(error)]
        for kept in (self._outer.kept, self._inner.kept):
            if kept and kept[-1][:2] == origin:
                kept.pop()  # It only went through a library, and may yet be caught.
        self.raised[frame] = origin, self.error

    def leave(self, stream: Stream, frame: FrameType, wants_digest: bool) -> tuple[int, int | None]:
        """RETURN or UNWIND, and a digest if this may be the failure."""
        origin, error = self.raised.pop(frame)
        kind = RETURN if frame.f_code.co_code[frame.f_lasti] in _ENDS else UNWIND
        # A subtest's failure is caught inside its test.
        if (frame.f_back and self._is_own(frame.f_back)) or not (kind == UNWIND or error.startswith("AssertionError")):
            return kind, None
        own = self._inner if self._is_under_a_function(frame) else self._outer
        own.kept.append((*origin, stream.number, stream.position, error))
        del own.kept[_MOST_ESCAPES // 2 : -_MOST_ESCAPES // 2]
        if not wants_digest or own.digests >= _MOST_DIGESTS:
            return kind, None
        own.digests += 1
        return kind, deep_digest(frame, error, frame.f_globals, self._raised_in)

    def _is_under_a_function(self, frame: FrameType) -> bool:
        """Of the project's. A module may be there only to start the test runner."""
        below = frame.f_back
        while below and not (self._is_own(below) and below.f_code.co_name != "<module>"):
            below = below.f_back
        return below is not None

    def _is_own(self, frame: FrameType) -> bool:
        return self._path_of(frame.f_code.co_filename) is not None
