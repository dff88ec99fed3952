"""Reading and showing values without running any of the program's code.

An expression is a nested list, as `statements.expression_of` makes it.
"""

import gc
import operator
import re
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from types import (
    BuiltinFunctionType,
    FrameType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

Expression = list[Any]
Key = tuple[str, Any]  # `attribute` and a name, or `item` and a key.

SCALARS = (type(None), bool, int, float, complex, str, bytes)
_COLLECTIONS = (OrderedDict, dict, list, tuple, deque, set, frozenset)
_PLAIN_REPR = {"datetime", "decimal", "builtins"}, {"date", "datetime", "time", "timedelta", "Decimal", "range"}
_PLAIN_ZONES = ("builtins", "datetime", "zoneinfo")
_CODE = (type, ModuleType, FunctionType, BuiltinFunctionType, MethodType)
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod}
_MOST_ITEMS, _MOST_CHARACTERS = 20, 2000
# In an object's text or a mock's, and whole or as pytest shortens a text in its middle.
_ADDRESS = re.compile(
    r"\b0x[57af](?:[0-9a-f]{11}\b|[0-9a-f]{0,10}(?=\.\.\.))|(?<=\.\.\.)x?[0-9a-f]{1,12}(?=>)"
    r"|(?<=id=')(?:\d{14,15}(?='>)|\d+(?=\.\.\.))|(?<=\.\.\.)[id=']*\d+(?='>)"
)
_ADDRESSES = range(0x5500_0000_0000, 0x8000_0000_0000), range(0xAAAA_0000_0000, 0x1_0000_0000_0000)
_BASES_OF, _NAMES_OF = (vars(type)[name].__get__ for name in ("__mro__", "__dict__"))  # Past any metaclass.
MISSING: Any = object()


class Unreadable(Exception):
    """The message says why."""


class Missing(Unreadable):
    """There is no such variable, attribute or item."""


class Reader:
    """In one frame. `returned` holds what each function last returned, for expressions that the program ran.

    What may be a property's getter is also there with a dot before its name, since the setter has that name too.
    """

    def __init__(self, frame: FrameType, returned: dict[str, Any] | None = None) -> None:
        self._locals, self._globals, self._returned = frame.f_locals, frame.f_globals, returned or {}

    def value(self, expression: Expression) -> Any:
        kind = expression[0]
        if kind == "name":
            for scope in (self._locals, self._globals):
                if expression[1] in scope:
                    return scope[expression[1]]
            raise Missing(f"{expression[1]} is not defined at this step")
        if kind == "constant":
            return expression[1]
        if kind in ("attribute", "item"):
            holder, key = self.location(expression)
            try:
                return read(holder, key)
            except Unreadable:
                method = f".{key[1]}" if kind == "attribute" else "__getitem__"
                if method not in self._returned:
                    raise
                return self._returned[method]
        if kind == "call":
            return self._result(*expression[1:])
        parts = [self.value(part) for part in expression[2:]]
        if expression[1] == ",":
            return tuple(parts)
        if all(type(part) is int for part in parts) and (parts[1] or expression[1] in "+-*"):
            return _OPERATORS[expression[1]](*parts)
        raise Unreadable("only whole numbers are computed")

    def location(self, expression: Expression) -> tuple[Any, Key]:
        """The object that holds an attribute or an item, and which it is."""
        holder = self.value(expression[1])
        key = expression[2] if expression[0] == "attribute" else self.value(expression[2])
        if expression[0] == "attribute" and key.startswith("__") and not key.endswith("__"):
            key = next((name for name in fields(holder) if name.endswith(key)), key)
        elif type(key) is int and key < 0 and (kind := _builtin(holder)) in (list, tuple, deque):
            key += kind.__len__(holder)
        return holder, (expression[0], key)

    def module_of(self, name: str) -> Any:
        """The module that holds a global, which other modules may write as its attribute. Else None."""
        is_global = name not in self._locals or self._locals is self._globals
        return sys.modules.get(self._globals.get("__name__", "")) if is_global else None

    def _result(self, name: str, receiver: Expression | None, arguments: list[Expression | None]) -> Any:
        if name in self._returned:
            return self._returned[name]
        first = next(iter(arguments), None)
        if name in ("get", "setdefault") and receiver and first:
            return read(self.value(receiver), ("item", self.value(first)))
        if name == "len" and first and (kind := _builtin(value := self.value(first))):
            return kind.__len__(value)
        if None not in arguments and _is_cached(function := self._function(name, receiver)):
            given = tuple(map(self.value, filter(None, arguments)))
            return _item(function, given[0] if len(given) == 1 and type(given[0]) in (int, str) else given)
        raise Unreadable(f"{name} would have to be called")

    def _function(self, name: str, receiver: Expression | None) -> Any:
        try:
            return _attribute(self.value(receiver), name) if receiver else self.value(["name", name])
        except Unreadable:
            return None


