"""From a failure back to its origin: the part of its slice that a person can read, with the values."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from connectors.tracer.models import Answer, Read, Writer
from connectors.tracer.runs import Question
from investigator.analysis.source.kinds import is_test
from investigator.debugging.python.flow import Execution, Flow
from investigator.debugging.python.origin import origin_of
from investigator.debugging.python.reruns import Reruns
from investigator.debugging.python.slicing import Node, Reached, Slicer
from investigator.debugging.python.suspicion import Suspicion
from investigator.domain.recorded_run import ChainStep

MOST_STEPS = 20
_READS_FOLLOWED, _ALL_READS_KEPT = 200_000, 20_000  # In events before the failure.
_MOST_EARLY_READS = 100
_WORTH_OF_SUSPICION = 24  # In links of the chain.


def chain_of(
    flow: Flow, reruns: Reruns, error: str, source: Callable[[str], list[str]], scores: Suspicion
) -> list[ChainStep]:
    """It is not masked. One rerun finds the writes, or two in a long test, and another reads the values."""
    end = reruns.end
    if (failing := flow.execution_at(end)) is None:
        return []
    compared = failing.statement.compared
    asked = [Question(end, "difference", [side.expression for side in compared], failing.start)] if compared else []
    start = _start_of_the_test(flow, end)
    unread = range(start, max(start, end - _READS_FOLLOWED))
    first = reruns.ask(asked, range(unread.stop, end + 1), end - _ALL_READS_KEPT)
    difference = next(iter(first.answers), Answer())
    root = Node(failing, "failure", failing.statement.subject)
    writers = [writer for side in difference.sides for writer in side.writers]
    reached = Slicer(flow, first.reads).reached_from(root, writers)
    if early := _early_reads(reruns, reached, unread):
        reached = Slicer(flow, [*early, *first.reads]).reached_from(root, writers)
    origin = origin_of(flow, reached, {side.value for side in difference.sides}, scores)
    chosen = _chosen(reached, origin, scores)
    nodes = [_failure(chosen, origin, end, difference), *(step.node for step in chosen[1:])]
    questions = list(map(_question, nodes))
    answers = iter(reruns.ask(list(filter(None, questions))).answers)
    indexes = {_place(node.execution): index for index, node in reversed(list(enumerate(nodes)))}
    chain: list[ChainStep] = []
    for step, node, question in zip(chosen, nodes, questions, strict=True):
        execution, answer = node.execution, next(answers) if question else _known(node, error, difference)
        later = (indexes.get(_place(one.node.execution)) for one in step.path())
        lines = source(execution.file)[execution.statement.first - 1 : execution.statement.last]
        chain.append(
            ChainStep(
                step=end if node.relation == "failure" else execution.start,
                file=execution.file,
                line=execution.statement.first,
                end_line=execution.statement.last,
                function=flow.trace.function(execution.start).name,
                relation=node.relation,
                feeds=next((index for index in later if index is not None and index < len(chain)), None),
                source=" ".join(map(str.strip, lines)),
                expression=node.text,
                value=answer.value,
                before=node.writer.before if node.writer else None,
                refused=answer.refused,
                is_error=node.relation == "failure" and not (question or difference.sides),
            )
        )
    return chain


def _start_of_the_test(flow: Flow, end: int) -> int:
    """With room for what set it up."""
    outermost = end
    while (caller := flow.trace.caller(outermost)) is not None:
        outermost = caller
    return max(0, flow.trace.call(outermost) - _ALL_READS_KEPT)


def _early_reads(reruns: Reruns, reached: Sequence[Reached], unread: range) -> list[tuple[int, int, list[Writer]]]:
    """Following every read of a long test would be slow, so far from the failure only the slice's are followed."""
    executions = dict.fromkeys(step.node.execution for step in reached if step.node.execution.start in unread)
    reads = [
        (execution.start, position, read.expression)
        for execution in executions
        for position, read in enumerate(execution.statement.reads)
        if read.root and read.text not in (call.name for call in execution.statement.calls)
    ][:_MOST_EARLY_READS]
    answers = reruns.ask([Question(event, "writers", expression) for event, _, expression in reads]).answers
    return [
        (event, at, answer.writers) for (event, at, _), answer in zip(reads, answers, strict=True) if answer.writers
    ]


