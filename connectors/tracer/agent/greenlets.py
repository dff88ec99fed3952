"""A greenlet has a stack of its own, so it gets its own tracer, as a thread does."""

import sys
from _thread import _local
from typing import Any
from weakref import WeakKeyDictionary

from .skipping import stop_skipping
from .stream import Trace


class Greenlets:
    def __init__(self, first_tracer: Trace) -> None:
        self._first_tracer = first_tracer
        self._tracers: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
        self._in_thread = _local()

    def notice(self) -> None:
        """To be called soon after each import."""
        if "greenlet" not in sys.modules or hasattr(self._in_thread, "previous"):
            return
        stop_skipping()  # A switch goes on with a frame past the hook.
        if (module := sys.modules.get("greenlet._greenlet")) and hasattr(module, "settrace"):
            self._in_thread.previous = module.settrace(self._switch)

    def _switch(self, event: str, greenlets: tuple[Any, Any]) -> None:
        origin, target = greenlets
        self._tracers[origin] = sys.gettrace()
        sys.settrace(self._tracers.get(target, self._first_tracer))
        if self._in_thread.previous:
            self._in_thread.previous(event, greenlets)
