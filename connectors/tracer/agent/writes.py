"""Which statement last wrote each attribute and item. It goes by the object, so any name for it will do."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, NamedTuple

from .values import (
    MISSING,
    SCALARS,
    Expression,
    Key,
    Missing,
    Reader,
    Unreadable,
    fields,
    is_collection,
    is_data,
    is_plain_key,
    own_fields,
    parts,
    quick_reader,
    read,
    show,
)

_MOST_OBJECTS, _MOST_WRITERS, _MOST_COMPARED = 200, 12, 100

_COMPUTED = object()  # As by a property, so nothing shows whether it has changed since.

Before = tuple[Any, Key | None, Any, list[int] | None]  # The object, the key, its old value, or else its contents.


class Write(NamedTuple):
    event: int
    line: int  # The number of that event.
    index: int  # type: ignore[assignment]  # Among its statement's writes.
    before: Any
    after: Any
    is_shared: bool  # The object that it changed had been stored in another.


class Writer(NamedTuple):
    role: str
    write: Write
    is_certain: bool

    def told(self) -> list[Any]:
        """Only a value that cannot change is still as it was."""
        role, write, is_certain = self
        before, after = (show(value) if type(value) in SCALARS else None for value in (write.before, write.after))
        return [role, write.event, write.index, is_certain, write.before is not MISSING, before, after, write.is_shared]


class _History:
    __slots__ = ("by_key", "by_line", "holder", "unkeyed")

    def __init__(self, holder: Any) -> None:
        self.holder = holder  # Or another object could get its id.
        self.by_key: dict[Key, Write] = {}
        self.by_line: dict[int, Write] = {}
        self.unkeyed: Write | None = None


class WriteLog:
    def __init__(self) -> None:
        self._histories: dict[int, _History] = {}
        self._stored: dict[int, Write] = {}  # By the id of an object, the write that put it where it is.
        self._readers: dict[tuple[int, str], tuple[Callable[[Any], Any] | None, type]] = {}

    def before(self, reader: Reader, write: dict[str, Any]) -> Before | None:
        """As far as it can be read before the statement runs."""
        if write["rebound_before"]:
            return None
        try:
            holder, key = _location(reader, write)
        except Unreadable:
            return None
        if key is None:
            return holder, key, MISSING, _contents(holder)
        return holder, key, MISSING if write["method"] == "append" else self._or_missing(holder, key), None

    def after(self, write: dict[str, Any], known: Before, event: int, line: int, index: int) -> None:
        holder, key, before, contents = known
        if type(holder) in SCALARS or (write["method"] and not is_collection(holder)):
            return  # A method of the program's own has its own lines.
        after = self._or_missing(holder, key) if key else MISSING
        if key and write["method"] in ("setdefault", "pop") and before is after:
            return
        if not key and contents is not None and contents == _contents(holder):
            return  # As in `items += []`, which must not hide the write that did change it.
        history = self._histories.get(id(holder))
        if key and write["is_conditional"]:
            last = history and history.by_key.get(key)
            if before is after or (last and last.after is after):
                return
        if history is None:
            history = self._histories[id(holder)] = _History(holder)
        history.by_line[line] = made = Write(event, line, index, before, after, id(holder) in self._stored)
        if key:
            if (old := history.by_key.get(key)) and old.after is not after:
                self._stored.pop(id(old.after), None)  # Or it would live longer than in the recorded run.
            if (
                type(after) not in SCALARS
                and after is not MISSING
                and after is not _COMPUTED
                and id(after) not in self._stored
            ):
                self._stored[id(after)] = Write(event, line, index, MISSING, after, False)
            history.by_key[key] = made
        else:
            history.unkeyed = made

    def writers(self, reader: Reader, expression: Expression, deep: bool) -> list[Writer]:
        """Of the value itself, then of its parts, and else of what holds it. Raises Unreadable."""
        found = []
        if expression[0] in ("attribute", "item"):
            holder, key = reader.location(expression)
            value = self._or_missing(holder, key)
            found = self._of_location(holder, key, value, "value")
            if not found and key[0] == "attribute" and key[1] not in fields(holder):  # Its class may have it.
                owner = next((base for base in type(holder).__mro__ if key[1] in vars(base)), None)
                found = self._of_location(owner, key, value, "value")
        else:
            value = reader.value(expression)
            if expression[0] == "name" and (module := reader.module_of(expression[1])):
                found = self._of_location(module, ("attribute", expression[1]), value, "value")
                found = [one for one in found if one.is_certain]
        if value is not MISSING and value is not _COMPUTED and is_data(value):
            found += self._of_parts(value, _MOST_OBJECTS if deep else 1)
        while not any(one.role in ("value", "holder") for one in found) and expression[0] in ("attribute", "item"):
            expression = expression[1]
            if expression[0] in ("attribute", "item"):
                holder, key = reader.location(expression)
                found += self._of_holder(holder, key)
        return found

    def _or_missing(self, holder: Any, key: Key) -> Any:
        if key[0] == "attribute" and type(key[1]) is str:
            # By its id, since a metaclass may have its own hash.
            if (known := self._readers.get(place := (id(type(holder)), key[1]))) is None:
                known = self._readers[place] = quick_reader(type(holder), key[1]), type(holder)
            if known[0]:
                return known[0](holder)
        try:
            return read(holder, key)
        except Missing:
            return MISSING
        except Unreadable:
            return _COMPUTED

    def _of_holder(self, holder: Any, key: Key) -> list[Writer]:
        """An object that was copied here with others, as by a comprehension, goes back to where it was stored."""
        value = self._or_missing(holder, key)
        stored = self._stored.get(id(value))
        return self._of_location(holder, key, value, "holder") or ([Writer("holder", stored, True)] if stored else [])

    def _of_location(self, holder: Any, key: Key, value: Any, role: str) -> list[Writer]:
        places = [(holder, key)] if is_plain_key(key[1]) else []
        if key[0] == "attribute":
            places.append((own_fields(holder), ("item", key[1])))  # It may be written through `__dict__`.
        found = [(history, its) for one, its in places if (history := self._histories.get(id(one)))]
        keyed = _latest(history.by_key.get(its) for history, its in found)
        if keyed and keyed.after is value and value is not _COMPUTED:
            return [Writer(role, keyed, True)]
        # It has changed since, by a call that names no key, or in code that is not the project's.
        latest = _latest([keyed, *(history.unkeyed for history, _ in found)])
        return [Writer(role, latest, False)] if latest else []

    def _of_parts(self, value: Any, most: int) -> list[Writer]:
        latest: dict[int, Write] = {}
        for holder in _objects_in(value, most):
            for history in filter(None, map(self._histories.get, (id(holder), id(own_fields(holder))))):
                for line, write in history.by_line.items():
                    latest[line] = max(latest.get(line, write), write, key=lambda one: one.event)
        newest = sorted(latest.values(), key=lambda write: -write.event)
        return [Writer("part", write, True) for write in newest[:_MOST_WRITERS]]


def _latest(writes: Iterable[Write | None]) -> Write | None:
    return max(filter(None, writes), key=lambda write: write.event, default=None)


def attributes_in(value: Any) -> list[str]:
    """Of all the objects whose writes count as those of its parts."""
    objects = _objects_in(value, _MOST_OBJECTS) if is_data(value) else []
    return list({name for one in objects for name in fields(one) if type(name) is str})


def _objects_in(value: Any, most: int) -> list[Any]:
    """Itself and its parts, the nearest first."""
    found, seen = [value], {id(value)}
    for holder in found:
        for _, part in islice(parts(holder), most) if len(found) < most else ():
            if id(part) not in seen and is_data(part):
                seen.add(id(part))
                found.append(part)
    return found


def is_found_late(write: dict[str, Any], known: Before) -> bool:
    """An appended item's index, and a private attribute's full name, are known only once it is set."""
    key = known[1]
    return write["method"] == "append" or bool(key and key[0] == "attribute" and str(key[1])[:2] == "__")


def found_late(reader: Reader, write: dict[str, Any], known: Before | None) -> Before | None:
    """None if it cannot be read, or if nothing was appended."""
    if write["rebound_after"]:
        return known and (known[0], None, MISSING, None)
    try:
        holder, key = _location(reader, write)
    except Unreadable:
        return None
    if known and write["method"] == "append" and known[0] is holder and known[1] == key and key:
        return None
    return holder, key, *(known[2:] if known else (MISSING, None))


def _location(reader: Reader, write: dict[str, Any]) -> tuple[Any, Key | None]:
    try:
        if name := write.get("attribute"):
            return reader.value(write["holder"]), ("attribute", reader.value(name))
        if write["target"]:
            holder, key = reader.location(write["target"])
            is_shifted = write["method"] == "pop" and not isinstance(holder, dict)
            return holder, key if is_plain_key(key[1]) and not is_shifted else None
    except Unreadable:
        pass
    return reader.value(write["holder"]), None


def _contents(holder: Any) -> list[int] | None:
    """Of a small collection. The parts themselves would be kept alive."""
    if type(holder) not in (list, set, deque, dict, defaultdict) or len(holder) > _MOST_COMPARED:
        return None
    return [*map(id, holder), *map(id, holder.values() if isinstance(holder, dict) else ())]
