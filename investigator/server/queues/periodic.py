"""A thread that does one thing again and again, whatever goes wrong."""

import logging
import threading
from collections.abc import Callable

from investigator.infra.db.database import OUTAGES

_log = logging.getLogger(__name__)

_AFTER_A_FAILURE_SECONDS = 1
_STOP_SECONDS = 5


class PeriodicTask:
    def __init__(self, name: str, work: Callable[[], float]) -> None:
        """`work` returns the seconds until its next turn."""
        self._work, self._wake, self._stopping = work, threading.Event(), False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(_STOP_SECONDS)

    def _run(self) -> None:
        while not self._stopping:
            seconds: float = _AFTER_A_FAILURE_SECONDS
            try:
                seconds = self._work()
            except OUTAGES:
                pass  # The heartbeat tells of it, once.
            except Exception:
                _log.exception("The %s failed", self._thread.name)
                seconds *= 10
            self._wake.wait(seconds)
            self._wake.clear()
