"""One limit on a whole request. A socket's timeout starts afresh with each byte, and a resolver has none."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from connectors.core.errors import SourceError

Result = TypeVar("Result")


class Cancelled(SourceError):
    """The client was closed. This is no sign that the server is down."""

    def __init__(self) -> None:
        super().__init__("was given up on, since its client was closed")


def settle(future: Future[Result], work: Callable[[], Result]) -> None:
    """Give it the work's result or its error, unless it has been given up on."""
    with suppress(InvalidStateError):
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds
        self._sockets: set[socket.socket] = set()
        self._lock = threading.Lock()

    def left(self) -> float:
        """Raises TimeoutError once no time is left."""
        if (seconds := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds

    def run(self, work: Callable[[], Result], future: Future[Result] | None = None) -> Result:
        """Raises what the work raises, or TimeoutError. Setting an exception on `future` ends it early."""
        future = future or Future()
        # Not a pool's thread, which the interpreter would wait for at exit.
        threading.Thread(target=settle, args=(future, work), name="deadline", daemon=True).start()
        try:
            return future.result(self.left())
        except Cancelled:
            self._end = 0  # So that work which has yet to connect goes no further.
            raise
        finally:
            with self._lock:
                for watched in self._sockets:
                    with suppress(OSError):
                        watched.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def watching(self, descriptor: int) -> Iterator[None]:
        """Hang up this socket when time runs out, so that work which was given up on ends too."""
        with socket.socket(fileno=os.dup(descriptor)) as duplicate:
            with self._lock:
                self.left()
                self._sockets.add(duplicate)
            try:
                yield
            finally:
                with self._lock:
                    self._sockets.remove(duplicate)


class InFlight:
    """The requests that one client has under way. Each ends at its deadline, or when the client is closed."""

    def __init__(self) -> None:
        self.is_closed = False
        self._futures: set[Future[Any]] = set()
        self._lock = threading.Lock()

    def run(self, seconds: float, work: Callable[[Deadline], Result]) -> Result:
        """Raises what the work raises, TimeoutError or Cancelled."""
        deadline, future = Deadline(seconds), Future[Result]()
        with self._lock:
            if self.is_closed:
                raise Cancelled
            self._futures.add(future)
        try:
            return deadline.run(lambda: work(deadline), future)
        finally:
            with self._lock:
                self._futures.remove(future)

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            for future in self._futures:
                with suppress(InvalidStateError):
                    future.set_exception(Cancelled())
