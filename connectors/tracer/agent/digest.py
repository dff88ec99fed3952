"""A number that sums up a frame's values. The same steps prove little, since other values can take them too."""

from collections.abc import Iterable, Iterator
from itertools import islice
from types import FrameType
from typing import Any

from .values import fields, is_address, is_collection, is_data, is_hashing, own_fields, parts, without_addresses

_MOST_VARIABLES, _MOST_GLOBALS, _MOST_ITEMS, _MOST_OF_A_FAILURE = 24, 200, 6, 3000
# Their objects hold the state of the test runner, which no failure is about.
_RUNNERS = ("_pytest", "pluggy", "unittest", "doctest", "logging", "threading", "asyncio", "weakref", "_weakrefset")

Globals = dict[str, Any]


def digest(frame: FrameType, returned: object) -> int:
    """A quick one, of the variables and the newest of their parts."""
    if is_hashing(frame):
        return 0
    variables = frame.f_locals
    found: list[object] = []
    if variables is frame.f_globals:  # A module has hundreds, and the newest are those that its lines have just set.
        newest = list(islice(_newest(variables), _MOST_GLOBALS))
        _add(found, newest, 0)
        values = newest[:_MOST_ITEMS]
    else:
        values = _by_name(variables)[:_MOST_VARIABLES]
    _add(found, (returned, *values), 2)
    return hash(tuple(found)) & 0xFFFF_FFFF


def deep_digest(frame: FrameType, error: str, *modules: Globals) -> int:
    """Where an exception is, since that is what will be asked about.

    Many are caught, so whole modules count only once it has left the project's code.
    """
    own = [] if frame.f_locals is frame.f_globals else _by_name(frame.f_locals)
    used = {name: frame.f_globals[name] for name in frame.f_code.co_names if name in frame.f_globals}
    values = [*own, *(value for names in (used, *modules) for value in _newest(names))]
    found: list[object] = [without_addresses(error)]
    seen = set()
    for value in values:
        if not is_data(value):
            _add(found, (value,), 0)
        elif id(value) not in seen and len(values) < _MOST_OF_A_FAILURE and not _is_a_runners(value):
            seen.add(id(value))
            if issubclass(type(value), (set, frozenset)):  # Its order may follow addresses.
                _add(members := list[object](), (part for _, part in parts(value)), 0)
                found.append(frozenset(members))
            else:
                inner = (part for _, part in parts(value)) if is_collection(value) else fields(value).values()
                values += islice(inner, _MOST_OF_A_FAILURE // 3)
    return 0 if is_hashing(frame) else hash(tuple(found)) & 0xFFFF_FFFF


def _newest(names: Globals) -> Iterator[Any]:
    """Without Python's own, such as its record of warnings, which the garbage collector's timing decides."""
    return (value for name, value in reversed(names.items()) if str(name)[:2] != "__")


def _by_name(variables: dict[str, Any]) -> list[Any]:
    """Their own order depends on when they were last looked at."""
    return [variables[name] for name in sorted(variables, key=str)]


def _is_a_runners(value: object) -> bool:
    return str(type(value).__module__).partition(".")[0] in _RUNNERS


def _add(found: list[object], values: Iterable[Any], depth: int) -> None:
    for value in values:
        kind = type(value)
        if kind is str:
            found.append(without_addresses(value) if "0x" in value or "..." in value or "id=" in value else value)
        elif kind is int:
            if value < 2**42 or not (is_address(value) or is_address(value << 4)):  # Or an object's hash.
                found.append(value)
        elif kind is bool or kind is bytes or (kind is float and value == value):
            found.append(value)
        elif not depth or value is None:
            continue
        elif kind is list or kind is tuple:
            found.append(len(value))
            _add(found, value[-_MOST_ITEMS:], depth - 1)
        elif kind is dict:
            found.append(len(value))
            _add(found, islice(reversed(value.values()), _MOST_ITEMS), depth - 1)
        elif depth > 1 and is_data(value) and not _is_a_runners(value):
            _add(found, islice(own_fields(value).values(), _MOST_VARIABLES), 0)
