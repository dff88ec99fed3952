"""Between two tests, the test runner and the standard library run with no tracing, and so at their usual speed.

No other library does. Some versions of Python call a `__getitem__` or an `__init__` past the hook that finds the
project's frames, and only these two can be trusted not to drive the project's logic in that way.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

from .stream import CAN_LOAD_COMPILED

_NEWEST_TESTED = (3, 14)
_STANDARD, _AGENT = f"{os.path.dirname(os.__file__)}/", f"{os.path.dirname(__file__)}/"
_RUNNER = ("_pytest", "pytest", "pluggy")

_compiled = None
if CAN_LOAD_COMPILED and sys.version_info[:2] <= _NEWEST_TESTED:
    with suppress(ImportError):
        from . import compiled_skipping

        _compiled = compiled_skipping


def start_skipping(is_own: Callable[[str], object]) -> None:
    if _compiled and not _has_greenlets():
        _compiled.start(lambda file: _is_the_runners(file) and not is_own(file))


def stop_skipping() -> None:
    if _compiled:
        _compiled.stop()


def notice_new_code() -> None:
    if _has_greenlets():
        stop_skipping()


def _has_greenlets() -> bool:
    """They go on with a frame without evaluating it anew."""
    return "greenlet" in sys.modules


def _is_the_runners(file: str) -> bool:
    _, is_installed, inside = file.rpartition("-packages/")
    if is_installed:
        return inside.partition("/")[0] in _RUNNER
    return file.startswith((_STANDARD, _AGENT, "<frozen "))
