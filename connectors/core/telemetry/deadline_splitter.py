"""Sharing one deadline among queries, each of which could use all of it."""

import math
import threading
import time
from typing import NamedTuple

_MARGIN = 0.85  # The last answers must be in before the caller gives up.
_UNANNOUNCED_SHARE = 0.1  # Of the timeout, since dozens of queries may follow.


class TimeSlice(NamedTuple):
    """On the monotonic clock."""

    fair: float  # From then on, a query returns what it has.
    last: float  # Until then, it may wait to have enough to use.


class DeadlineSplitter:
    def __init__(self, timeout_seconds: float) -> None:
        self._timeout = timeout_seconds
        self._waiting, self._at_once, self._deadline = 0, 1, 0.0
        self._lock = threading.Lock()

    def expect(self, queries: int, at_once: int, seconds: float) -> None:
        with self._lock:
            self._waiting, self._at_once, self._deadline = queries, at_once, time.monotonic() + seconds * _MARGIN

    def next_slice(self) -> TimeSlice:
        now = time.monotonic()
        with self._lock:
            if not self._waiting:
                return TimeSlice(now + self._timeout * _UNANNOUNCED_SHARE, now + self._timeout)
            # One round to spare, since each runs over a little.
            rounds = math.ceil(self._waiting / self._at_once) + 1
            self._waiting -= 1
            return TimeSlice(now + (self._deadline - now) / rounds, self._deadline)