def _is_cached(value: Any) -> bool:
    return type(value).__name__ == "_lru_cache_wrapper"


def _results(function: Any) -> dict[Any, Any]:
    """What `functools.cache` or `lru_cache` holds, by the arguments. Only the garbage collector is shown it."""
    held, wrapped = gc.get_referents(function), own_fields(function).get("__wrapped__")
    cache = next((one for one, following in pairwise(held) if following is wrapped and type(one) is dict), {})
    link = type(next(iter(cache.values()), None))
    if link.__name__ != "_lru_list_elem":
        return cache
    # With a limit, each entry is listed as its key, its result and the type of its link.
    entries = (held[start : start + 3] for start in range(1, 3 * len(cache), 3))
    return {key: result for key, result, kind in entries if kind is link and is_plain_key(key)}


def read(holder: Any, key: Key) -> Any:
    return _attribute(holder, key[1]) if key[0] == "attribute" else _item(holder, key[1])


def _attribute(holder: Any, name: str) -> Any:
    kind = type(holder)
    declared = _declared(kind, name)
    if type(_declared(kind, "__getattribute__")) is not WrapperDescriptorType:
        raise Unreadable(f"{kind.__name__} has its own __getattribute__, which is never called")
    if type(declared) in (MemberDescriptorType, GetSetDescriptorType) or type(declared).__name__ == "_tuplegetter":
        try:
            return declared.__get__(holder, kind)
        except AttributeError:
            raise Missing(f"{name} is not set at this step") from None
    if declared is MISSING or _declared(type(declared), "__set__") is MISSING:
        own = _declared(holder, name) if issubclass(kind, type) else own_fields(holder).get(name, MISSING)
        if own is not MISSING:
            return own
        if declared is MISSING:
            raise Missing(f"{kind.__name__} has no attribute {name} at this step")
        if type(declared) is FunctionType or _declared(type(declared), "__get__") is MISSING:
            return declared
    raise Unreadable(f"{name} is a property, and no code is called; read the attribute behind it")


def quick_reader(kind: type, name: str) -> Callable[[Any], Any] | None:
    """For an attribute in a slot or in the instance's dictionary, which gives MISSING while it is not set."""
    declared, dictionary = _declared(kind, name), _declared(kind, "__dict__")
    if issubclass(kind, type) or type(_declared(kind, "__getattribute__")) is not WrapperDescriptorType:
        return None
    if declared is MISSING and type(dictionary) is GetSetDescriptorType:
        return lambda holder: dict.get(dictionary.__get__(holder), name, MISSING)

    def in_its_slot(holder: Any) -> Any:
        try:
            return declared.__get__(holder)
        except AttributeError:
            return MISSING

    return in_its_slot if type(declared) is MemberDescriptorType else None


def _item(holder: Any, key: Any) -> Any:
    holder = _results(holder) if _is_cached(holder) else holder
    kind = _builtin(holder) or (type(holder) if type(holder) in (str, bytes, bytearray) else None)
    if kind is None or type(_declared(type(holder), "__getitem__")) is FunctionType:
        raise Unreadable(f"{type(holder).__name__} has no items that can be read without calling its code")
    if not is_plain_key(key):
        raise Unreadable(f"a key of type {type(key).__name__} cannot be compared without calling its code")
    try:
        found = dict.get(holder, key, MISSING) if issubclass(kind, dict) else kind.__getitem__(holder, key)
    except (IndexError, TypeError, AttributeError):
        found = MISSING
    if found is MISSING:
        raise Missing(f"there is no item {show(key)} at this step")
    return found


