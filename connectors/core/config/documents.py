"""Reading YAML and JSON into models, with errors that name the line."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from connectors.core.config.spelling import folded
from connectors.core.errors import InputError, field_path, first_problem
from connectors.core.text import load_json

Model = TypeVar("Model", bound=BaseModel)
_Location = tuple[int | str, ...]

MAX_YAML_DEPTH = 100
MAX_ALIASED_VALUES = 500_000  # What a file's aliases may add to it. A long text counts as several values.
_CHARACTERS_A_VALUE = 100
_TOO_DEEP = f"not valid YAML: it is nested too deeply, past {MAX_YAML_DEPTH} levels"
_NO_BREAK_SPACE = re.compile(r"^ *([\w-]+:)?\xa0", re.MULTILINE)

# PyYAML's words for the commonest mistakes, and what to do about each.
_YAML_FIXES = {
    r"'\t'": "indent with spaces, not tabs",
    "'`'": "remove the code fence, or put quotes around the value",
    "mapping values are not allowed": "check the indent, start a title with #, and quote a value that holds a colon",
}


class _TextLoader(yaml.SafeLoader):
    """Leaves values as text for the models to convert. YAML's guesses turn the password 0123 into 83."""


_TextLoader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def parse_yaml(text: str, file: object) -> Any:
    try:
        loader = _TextLoader(text)
        if root := loader.get_single_node():
            _Checker(file).check(root)
        return root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        # These quote a value that starts with * or !, which may be a password.
        names_value = re.search("alias|tag", error.problem or "")
        cause = "put quotes around a value that starts with * or !" if names_value else error.problem
        fix = next((f"; {fix}" for words, fix in _YAML_FIXES.items() if words in str(cause)), "")
        raise InputError.at(file, line, f"not valid YAML: {cause}{fix}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError.at(file, line, "not valid YAML: it holds a control character") from None
    except RecursionError:
        raise InputError.at(file, None, _TOO_DEEP) from None
    except (ValueError, LookupError, AttributeError, TypeError, ArithmeticError):  # PyYAML lets Python's own through.
        raise InputError.at(
            file, None, "not valid YAML: a value does not fit its !! tag, or has a bad escape"
        ) from None


@contextmanager
def naming_no_break_spaces(text: str, file: object) -> Iterator[None]:
    """YAML that was copied from a web page has them, and then fails in ways that point elsewhere."""
    try:
        yield
    except InputError:
        if not (space := _NO_BREAK_SPACE.search(text)):
            raise
        line = text.count("\n", 0, space.end()) + 1
        raise InputError.at(file, line, "has a no-break space; type an ordinary space in its place") from None


def parse_json(text: str, file: object, **options: Any) -> Any:
    try:
        return load_json(text, **options)
    except json.JSONDecodeError as error:
        raise InputError.at(file, error.lineno, json_problem(error)) from None
    except RecursionError:
        raise InputError.at(file, None, "not valid JSON: it is nested too deeply") from None
    except ValueError:
        raise InputError.at(file, None, "not valid JSON: a number has too many digits") from None


def json_problem(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    fixes = {
        "it is empty": not before and not after,
        "remove the comment": after.startswith(("//", "/*", "#")),
        "remove the code fence": after.startswith("```"),
        "remove the comma after the last item": before.endswith(",") and after.startswith(("}", "]")),
    }
    return f"not valid JSON: {error.msg}" + "".join(f"; {fix}" for fix, fits in fixes.items() if fits)


def validate(model: type[Model], value: Any, text: str, file: object) -> Model:
    """Check `value`, which was parsed from `text`, against `model`."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        location, cause = first_problem(error)
        cause = f"{field_path(location)}: {cause}" if location else "expected an object with named fields"
        raise InputError.at(file, line_of(text, location), cause) from None


def line_of(text: str, location: tuple[int | str, ...]) -> int | None:
    """The line of the deepest part of `location` that the YAML or JSON text has."""
    try:
        node = yaml.compose(text.replace("\t", " "), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError):
        return None
    line = 1
    for part in location:
        if isinstance(node, yaml.MappingNode):
            alike = [(key, value) for key, value in node.value if folded(key.value) == folded(part)]
            found = min(alike, key=lambda entry: entry[0].value != part, default=None)
            if found is None:
                break
            line, node = found[0].start_mark.line + 1, found[1]
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line + 1
    return line


def _parts_of(node: yaml.Node) -> Iterator[tuple[int | str, yaml.Node]]:
    if isinstance(node, yaml.SequenceNode):
        yield from enumerate(node.value)
        return
    for key, value in node.value:
        yield "[key]", key
        yield key.value if isinstance(key, yaml.ScalarNode) else "?", value


class _Checker:
    """Measures a document as its readers will see it, with each alias written out, without writing any out."""

    def __init__(self, file: object) -> None:
        self._file, self._aliased = file, 0
        self._measured: dict[yaml.Node, tuple[int, int] | None] = {}

    def check(self, node: yaml.Node, location: _Location = ()) -> tuple[int, int]:
        """Its size and its depth. Raises InputError."""
        if node in self._measured:
            return self._alias_of(node, location)
        if isinstance(node, yaml.ScalarNode):
            try:  # PyYAML leaves a pair of escapes, as JSON writes an emoji, in two halves.
                node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
            except UnicodeDecodeError:
                raise self._error(node, f"{field_path(location)}: holds a character that is cut in half") from None
            self._measured[node] = measure = 1 + len(node.value) // _CHARACTERS_A_VALUE, 0
            return measure
        self._measured[node] = None
        parts = [self.check(part, (*location, name)) for name, part in _parts_of(node)]
        size, depth = 1 + sum(size for size, _ in parts), 1 + max((depth for _, depth in parts), default=0)
        if depth > MAX_YAML_DEPTH:
            raise self._error(node, _TOO_DEEP)
        if isinstance(node, yaml.MappingNode):
            self._refuse_repeated_keys(node)
        self._measured[node] = size, depth
        return size, depth

    def _alias_of(self, node: yaml.Node, location: _Location) -> tuple[int, int]:
        if (measure := self._measured[node]) is None:
            raise self._error(node, f"{field_path(location)}: an alias stands inside the value that it names")
        self._aliased += measure[0]
        if self._aliased > MAX_ALIASED_VALUES:
            raise self._error(node, f"its aliases stand for more than {MAX_ALIASED_VALUES:,} values")
        return measure

    def _refuse_repeated_keys(self, node: yaml.Node) -> None:
        """YAML loaders keep the last of two equal keys, which would drop a whole section without a word."""
        seen: set[str] = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise self._error(key, f"{key.value} is set twice")
            seen.add(key.value)

    def _error(self, node: yaml.Node, cause: str) -> InputError:
        return InputError.at(self._file, node.start_mark.line + 1, cause)
