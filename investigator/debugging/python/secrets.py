"""The secrets that Python source assigns, so that each is masked however it is spelt, and under any other name."""

import ast
import warnings
from collections.abc import Collection, Iterator

from connectors.core.masking import Masker
from connectors.core.masking.names import sensitivity_of
from investigator.debugging.masking import masked_source

_SHORTEST_CREDENTIAL = 12


def masked_python(masker: Masker, sources: dict[str, str]) -> tuple[dict[str, str], Masker]:
    """With a masker that knows their secrets."""
    masker = masker.knowing(
        masker.value(spelling, name)
        for source in sources.values()
        for name, text in _assigned(source)
        for spelling in _spellings(text)
    )
    masked = {path: masked_source(masker, source) for path, source in sources.items()}
    return masked, masker.knowing(masked.values())


def _spellings(text: str) -> Collection[str]:
    """As a literal, as a value is shown, and without a scheme such as `Bearer`."""
    credential = text.rpartition(" ")[2]
    return {text, repr(text)[1:-1], credential if len(credential) >= _SHORTEST_CREDENTIAL else text}


def _assigned(source: str) -> Iterator[tuple[str, str]]:
    """Syntax that is newer than our own Python is left to the rules for any text."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        for target, value in _pairs(node):
            if (name := _name(target)) and sensitivity_of(name):
                yield from ((name, text) for text in _texts(value))


def _pairs(node: ast.AST) -> Iterator[tuple[ast.AST | None, ast.AST | None]]:
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            yield from zip(targets, values, strict=False)
        case ast.Assign():
            yield from ((target, node.value) for target in node.targets)
        case ast.AnnAssign() | ast.NamedExpr():
            yield node.target, node.value
        case ast.keyword():
            yield node, node.value
        case ast.Dict():
            yield from zip(node.keys, node.values, strict=True)


def _name(target: ast.AST | None) -> str | None:
    match target:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.keyword(arg=name) | ast.Constant(value=str() as name):
            return name
        case ast.Subscript(slice=key):
            return _name(key)
    return None


def _texts(value: ast.AST | None) -> Iterator[str]:
    """The literals that it may be."""
    match value:
        case ast.Constant(value=str() as text):
            yield text
        case ast.BoolOp(values=choices):
            yield from (text for choice in choices for text in _texts(choice))
        case ast.IfExp():
            yield from (*_texts(value.body), *_texts(value.orelse))
        case ast.BinOp(left=ast.Constant(value=str() as left), op=ast.Add(), right=ast.Constant(value=str() as right)):
            yield left + right