def is_plain_key(key: Any) -> bool:
    kind = type(key)
    if kind in SCALARS:
        return True
    if kind is tuple:
        return all(map(is_plain_key, key))
    return kind.__module__ == "enum" or _is_enum(kind) or type(_declared(kind, "__hash__")) is WrapperDescriptorType


def _is_enum(kind: type) -> bool:
    return type(kind).__module__ == "enum"


def _declared(kind: type, name: str) -> Any:
    for base in _BASES_OF(kind):
        if name in (own := _NAMES_OF(base)):
            return own[name]
    return MISSING


def own_fields(value: Any) -> dict[str, Any]:
    found = _declared(type(value), "__dict__")
    own = found.__get__(value) if type(found) in (GetSetDescriptorType, MemberDescriptorType) else None
    return own if type(own) is dict else {}


def fields(value: Any) -> dict[str, Any]:
    """An instance's own attributes, in its dictionary or its slots."""
    found = dict(own_fields(value))
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if type(slot) is MemberDescriptorType:
                try:
                    found[name] = slot.__get__(value)
                except AttributeError:
                    continue
    return found


def _builtin(value: Any) -> Any:
    kind = type(value)
    if kind is dict or kind is list:
        return kind
    return next((base for base in _COLLECTIONS if issubclass(kind, base)), None)


def is_collection(value: Any) -> bool:
    return _builtin(value) is not None


def is_data(value: Any) -> bool:
    """Whether it has parts that the program may write."""
    return type(value) not in SCALARS and not issubclass(type(value), _CODE)


def parts(value: Any) -> Iterator[tuple[Key, Any]]:
    value = _results(value) if _is_cached(value) else value
    kind = _builtin(value)
    if kind in (dict, OrderedDict):
        return ((("item", key), part) for key, part in _items(value, kind))
    if kind:
        return ((("item", index), part) for index, part in enumerate(kind.__iter__(value)))
    return ((("attribute", name), part) for name, part in fields(value).items())


def _items(value: Any, kind: Any) -> Any:
    """An OrderedDict hashes each key to find the next."""
    return (kind if kind is dict or all(map(is_plain_key, dict.keys(value))) else dict).items(value)


def first_difference(one: Any, other: Any, depth: int = 6) -> list[Key] | None:
    """The keys that lead to where two values differ. None if no difference is seen."""
    if not (is_data(one) and is_data(other)) or _builtin(one) in (set, frozenset):
        return None if show(one) == show(other) else []
    theirs = {key: part for key, part in parts(other) if is_plain_key(key[1])}
    ours = {key: part for key, part in parts(one) if is_plain_key(key[1])}
    for key, part in ours.items() if depth else ():
        if key in theirs and (below := first_difference(part, theirs[key], depth - 1)) is not None:
            return [key, *below] if type(key[1]) in (str, int) and len(ours) == len(theirs) else []
    return None if ours.keys() == theirs.keys() else []


def is_address(value: int) -> bool:
    """What `id` gives differs in each run."""
    return value in _ADDRESSES[0] or value in _ADDRESSES[1]


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("0x…", text)


def is_hashing(frame: FrameType) -> bool:
    """Most hashes follow from addresses, and so differ in each run to no effect."""
    return frame.f_code.co_name == "__hash__"


