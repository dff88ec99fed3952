"""Ending a process that has overrun."""

import signal
import time
from contextlib import suppress

import psutil

_ORPHAN_SECONDS = 60


def kill_tree(pid: int) -> None:
    """Its descendants would live on, and keep their connections open. `pid` is a child that was not yet waited for."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                process.kill()


def end_if_orphaned(kill_at: float | None) -> None:
    """A parent that has died kills no one, so the kernel ends this process soon after it would have. None cancels."""
    signal.setitimer(signal.ITIMER_REAL, 0 if kill_at is None else max(kill_at - time.monotonic(), 0) + _ORPHAN_SECONDS)
