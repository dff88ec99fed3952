"""The write that changed a shared object behind its reader's back. What came before it was still right."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf

from connectors.tracer.models import Writer, root_of
from investigator.debugging.python.flow import OWN_OBJECT, Execution, Flow
from investigator.debugging.python.slicing import Reached
from investigator.debugging.python.suspicion import Suspicion

# In events. An object changes itself as a matter of course, so there it takes more to be suspect.
_LONG_BEFORE, _LONG_BEFORE_IF_OWN = 2000, 20_000
_ROUTINE = 100  # A line that runs so often is the ordinary use of the object.
_MOST_COST = 6  # Further from the failure, a large program has many such writes.
_OFTEN = 10
_NEW_COLLECTION = re.compile(r"[\[{]|([\w.]+\.)?(dict|list|set|defaultdict|deque|OrderedDict|Counter)\(")


def origin_of(flow: Flow, reached: Sequence[Reached], compared: set[str], scores: Suspicion) -> Reached | None:
    """`compared` has the values of the failed assertion's sides."""
    expected = set(compared)
    with suppress(SyntaxError, ValueError, RecursionError):
        test = ast.parse(reached[0].node.execution.statement.subject, mode="eval").body
        is_a_method = isinstance(test, ast.Call) and "assert" in ast.unparse(test.func)
        for part in ast.iter_child_nodes(test) if is_a_method else [test]:
            expected.update(_stated(part))
    ranked = [(rank, step) for step in reached if (rank := _rank(flow, step, expected, scores))]
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def _stated(node: ast.AST) -> Iterator[str]:
    """The constants that an assertion expects, and not the keys and arguments that say where to look."""
    if isinstance(node, ast.Constant):
        yield repr(node.value)
    elif not isinstance(node, ast.Call | ast.Subscript):
        for part in ast.iter_child_nodes(node):
            yield from _stated(part)


def _rank(flow: Flow, step: Reached, expected: set[str], scores: Suspicion) -> tuple[float, ...] | None:
    writer, execution, read = step.node.writer, step.node.execution, step.node.via
    if writer is None or step.later is None:
        return None
    reader, target = step.later.node.execution, execution.statement.writes[writer.position]
    distance, root = reader.start - execution.start, root_of(target.holder)
    is_far, is_foreign, was_right = distance >= _LONG_BEFORE, root not in OWN_OBJECT, writer.before in expected
    mutates = bool(target.method) and writer.role != "holder"
    replaces = writer.overwrote or (root is None and not target.method)  # What a call returns is not seen before.
    if is_foreign:
        is_suspect = is_far and (replaces or writer.role == "part" or mutates)
    else:
        is_read_from_outside = read is None or read.root not in OWN_OBJECT
        is_suspect = distance >= _LONG_BEFORE_IF_OWN and (writer.overwrote or (mutates and is_read_from_outside))
        is_suspect &= not flow.trace.function(execution.start).name.endswith("__init__")
    if not (is_suspect or (was_right and (is_far or is_foreign))):
        return None
    if not was_right and _is_ordinary(flow, step, writer, scores):
        return None
    made = _made(flow, execution, root)
    is_alias = made is None or (writer.is_shared and target.holder[0] == "name")
    if made and not (was_right or is_alias) and _builds(flow, execution, writer, made, reader):
        return None
    runs = len(flow.runs_of(execution.file, execution.index))
    return was_right, is_foreign, is_alias, runs < _ROUTINE, replaces, -runs, writer.role == "value", -step.cost


def _is_ordinary(flow: Flow, step: Reached, writer: Writer, scores: Suspicion) -> bool:
    """Programs fill registries and trees long before they read them, and a wrong origin hides all that came earlier."""
    execution, path = step.node.execution, list(step.path())
    if step.cost > _MOST_COST or any(one.node.relation == "branch" for one in path[:-2]):
        return True
    if writer.role != "part":
        return False
    is_common = len(flow.runs_of(execution.file, execution.index)) >= _OFTEN
    passes_too = scores.get((execution.file, execution.index), 0) < max(scores.values(), default=0)
    return (is_common and passes_too) or _import_ended(flow, execution.start) < path[-1].node.execution.start


def _import_ended(flow: Flow, event: int | None) -> float:
    """When the module ended whose body this event is under."""
    trace = flow.trace
    while event is not None and trace.function(event).name != "<module>":
        event = trace.caller(event)
    return inf if event is None else int(trace.events_of(trace.frame(event))[-1])


def _made(flow: Flow, execution: Execution, name: str | None) -> Execution | None:
    """The statement that gave a collection this name as it made it. Any other name for it is an alias."""
    binding = flow.binding(execution.start, name) if name else None
    bound = binding.execution if binding else None
    is_own = bound and (bound.statement.kind == "import" or _NEW_COLLECTION.match(bound.statement.subject))
    return bound if is_own else None


def _builds(flow: Flow, execution: Execution, writer: Writer, made: Execution, reader: Execution) -> bool:
    """Whether it only fills a collection that its own function has made, or a part of one that it then hands out."""
    is_whole = execution.statement.writes[writer.position].holder[0] == "name"
    has_returned = flow.trace.events_of(made.frame)[-1] < reader.start
    is_new = made.frame == execution.frame and made.statement.kind != "import"
    return is_new and not writer.overwrote and bool(is_whole or has_returned)
