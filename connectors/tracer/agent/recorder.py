"""Recording the events of the project's own code, with what a rerun needs to be checked against.

Functions are imported by name, since the program may patch `open`, `os` or `time`.
"""

import gc
import sys
import threading
from _thread import RLock, get_ident
from array import array
from contextlib import suppress
from os import O_NONBLOCK, O_RDONLY, close, readlink
from os import open as open_path
from time import monotonic
from types import CodeType, FrameType
from typing import Any

from .digest import deep_digest, digest
from .exceptions import Exceptions
from .greenlets import Greenlets
from .job import Job
from .output import Output
from .skipping import start_skipping, stop_skipping
from .stream import CAN_LOAD_COMPILED, FIRST_LINE, RAISE, Function, Stream, Trace

if CAN_LOAD_COMPILED:
    with suppress(ImportError):
        from .compiled_stream import Stream

_IS_A_FUNCTION = 0x01
_RESUMABLE = 0x20 | 0x80 | 0x200  # Generators, coroutines and asynchronous generators.
_DIGEST_EVERY = 16, 4096  # The factor by which a line's digests grow apart, and the most runs between two.
_ALL_DIGESTED = 5000  # The first events, which in a small program are all.
_MOST_READINGS = 1_000_000
_FLUSH_EVERY, _SUMMARY_SECONDS = 100_000, 2


def _real_path(name: str) -> str:
    try:
        descriptor = open_path(name, O_RDONLY | O_NONBLOCK)
    except (OSError, ValueError):
        return ""
    try:
        return readlink(f"/proc/self/fd/{descriptor}")
    finally:
        close(descriptor)


