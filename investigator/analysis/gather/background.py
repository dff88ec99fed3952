"""Running a source's queries a few at a time."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from typing import TypeVar

from connectors.core.errors import SourceError
from connectors.core.http.deadline import settle
from investigator.domain.time_limit import current_limit

CONCURRENCY = 4  # For each source. It may be struggling in the very outage that we are looking at.
DEADLINE_FACTOR = 1.5  # Of the timeout, for a whole batch, whose queries wait for each other.
_BRIEF_SECONDS = 3
# Of an investigation's time that is left. A source that hangs must leave some for the others, and for the analysis.
_SHARE_OF_A_BATCH, _LEAST_SECONDS_A_BATCH = 1 / 3, 1

Answer = TypeVar("Answer")


def batch_seconds() -> float:
    return max(current_limit().seconds_left * _SHARE_OF_A_BATCH, _LEAST_SECONDS_A_BATCH)


def briefly(ask: Callable[[], Answer]) -> Answer | None:
    """For what only refines an investigation, and is not worth a long wait."""
    return brief_result(in_background([ask])[0])


def promptly(ask: Callable[[], Answer]) -> Answer:
    """The same, where a failure is worth telling. Raises SourceError."""
    try:
        return in_background([ask])[0].result(_BRIEF_SECONDS)
    except TimeoutError:
        raise SourceError.timed_out(_BRIEF_SECONDS) from None


def brief_result(future: Future[Answer]) -> Answer | None:
    try:
        return future.result(_BRIEF_SECONDS)
    except (SourceError, TimeoutError):
        return None


def in_background(jobs: Sequence[Callable[[], Answer]]) -> list[Future[Answer]]:
    """Inside an investigation, those that have not ended after `batch_seconds` fail with SourceError."""
    futures: list[Future[Answer]] = [Future() for _ in jobs]
    waiting = iter(list(zip(jobs, futures, strict=True)))  # A list's iterator gives each job to only one thread.

    def work() -> None:
        for job, future in waiting:
            if future.done():
                return
            settle(future, job)

    def give_up(seconds: float) -> None:
        reason = "had not answered in its share of the investigation's time (limits.max_seconds)"
        for future in wait(futures, seconds).not_done:
            with suppress(InvalidStateError):
                future.set_exception(SourceError(reason, down=True))

    if jobs and math.isfinite(seconds := batch_seconds()):
        threading.Thread(target=give_up, args=(seconds,), daemon=True).start()
    # Daemon threads, unlike an executor's, do not keep the process alive while a source hangs.
    for _ in range(min(CONCURRENCY, len(jobs))):
        threading.Thread(target=work, daemon=True).start()
    return futures
