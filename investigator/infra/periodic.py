"""A thread that does one thing again and again, whatever goes wrong."""

import logging
import threading
from collections.abc import Callable

from investigator.infra.db.database import OUTAGES

_log = logging.getLogger(__name__)

_AFTER_A_FAILURE_SECONDS = 1


class PeriodicTask:
    def __init__(self, name: str, work: Callable[[], float | None], stop_seconds: float = 5) -> None:
        """`work` returns the seconds until its next turn, or None after its last."""
        self._work, self._stop_seconds = work, stop_seconds
        self._wake, self._stop = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        """Waits for a turn that is under way."""
        self._stop.set()
        self._join(self._stop_seconds)

    def _join(self, seconds: float) -> None:
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(seconds)

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                seconds = self._work()
            except OUTAGES:  # The heartbeat tells of it, once.
                seconds = _AFTER_A_FAILURE_SECONDS
            except Exception:
                _log.exception("The %s failed", self._thread.name)
                seconds = 10 * _AFTER_A_FAILURE_SECONDS
            if seconds is None:
                return
            self._wake.wait(seconds)
            self._wake.clear()
