"""Random numbers come from a seed, and a rerun is given the recorded readings of the clock."""

import _random
import gc
import os
import posix
import sys
import time
import warnings
from _thread import get_ident
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any

from .recorder import Recorder

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
_UNITS = {"": 1, "_ns": 10**9}
_UTCNOW = (  # As Python words it, since a project's filters go by that.
    "datetime.datetime.utcnow() is deprecated and scheduled for removal in a future version. "
    "Use timezone-aware objects to represent datetimes in UTC: datetime.datetime.now(datetime.UTC)."
)


class Builtin:
    """Unlike a function, it does not become a method when a class keeps it, as in `timer = time.time`."""

    def __init__(self, real: Any, call: Callable[..., Any]) -> None:
        self._call, self.__name__, self.__qualname__ = call, real.__name__, real.__name__
        self.__module__, self.__doc__ = real.__module__, real.__doc__

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._call(*arguments, **named)

    def __reduce__(self) -> str:
        return str(self.__name__)


def pin_random(seed: int) -> None:
    real, stream, owner = os.urandom, _random.Random(seed), (os.getpid(), get_ident())

    def urandom(size: int) -> bytes:
        if (os.getpid(), get_ident()) != owner or size <= 0:
            return real(size)
        return stream.getrandbits(8 * size).to_bytes(size, "little")

    os.urandom = posix.urandom = Builtin(real, urandom)
    import random

    random._urandom = os.urandom  # type: ignore[attr-defined]
    seed_with = random.Random.seed

    def seed_from_urandom(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_with(self, int.from_bytes(os.urandom(16), "little") if a is None else a, version)

    random.Random.seed = seed_from_urandom  # type: ignore[method-assign]
    random.seed = random._inst.seed
    random.seed()


class Clock:
    """Readings are kept by the event at which they were taken, so a library that polls shifts no later one."""

    def __init__(self, recorder: Recorder, recorded: list[tuple[int, str, float]] | None, seconds_back: int) -> None:
        self._recorder, self._is_replay = recorder, recorded is not None
        self._left: dict[tuple[int, str], list[float]] = {}
        # The preloaded library sets back only the time of day, since the kernel ends waits by the others.
        steady = ((name + unit, scale) for name in ("monotonic", "perf_counter") for unit, scale in _UNITS.items())
        self._behind: dict[str, float] = {name: -seconds_back * scale for name, scale in steady}
        for event, name, reading in reversed(recorded or ()):
            self._left.setdefault((event, name), []).append(reading)

    def install(self) -> None:
        if PathFinder.find_spec("_time_machine"):  # It takes the clocks for C functions, and writes into them.
            return
        for name in (name + unit for name in _CLOCKS for unit in _UNITS):
            setattr(time, name, self._pinned(name, getattr(time, name)))
        now, localtime, strftime = time.time, time.localtime, time.strftime
        for name in ("localtime", "gmtime", "ctime"):
            setattr(time, name, _defaulting(getattr(time, name), now))
        time.strftime = Builtin(strftime, lambda form, *at: strftime(form, *(at or [localtime(now())])))
        asctime = time.asctime
        time.asctime = Builtin(asctime, lambda *at: asctime(*(at or [localtime(now())])))
        _pin_datetime(now)

    def _pinned(self, name: str, real: Callable[..., float]) -> Builtin:
        recorder = self._recorder

        def read(*arguments: Any) -> float:
            reading = real(*arguments)
            if get_ident() != recorder.thread:
                return reading + self._behind.get(name, 0)
            recorder.resume()
            if not self._is_replay:
                recorder.note_clock(name, reading)
            elif left := self._left.get((recorder.main.position, name)):
                self._behind[name] = left[-1] - reading
                return left.pop()
            return reading + self._behind.get(name, 0)

        return Builtin(real, read)


def _defaulting(real: Callable[[float], Any], now: Callable[[], float]) -> Builtin:
    return Builtin(real, lambda seconds=None: real(now() if seconds is None else seconds))


def _pin_datetime(now: Callable[[], float]) -> None:
    """They read the clock in C. A subclass would change `type(...)` and pickles, so the types themselves change."""
    from datetime import UTC, date, datetime

    own, of_a_date = (gc.get_referents(kind.__dict__)[0] for kind in (datetime, date))
    from_timestamp = own["fromtimestamp"]  # Not a subclass's.

    def utcnow(kind: type[datetime]) -> Any:
        if sys.version_info >= (3, 12):
            warnings.warn(_UTCNOW, DeprecationWarning, stacklevel=2)
        return datetime.replace(from_timestamp(kind, now(), UTC), tzinfo=None)

    for names, name, pinned in (
        (own, "now", lambda kind, tz=None: from_timestamp(kind, now(), tz)),
        (own, "utcnow", utcnow),
        (of_a_date, "today", lambda kind: kind.fromtimestamp(time.time())),  # Python's own sees a patch of that.
    ):
        pinned.__name__, pinned.__qualname__ = name, names[name].__qualname__  # By which it is pickled.
        names[name] = classmethod(pinned)
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