def show(value: Any, depth: int = 3) -> str:
    """As `repr` would, but from the fields of the program's own types."""
    kind = type(value)
    if kind is int:
        return "<an address>" if is_address(value) else repr(value) if value.bit_length() < 4000 else "<a huge int>"
    if kind in (str, bytes, bytearray):
        # Half a secret escapes masking, so a long text is cut at a space.
        text = repr(value[:_MOST_CHARACTERS])
        return without_addresses(text if len(value) <= _MOST_CHARACTERS else f"{text.rpartition(' ')[0]} …")
    if kind in SCALARS or (kind.__module__ in _PLAIN_REPR[0] and kind.__name__ in _PLAIN_REPR[1]):
        zone = type(getattr(value, "tzinfo", None))
        if zone.__module__ in _PLAIN_ZONES:
            return without_addresses(repr(value))
        return f"{value.replace(tzinfo=None)!r} in <{zone.__name__}>"
    if issubclass(kind, _CODE):
        return f"<{kind.__name__} {_name_of(value)}>"
    if _is_enum(kind):
        return f"{kind.__name__}.{own_fields(value).get('_name_')}"
    if (items := numpy_items(value, _MOST_ITEMS)) is not None:
        listed = _listed((show(item, depth - 1) for item in items), value.size, depth if value.shape else 1)
        return f"array([{listed}], shape={value.shape})" if value.shape else f"{kind.__name__}({listed})"
    if scalar := next((base for base in (str, int, float, bytes) if issubclass(kind, base)), None):
        return f"{kind.__name__}({show(scalar.__getnewargs__(value)[0])})"
    if builtin := _builtin(value):
        return _show_collection(value, builtin, depth)
    if _is_cached(value):
        return f"<cached function with {show(_results(value), depth)}>"
    own = fields(value)
    if not own:
        return f"<{kind.__name__}>"
    named = (f"{name}={show(part, depth - 1)}" for name, part in own.items())
    return f"{kind.__name__}({_listed(named, len(own), depth)})"


def numpy_items(value: Any, most: int) -> list[Any] | None:
    """The first of NumPy's own array or number, in a flat list."""
    kind = type(value)
    if kind.__module__ != "numpy" or not any(base.__name__ in ("ndarray", "generic") for base in _BASES_OF(kind)):
        return None
    return list(value.flat[:most].tolist())


def _name_of(code: Any) -> str:
    """A lazy module loads at any attribute, and a method asks the object that it wraps."""
    kind = type(code)
    if kind is MethodType:
        return _name_of(code.__func__)
    if issubclass(kind, ModuleType):
        name = vars(ModuleType)["__dict__"].__get__(code).get("__name__")
    elif issubclass(kind, type):
        name = vars(type)["__name__"].__get__(code)
    else:
        name = code.__name__ if kind in _CODE else ""
    return name if type(name) is str else ""


def _show_collection(value: Any, kind: Any, depth: int) -> str:
    count = kind.__len__(value)
    if kind in (dict, OrderedDict):
        pairs = (f"{show(key, depth - 1)}: {show(part, depth - 1)}" for key, part in _items(value, kind))
        text = f"{{{_listed(pairs, count, depth)}}}"
    elif kind in (set, frozenset):  # Their order may follow addresses.
        members = sorted(show(part, depth - 1) for part in islice(kind.__iter__(value), 1000)) if depth > 0 else []
        text = f"{{{_listed(members, count, depth)}}}" if count else "set()"
    else:
        listed = _listed((show(part, depth - 1) for part in kind.__iter__(value)), count, depth)
        text = f"({listed}{',' * (count == 1)})" if kind is tuple else f"[{listed}]"
    return text if type(value) in (dict, list, tuple, set, defaultdict) else f"{type(value).__name__}({text})"


def _listed(texts: Iterable[str], count: int, depth: int) -> str:
    shown = list(islice(texts, _MOST_ITEMS if depth > 1 else 6 if depth > 0 else 0))
    return ", ".join([*shown, *[f"… {count - len(shown)} more" if shown else "…"] * (count > len(shown))])


def describe_error(error: BaseException) -> str:
    arguments = BaseException.__dict__["args"].__get__(error)
    is_told = len(arguments) == 1 and type(arguments[0]) is str and not isinstance(error, KeyError)
    message = arguments[0].partition("\n")[0] if is_told else ", ".join(show(part, 1) for part in arguments[:3])
    message = message if len(message) <= _MOST_CHARACTERS else message[:_MOST_CHARACTERS].rpartition(" ")[0]
    return f"{type(error).__name__}: {message}".removesuffix(": ")
