"""What each statement of a file reads, writes and decides. It runs as a script, since syntax differs by version."""

import ast
import gc
import json
import sys
from collections.abc import Iterator
from math import inf
from typing import Any

Expression = list[Any]

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%"}
_KEYED = {"setdefault", "pop", "__setitem__", "__delitem__"}
_MUTATING = {
    *_KEYED,
    *("append", "extend", "insert", "remove", "clear", "sort", "reverse", "update", "popitem", "add", "discard"),
    *("appendleft", "extendleft", "popleft", "rotate", "move_to_end", "difference_update", "intersection_update"),
}
_MUTATING_THEIR_FIRST = {"shuffle", "heappush", "heappop", "heapify", "heapreplace", "insort", "insort_left", "setitem"}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)
_BODIES = ("body", "orelse", "finalbody", "handlers", "cases")
_KINDS: dict[type, str] = {
    **dict.fromkeys((ast.If, ast.While, ast.Match, ast.match_case), "branch"),
    **dict.fromkeys((ast.For, ast.AsyncFor), "for"),
    **dict.fromkeys((ast.With, ast.AsyncWith), "with"),
    **dict.fromkeys((ast.Import, ast.ImportFrom), "import"),
    **dict.fromkeys(_SCOPES, "definition"),
    ast.ExceptHandler: "handler",
    ast.Return: "return",
    ast.Try: "try",
}


def expression_of(node: ast.AST | None) -> Expression | None:
    """None for one that cannot be followed without running it."""
    parts: list[Any]
    match node:
        case ast.Name(id=name):
            return ["name", name]
        case ast.Constant(value=None | bool() | int() | float() | str() as value) if value != inf:  # JSON has none.
            return ["constant", value]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() as number)):
            return ["constant", -number]
        case ast.Await(value=inner):
            return expression_of(inner)
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=arguments):
            receiver = expression_of(node.func.value) if isinstance(node.func, ast.Attribute) else None
            return ["call", name, receiver, [*map(expression_of, (*arguments, *node.keywords))]]
        case ast.Attribute(value=holder, attr=name):
            parts = ["attribute", expression_of(holder), name]
        case ast.Subscript(value=holder, slice=key):
            parts = ["item", expression_of(holder), expression_of(key)]
        case ast.Tuple(elts=items):
            parts = ["operation", ",", *map(expression_of, items)]
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            parts = ["operation", _OPERATORS[type(operator)], expression_of(left), expression_of(right)]
        case _:
            return None
    return None if None in parts else parts


def statements_in(source: bytes) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []

    def visit(node: Any, parent: int | None, scope: int | None) -> None:
        own = _statement(node, parent, scope)
        if found and found[-1]["last"] >= own["first"]:  # They share a line, and so their events.
            _merge(found[-1], own)
        else:
            found.append(own)
        index = len(found) - 1
        inside = (None, index) if isinstance(node, _SCOPES) else (parent if own["kind"] == "try" else index, scope)
        for child in sorted(_children(node), key=_first_line):
            visit(child, *inside)
        if not isinstance(node, _SCOPES):
            below = found[index + 1 :]
            found[index]["may_bind"] = sorted({name for one in below for name in (*one["binds"], *one["may_bind"])})
            found[index]["may_bind"] += sorted({write["text"] for one in below for write in one["writes"]})
            found[index]["may_jump"] |= any(one["may_jump"] and one["scope"] == scope for one in below)
        found[index]["end"] = max(found[index]["last"], getattr(node, "end_lineno", 0))

    for node in ast.parse(source).body:
        visit(node, None, None)
    return found


