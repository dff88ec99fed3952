"""Running a source's queries a few at a time."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

from connectors.core.errors import SourceError

CONCURRENCY = 4  # For each source. It may be struggling in the very outage that we are looking at.
DEADLINE_FACTOR = 1.5  # Of the timeout, for a whole batch, whose queries wait for each other.
_BRIEF_SECONDS = 3

Answer = TypeVar("Answer")


def briefly(ask: Callable[[], Answer]) -> Answer | None:
    """For what only refines an investigation, and is not worth a long wait."""
    try:
        return in_background([ask])[0].result(_BRIEF_SECONDS)
    except (SourceError, TimeoutError):
        return None


def in_background(jobs: Sequence[Callable[[], Answer]]) -> list[Future[Answer]]:
    """Daemon threads, unlike an executor's, do not keep the process alive while a source hangs."""
    futures: list[Future[Answer]] = [Future() for _ in jobs]
    waiting: queue.SimpleQueue[int] = queue.SimpleQueue()
    for index in range(len(jobs)):
        waiting.put(index)

    def work() -> None:
        while True:
            try:
                index = waiting.get_nowait()
            except queue.Empty:
                return
            try:
                futures[index].set_result(jobs[index]())
            except Exception as error:
                futures[index].set_exception(error)

    for _ in range(min(CONCURRENCY, len(jobs))):
        threading.Thread(target=work, daemon=True).start()
    return futures
