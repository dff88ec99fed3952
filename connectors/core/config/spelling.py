"""Input as people type it: `Starts At`, `starts-at` and `startsAt` are one name."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator

_BETWEEN_WORDS = re.compile(r"[ _-]")
# Where a list is expected, people often write its one item alone.
OR_ONE_ITEM = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


def folded(name: object) -> str:
    return _BETWEEN_WORDS.sub("", str(name)).casefold()


def respelled(value: Any, annotation: Any) -> Any:
    """`value` with field names and keywords as the type spells them. A mapping's keys and all other text stay."""
    if isinstance(value, str):
        keywords = _keywords(annotation)
        return keywords.get(folded(value), value) if keywords else value
    if isinstance(value, list):
        return [respelled(item, type_at(annotation, index)) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    names = {folded(name): name for name in fields_of(annotation)}
    result: dict[Any, Any] = {}
    for key, item in value.items():
        name = names.get(folded(key)) or key
        if name in value or name in result:  # Of two spellings, neither may silently replace the other.
            name = key
        result[name] = respelled(item, type_at(annotation, name))
    return result


def fields_of(annotation: Any) -> dict[str, Any]:
    """The type of each field, by its name in a file. Empty for what is not a model."""
    models = (choice for choice in _choices(annotation) if isinstance(choice, type) and issubclass(choice, BaseModel))
    return {name: inner for model in models for name, inner in _fields(model).items()}


def type_at(annotation: Any, part: int | str) -> Any:
    """The type of one field, item or entry. None where there is no such part."""
    if isinstance(part, str) and (fields := fields_of(annotation)):
        return fields.get(part)
    for choice in _choices(annotation):
        origin, arguments = get_origin(choice), get_args(choice)
        if origin in (dict, Mapping):
            return arguments[1]
        if origin not in (None, Literal) and arguments and isinstance(part, int):
            return arguments[0]
    return None


@cache
def _fields(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _keywords(annotation: Any) -> dict[str, str]:
    literals = (get_args(choice) for choice in _choices(annotation) if get_origin(choice) is Literal)
    return {folded(word): word for words in literals for word in words if isinstance(word, str)}


def _choices(annotation: Any) -> Iterator[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from _choices(arguments[0])
    elif origin in (Union, UnionType):
        for choice in arguments:
            yield from _choices(choice)
    else:
        yield annotation