def _text(node: ast.AST) -> str:
    """Most are plain names and attributes, for which `unparse` is slow."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ast.unparse(node)


def _children(node: ast.AST) -> Iterator[ast.AST]:
    return (child for name in _BODIES for child in getattr(node, name, ()))


def _first_line(node: Any) -> int:
    starts = (*getattr(node, "decorator_list", ()), node.pattern if isinstance(node, ast.match_case) else node)
    return int(starts[0].lineno)


def _statement(node: Any, parent: int | None, scope: int | None) -> dict[str, Any]:
    children = set(_children(node))
    header = [child for child in ast.iter_child_nodes(node) if child not in children]
    if isinstance(node, ast.AnnAssign):
        header = [node.target, node.value] if node.value else []
    inside = [part for child in header for part in ast.walk(child)]
    first = _first_line(node)
    ends = [getattr(part, "end_lineno", first) for part in inside] if children else [node.end_lineno]
    closed = {id(name) for part in inside if isinstance(part, ast.comprehension) for name in ast.walk(part.target)}
    bound = [part for part in inside if isinstance(part, ast.Name) and _is_stored(part) and id(part) not in closed]
    binds = [name.id for name in bound]
    binds += ((part.asname or part.name).partition(".")[0] for part in inside if isinstance(part, ast.alias))
    binds += (
        part.name
        for part in (node, *inside)
        if isinstance(part, (*_SCOPES, ast.ExceptHandler, ast.MatchAs)) and part.name
    )
    reads: dict[str, Expression] = {}
    for child in header[:1] if isinstance(node, ast.Assert) else header:
        _add_reads(child, reads)
    if isinstance(node, ast.AugAssign) and (target := expression_of(node.target)):
        reads = {_text(node.target): target} | reads
    subject = next(
        filter(None, (getattr(node, name, None) for name in ("test", "subject", "iter", "value", "exc"))), None
    )
    arguments = node.args if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) else None
    return {
        "first": first,
        "last": max([first, getattr(node, "lineno", first), *ends]),
        "kind": _KINDS.get(type(node), "simple"),
        "is_loop": isinstance(node, _LOOPS),
        "parent": parent,
        "scope": scope,
        "subject": _text(subject) if subject else "",
        "binds": list(dict.fromkeys(binds)),
        "outer": list(node.names) if isinstance(node, (ast.Global, ast.Nonlocal)) else [],
        "reads": [{"text": text, "expression": expression} for text, expression in reads.items()],
        "writes": list(_writes(node, inside, bound)),
        "calls": [_call(part) for part in inside if isinstance(part, ast.Call)],
        "compared": _compared(node, inside),
        "parameters": [one.arg for one in (*arguments.posonlyargs, *arguments.args)] if arguments else [],
        "other_parameters": [part.arg for part in ast.walk(arguments) if isinstance(part, ast.arg)]
        if arguments
        else [],
        "body": min(map(_first_line, node.body), default=0) if getattr(node, "body", None) else 0,
        "may_jump": isinstance(node, _JUMPS) or any(isinstance(part, (ast.Yield, ast.YieldFrom)) for part in inside),
        "may_bind": [],
    }


def _merge(first: dict[str, Any], second: dict[str, Any]) -> None:
    first["last"], first["may_jump"] = max(first["last"], second["last"]), first["may_jump"] or second["may_jump"]
    for write in second["writes"]:  # As in `item = items[0]; item.price = 1`, and `if cheap: item.price = 1`.
        write["rebound_before"] |= not set(first["binds"]).isdisjoint(write["names"])
        write["is_conditional"] = first["kind"] in ("branch", "for", "handler")
    for write in first["writes"]:
        write["rebound_after"] |= not set(second["binds"]).isdisjoint(write["names"])
    for name in ("binds", "outer", "reads", "writes", "calls"):
        first[name] += [part for part in second[name] if part not in first[name]]


def _is_stored(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))


def _add_reads(node: ast.AST, reads: dict[str, Expression]) -> None:
    """The longest paths, such as `cache[key].price`, and the keys and arguments inside them."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        holder = node.func.value
        is_keyed = node.func.attr in ("get", "setdefault") and node.args
        if is_keyed and (path := expression_of(ast.Subscript(holder, node.args[0]))):
            reads.setdefault(f"{_text(holder)}[{_text(node.args[0])}]", path)
        else:
            _add_reads(holder, reads)
        below: list[ast.AST] = [*node.args, *node.keywords]
    elif isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)) and (path := expression_of(node)):
        if not _is_stored(node):
            reads.setdefault(_text(node), path)
        below = []
        while isinstance(node, (ast.Attribute, ast.Subscript)):
            below += [node.slice] if isinstance(node, ast.Subscript) else []
            node = node.value
        below += [] if isinstance(node, ast.Name) else [node]
    else:
        below = list(ast.iter_child_nodes(node))
    for child in below:
        _add_reads(child, reads)