def _chosen(reached: Sequence[Reached], origin: Reached | None, scores: Suspicion) -> list[Reached]:
    """The most suspect statements, each once and with the steps that tie it to the failure. The latest first."""

    def worth(step: Reached) -> float:
        # What ran before the tests, such as a constant, is as suspect as the step that used it.
        known = (scores[place] for one in step.path() if (place := _place(one.node.execution)) in scores)
        score = 0 if is_test(step.node.execution.file) else next(known, 0)
        return _WORTH_OF_SUSPICION * score - step.cost

    since = _time(origin) if origin else -1
    chosen = {_place(reached[0].node.execution): reached[0]}
    others = [step for step in reached if not (origin and any(map(_is_a_guess, step.path())))]
    for step in (*filter(None, [origin]), *sorted(others, key=worth, reverse=True)):
        path = {_place(one.node.execution): one for one in reversed(list(step.path())) if _time(one) >= since}
        missing = {place: one for place, one in path.items() if place not in chosen}
        if step is origin:
            missing = dict(list(missing.items())[: MOST_STEPS - 2]) | {_place(step.node.execution): step}
        if _time(step) >= since and len(chosen) + len(missing) <= MOST_STEPS:
            chosen = missing | chosen
    others = [step for step in chosen.values() if step is not reached[0]]
    return [reached[0], *sorted(others, key=lambda step: (step is origin, -_time(step)))]


def _is_a_guess(step: Reached) -> bool:
    """A branch such as `if key in cache` names the whole cache, and so seems to depend on each entry's fields."""
    writer, reader = step.node.writer, step.later and step.later.node
    return bool(writer and writer.role == "part" and reader and reader.relation == "branch")


def _time(step: Reached) -> int:
    """A statement has its effect after the functions that it calls."""
    node = step.node
    is_early = node.relation in ("call", "argument", "branch") or node.execution.statement.kind == "definition"
    return node.execution.start if is_early else node.execution.end - 1


def _place(execution: Execution) -> tuple[str, int]:
    return execution.file, execution.index


def _failure(chosen: Sequence[Reached], origin: Reached | None, end: int, difference: Answer) -> Node:
    """It shows what was wrong: a side of its comparison, or else a value that it read, or else its exception."""
    node, statement = chosen[0].node, chosen[0].node.execution.statement
    if difference.sides:
        return replace(node, text=_actual(statement.compared).text + difference.path)
    called = {call.name for call in statement.calls}
    onward = (step for last in (origin, *chosen) if last for step in last.path() if step.later is chosen[0])
    reads = (step.node.via for step in onward if step.node.via)
    read = next((read for read in reads if read.text.rpartition(".")[2] not in called), None)
    return replace(node, text=read.text, expression=read.expression, read_at=end) if read else node


def _actual(sides: Sequence[Read]) -> Read:
    """As against the expected one."""
    stated = ("constant", "literal")
    return min(
        sides, key=lambda side: (side.expression[0] in stated or "expect" in side.text.lower(), "(" not in side.text)
    )


def _question(node: Node) -> Question | None:
    if node.read_at is None:
        return None
    if node.relation == "return":
        return Question(node.read_at, "returned")
    return Question(node.read_at, "value", node.expression, node.execution.start)


def _known(node: Node, error: str, difference: Answer) -> Answer:
    """What the steps alone show."""
    statement = node.execution.statement
    if node.relation == "failure":
        sides = difference.sides
        return Answer(value=sides[statement.compared.index(_actual(statement.compared))].value if sides else error)
    if node.writer:
        value = None if statement.writes[node.writer.position].method else node.writer.after
        return Answer(value=value, refused=None if value else "its line goes on to give the name another object")
    if statement.kind == "branch" and statement.body > statement.last:
        return Answer(value=str(node.execution.entered_its_body))
    if statement.kind == "for":
        return Answer(value="<another item>" if node.execution.entered_its_body else "<no more items>")
    return Answer(value="<raised>" if node.relation == "raise" else "<ran>")
