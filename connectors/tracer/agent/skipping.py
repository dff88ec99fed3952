"""The test runner and the standard library run with no tracing, and so at full speed, until they call other code.

Python 3.11.2 calls a warm `__getitem__` past the hook that finds the project's frames, and 3.13.0 an `__init__`. So
other libraries are traced, which may drive the project in that way, and so are the standard collections.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

from .stream import CAN_LOAD_COMPILED

_NEWEST_TESTED = (3, 14)
_STANDARD, _AGENT = f"{os.path.dirname(os.__file__)}/", f"{os.path.dirname(__file__)}/"
_COLLECTIONS = ("<frozen _collections_abc>", f"{_STANDARD}_collections_abc.py", f"{_STANDARD}collections/")
_RUNNER = ("_pytest", "pytest", "pluggy")

_compiled = None
if CAN_LOAD_COMPILED and sys.version_info[:2] <= _NEWEST_TESTED:
    with suppress(ImportError):
        from . import compiled_skipping

        _compiled = compiled_skipping


def start_skipping(is_own: Callable[[str], object]) -> None:
    if _compiled:
        _compiled.start(lambda file: _is_the_runners(file) and not is_own(file))


def stop_skipping() -> None:
    if _compiled:
        _compiled.stop()


def _is_the_runners(file: str) -> bool:
    _, is_installed, inside = file.rpartition("-packages/")
    if is_installed:
        return inside.partition("/")[0] in _RUNNER
    return file.startswith((_STANDARD, _AGENT, "<frozen ")) and not file.startswith(_COLLECTIONS)