class Recorder:
    """The observer of each thread's stream."""

    followed: dict[FrameType, Any] | None = None

    def __init__(self, job: Job, out: str) -> None:
        self.thread = get_ident()
        self._exceptions = Exceptions(self._path_of)
        self.raised = self._exceptions.raised
        self.main = Stream(self, 0)
        self._root, self._files, self._most = job["root"], job["files"], job["most_events"]
        self._output = Output(out)
        self._streams = [self.main]
        self._first_tracer: Trace = self._first_call_in_a_thread
        self._tracers = {id(self._first_tracer)}  # Any other is the program's own.
        self._greenlets = Greenlets(self._first_tracer)
        self._paths: dict[str, str | None] = {}
        self._known: dict[int, tuple[Function, CodeType]] = {}
        self._blocks: dict[tuple[str, str, int, int], tuple[int, array[int]]] = {}
        self._apart: list[int] = []  # For each number, how often it came between its last two digests.
        self._lock = RLock()  # A signal may come while it is held.
        self._restarts: list[int] = []
        self._threads_from: int | None = None
        self._flushed = self._readings = 0
        self._is_over = self._is_cut = self._is_replaced = False

    def begin(self) -> None:
        self._save(is_whole=False)  # It shows that a process which crashes was Python.
        gc.collect()  # So that a rerun collects at the same steps, though it began with more to read.
        threading.settrace(self._first_tracer)
        self._install(self.main)
        start_skipping(self._path_of)

    def note_thread(self) -> None:
        """One that the project starts may change its values, also if it runs only a library's code."""
        frame: FrameType | None = sys._getframe()
        while frame and self._path_of(frame.f_code.co_filename) is None:
            frame = frame.f_back
        if frame and self._threads_from is None:
            self._threads_from = self.main.position

    def resume(self) -> None:
        """Python drops a tracer that fails, as at the recursion limit. Test runners read the clock between tests."""
        if (tracer := sys.gettrace()) is not None:
            self._is_replaced |= id(tracer) not in self._tracers
        elif not self._is_over:
            self._restarts.append(self.main.position)
            frame: FrameType | None = sys._getframe()
            while frame:
                frame.f_trace, frame = None, frame.f_back
            self.main.install()

    def note_clock(self, name: str, reading: float) -> None:
        if self._readings < _MOST_READINGS and not self._is_over:
            self._readings += 1
            self._output.clock.append((self.main.position, name, reading))

    def abandon(self) -> None:
        self._is_over = True
        stop_skipping()
        threading.settrace(None)
        sys.settrace(None)

    def finish(self) -> None:
        if not self._is_over:
            if get_ident() == self.thread:
                self.resume()
            self.abandon()
            self._save(is_whole=not self._is_cut)

    def function_of(self, code: CodeType) -> Function | None:
        if known := self._known.get(id(code)):
            return known[0]
        self._greenlets.notice()
        path = self._path_of(code.co_filename)
        if path is None or not (lines := [line for _, _, line in code.co_lines() if line]):  # An empty file has none.
            return None
        first = min(code.co_firstlineno, *lines)
        key = path, code.co_qualname, first, max(lines) - first + 1
        with self._lock:
            if key not in self._blocks:
                self._blocks[key] = len(self._apart), array("i", [1] * (FIRST_LINE + key[3]))
                self._apart += self._blocks[key][1]
        base, left = self._blocks[key]
        is_copy = sys.version_info < (3, 13) and code.co_flags & _IS_A_FUNCTION
        copied = (*code.co_varnames, *code.co_cellvars, *code.co_freevars) if is_copy else ()
        function = Function(base, first, bool(code.co_flags & _RESUMABLE), copied, code.co_name, left, bytes(len(left)))
        return self._known.setdefault(id(code), (self._watching(function, path), code))[0]

    def note_exception(self, stream: Stream, frame: FrameType, raised: Any) -> None:
        self._exceptions.note(stream, frame, raised)

    def leave(self, stream: Stream, frame: FrameType) -> int:
        kind, found = self._exceptions.leave(stream, frame, wants_digest=self._threads_from is None)
        if found is not None:
            self._output.digests.extend((stream.position, found))
        return kind

    def sample(self, stream: Stream, frame: FrameType, function: Function, place: int, argument: Any) -> int:
        """Runs at an event's first time, and then ever more seldom."""
        self._greenlets.notice()
        if self._threads_from is None:
            error = self._exceptions.error if place == RAISE else ""
            found = deep_digest(frame, error) if error else digest(frame, None if place == RAISE else argument)
            self._output.digests.extend((stream.position - 1, found))
        total = stream.position if len(self._streams) == 1 else sum(one.position for one in self._streams)
        if total - self._flushed > _FLUSH_EVERY and not self._is_over:
            self._keep_up(total)
        if self._is_over:
            sys.settrace(None)
        if stream.position < _ALL_DIGESTED and self._threads_from is None:
            return 1
        number = function.base + place
        self._apart[number] = min(self._apart[number] * _DIGEST_EVERY[0], _DIGEST_EVERY[1])
        return self._apart[number]

    def visit(self, frame: FrameType, function: Function, place: int, argument: Any) -> bool:
        """Only a rerun asks for visits."""
        return False

    def _watching(self, function: Function, path: str) -> Function:
        return function

    def _first_call_in_a_thread(self, frame: FrameType, event: str, argument: Any) -> Trace | None:
        if self._path_of(frame.f_code.co_filename) is None:
            return None
        with self._lock:
            self._threads_from = self.main.position if self._threads_from is None else self._threads_from
            self._streams.append(stream := Stream(self, len(self._streams)))
        return self._install(stream)(frame, event, argument)  # type: ignore[no-any-return]

    def _install(self, stream: Stream) -> Trace:
        self._tracers.add(id(tracer := stream.install()))
        return tracer

    def _path_of(self, name: str) -> str | None:
        """From the root, for a file of the project's own."""
        if name not in self._paths:
            path = _real_path(name).removeprefix(f"{self._root}/")
            self._paths[name] = path if path in self._files else None
        return self._paths[name]

    def _keep_up(self, total: int) -> None:
        """A process that is killed leaves most of its steps."""
        self._flushed, self._is_cut = total, total > self._most
        if self._is_cut:
            self.finish()
        elif monotonic() - self._saved_at > _SUMMARY_SECONDS:
            self._save(is_whole=False)
        else:
            with self._lock:
                self._output.flush(self._streams)

    def _save(self, **more: object) -> None:
        with self._lock:
            self._saved_at = monotonic()
            self._output.flush(self._streams)
            summary = {
                "python": sys.executable,
                "functions": [(base, *key) for key, (base, _) in self._blocks.items()],
                "restarts": self._restarts,
                "escapes": self._exceptions.escapes,
                "threads_from": self._threads_from,
                "is_replaced": self._is_replaced,
            }
            self._output.summarize(summary | more)