def _writes(node: ast.AST, inside: list[ast.AST], bound: list[ast.Name]) -> Iterator[dict[str, Any]]:
    """Each has the object that it changes, and the attribute or item where that is known."""

    def write(shown: ast.AST, holder: ast.AST, target: ast.AST | None, method: str = "") -> Iterator[dict[str, Any]]:
        if path := expression_of(holder):
            names = {part.id for part in ast.walk(target or holder) if isinstance(part, ast.Name)}
            # Targets are assigned from left to right, as in `node.next, node = node, node.next`.
            order = {_place(name) < _place(shown) for name in bound if name.id in names and name is not shown}
            yield {
                "text": _text(shown),
                "holder": path,
                "target": expression_of(target),
                "method": method,
                "names": sorted(names),
                "rebound_before": True in order and not method,
                "rebound_after": False in order or (True in order and bool(method)),
            }

    if isinstance(node, ast.AugAssign):  # As in `items += more`, which changes a list in place.
        yield from write(node.target, node.target, None, "+=")
    for part in inside:
        match part:
            case ast.Attribute(value=holder) | ast.Subscript(value=holder) if _is_stored(part):
                yield from (found | {"deletes": type(part.ctx) is ast.Del} for found in write(part, holder, part))
            case ast.Call(func=ast.Name(id="setattr") | ast.Attribute(attr="__setattr__"), args=[holder, name, _]):
                for found in write(holder, holder, None):
                    yield found | {"attribute": expression_of(name)}
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[holder, *_]) if (
                name in _MUTATING_THEIR_FIRST
            ):
                yield from write(holder, holder, None, name)
            case ast.Call(func=ast.Attribute(value=holder, attr=name), args=arguments) if name in _MUTATING:
                keys: list[ast.expr] = [*arguments[:1]] if name in _KEYED else [ast.Constant(-1)] * (name == "append")
                if name == "update":
                    keys += [ast.Constant(keyword.arg) for keyword in part.keywords if keyword.arg]
                    keys += [key for given in arguments if isinstance(given, ast.Dict) for key in given.keys if key]
                targets: list[ast.AST | None] = [ast.Subscript(holder, key) for key in keys]
                for target in targets or [None]:
                    yield from write(holder, holder, target, name)


def _place(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _call(node: ast.Call) -> dict[str, Any]:
    def argument(part: ast.AST) -> dict[str, Any]:
        _add_reads(part, reads := dict[str, Expression]())
        has_call = any(isinstance(inner, ast.Call) for inner in ast.walk(part))
        return {"text": _text(part), "reads": list(reads), "has_call": has_call}

    is_plain = not any(isinstance(part, ast.Starred) for part in node.args) and all(one.arg for one in node.keywords)
    return {
        "name": getattr(node.func, "id", None) or getattr(node.func, "attr", ""),
        "receiver": argument(node.func.value) if isinstance(node.func, ast.Attribute) else None,
        "positional": [argument(part) for part in node.args] if is_plain else None,
        "named": {one.arg: argument(one.value) for one in node.keywords if one.arg},
    }


def _compared(node: ast.AST, inside: list[ast.AST]) -> list[dict[str, Any]]:
    """The two sides of an assertion of equality."""
    sides: list[ast.expr] = []
    match node:
        case ast.Assert(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right])):
            sides = [left, right]
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=name), args=[left, right, *_])) if name.endswith("Equal"):
            sides = [left, right] if "Not" not in name else []
    return [{"text": _text(side), "expression": expression_of(side) or ["literal", _text(side)]} for side in sides]


def _main(listing: str, out: str) -> None:
    gc.disable()  # All that is made here is kept.
    found = {}
    with open(listing, encoding="ascii") as paths:
        for path, place in json.load(paths).items():
            try:
                with open(place, "rb") as file:
                    found[path] = statements_in(file.read())
            except (SyntaxError, ValueError, RecursionError, OSError):
                continue
    with open(out, "w", encoding="ascii") as text:
        text.write(json.dumps(found))


if __name__ == "__main__":
    _main(*sys.argv[1:])
