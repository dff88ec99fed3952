"""Ending a process that has overrun."""

from contextlib import suppress

import psutil


def kill_tree(pid: int) -> None:
    """Its descendants would live on, and keep their connections open. `pid` is a child that was not yet waited for."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                process.kill()
