"""The statements that a failure depends on, through values and through branches: its dynamic slice."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, islice

from connectors.core.grouping import group_by
from connectors.tracer.agent.stream import UNWIND
from connectors.tracer.models import Argument, Expression, Read, Writer
from investigator.analysis.source.kinds import is_test
from investigator.debugging.python.flow import OWN_OBJECT, Binding, Execution, Flow
from investigator.domain.recorded_run import Relation

_MOST_NODES, _MOST_OF_A_STATEMENT, _MOST_VARIANTS, _MOST_COMPARED = 1500, 6, 4, 20_000
# A value that was used is a closer cause than a branch that was taken, and that than one that might have been.
_DATA, _CONTROL, _POSSIBLE = 1.0, 1.5, 2.0


@dataclass(frozen=True)
class Node:
    execution: Execution
    relation: Relation
    text: str  # What it gave.
    expression: Expression | None = field(default=None, compare=False)
    writer: Writer | None = field(default=None, compare=False)
    read_at: int | None = field(default=None, compare=False)  # The event at which its value is known.
    argument: Argument | None = field(default=None, compare=False)  # Of the statement, only this matters.
    via: Read | None = field(default=None, compare=False)  # How the later step read it.


@dataclass(frozen=True)
class Reached:
    node: Node
    cost: float
    later: "Reached | None"

    def path(self) -> Iterator["Reached"]:
        step: Reached | None = self
        while step:
            yield step
            step = step.later


@dataclass
class Slicer:
    flow: Flow
    reads: Sequence[tuple[int, int, list[Writer]]]

    def reached_from(self, failure: Node, writers: Sequence[Writer]) -> list[Reached]:
        """The nearest first. `writers` are those of the part at which the failed assertion's sides differ."""
        order, root = count(), Reached(failure, 0, None)
        waiting = [(0.0, next(order), root)]
        waiting += ((_DATA / 2, next(order), Reached(node, _DATA / 2, root)) for node in self._written(writers, None))
        found: dict[Node, Reached] = {}
        visits: dict[tuple[str, int], int] = defaultdict(int)
        while waiting and len(found) < _MOST_NODES:
            cost, _, step = heapq.heappop(waiting)
            place = step.node.execution.file, step.node.execution.index
            if step.node in found or visits[place] >= _MOST_OF_A_STATEMENT:
                continue
            found[step.node], visits[place] = step, visits[place] + 1
            for more, node in self._causes(step.node):
                if node not in found and not self._is_later(node.execution, failure.execution):
                    heapq.heappush(waiting, (cost + more, next(order), Reached(node, cost + more, step)))
        return list(found.values())

    def _is_later(self, execution: Execution, failure: Execution) -> bool:
        stream_of = self.flow.trace.stream_of
        return execution.start > failure.end and stream_of(execution.start) == stream_of(failure.start)

    def _causes(self, node: Node) -> Iterator[tuple[float, Node]]:
        execution, argument = node.execution, node.argument
        if node.relation != "call":
            writers = self._writers(execution)
            for position, read in enumerate(execution.statement.reads):
                if argument is None or read.text in argument.reads:
                    yield from self._sources(execution, read, writers.get(position, []))
            if argument is None or argument.has_call:
                until = node.read_at if argument and node.read_at else execution.end + 1
                yield from ((_DATA, returned) for returned in self._returns(execution, execution.start, until))
            yield from ((_CONTROL, variant) for variant in self._variants(node))
        yield from self._controls(node)

    def _sources(self, execution: Execution, read: Read, writers: Sequence[Writer]) -> Iterator[tuple[float, Node]]:
        if read.text in OWN_OBJECT and execution.statement.subject != read.text:
            return  # It is only there to call a method, which reads what it needs.
        for node in self._written(writers, read):
            # An object has many attributes, and those that matter are followed where its methods read them.
            is_attribute = (
                node.writer and node.writer.role == "part" and node.expression and node.expression[0] == "attribute"
            )
            yield 2 * _POSSIBLE if is_attribute else _DATA, node
            yield from self._skipped(execution, node.execution.start, read.text)
        if any(writer.role == "value" and writer.is_certain for writer in writers) or read.root is None:
            return
        if read.expression[0] == "attribute" and (
            shared := self.flow.shared_binding(read.expression[2], execution.start)
        ):
            yield _DATA, _bound(shared, read.expression[2], read)
        for other in self.flow.bindings_in_other_threads(execution.start, read.root):
            yield _DATA, _bound(other, read.root, read)
        if read.root not in OWN_OBJECT and (binding := self.flow.binding(execution.start, read.root)):
            bound = binding.execution
            if bound and bound.statement.kind == "import":
                bound = self.flow.shared_binding(read.root, bound.end)
            if binding.call is not None:
                yield from ((_DATA, node) for node in self._passed(binding.call, read.root, read))
            elif bound and bound.statement.kind != "definition":
                yield _DATA, _bound(bound, read.root, read)
            yield from self._skipped(execution, binding.event, read.root)
            if not any(writer.role != "part" for writer in writers) and self._is_an_observer(execution, read, binding):
                yield from ((_POSSIBLE, node) for node in self._observed(execution, binding))

    def _is_an_observer(self, execution: Execution, read: Read, binding: Binding) -> bool:
        """Whether it asks what a library has seen, as with `excinfo.value`, `capsys.readouterr()` or a mock's calls."""
        receivers = (call.receiver.text for call in execution.statement.calls if call.receiver)
        if not is_test(execution.file) or not (read.expression[0] != "name" or read.text in receivers):
            return False
        if (bound := binding.execution) is None:
            return self.flow.trace.caller(binding.event) is None
        is_made = bound.frame == execution.frame and bool(bound.statement.calls)
        return is_made and not len(self.flow.trace.calls_within(bound.start, bound.end))

    def _observed(self, execution: Execution, binding: Binding) -> Iterator[Node]:
        """The end of the last call of the project's that it can have seen."""
        flow = self.flow
        ran = flow.statements_run(execution.frame, binding.event, execution.start)
        for earlier in islice(flow.executions(execution.frame, execution.start, ran), _MOST_OF_A_STATEMENT):
            if earlier.start > binding.event and (ends := list(self._returns(earlier, earlier.start, earlier.end))):
                yield from ends
                return

    def _written(self, writers: Iterable[Writer], read: Read | None) -> Iterator[Node]:
        for writer in writers:
            if (execution := self.flow.execution_at(writer.event)) and execution.statement.writes:
                target = execution.statement.writes[writer.position]
                expression = target.holder if target.method or not target.target else target.target
                read_at = None if target.rebound_after else execution.end
                yield Node(execution, "write", target.text, expression, writer, read_at, via=read)

    def _passed(self, call: int, name: str, read: Read) -> Iterator[Node]:
        """The caller's argument for a parameter, or its default."""
        trace, flow = self.flow.trace, self.flow
        function, index = trace.function(call), flow.definition(call)
        if index is None:
            return
        own = trace.events_of(call)
        entered = int(own[min(1, len(own) - 1)])
        caller = trace.caller(call)
        if caller is None or (execution := flow.execution_at(caller)) is None:
            return
        given = flow.arguments(call, name)
        if given and not any(given) and name in flow.statements[function.file][index].parameters:
            runs = flow.runs_of(function.file, index)
            if (runs < call).any() and (defined := flow.execution_at(int(runs[runs < call][-1]))):
                yield Node(defined, "write", name, ["name", name], read_at=entered, via=read)
            return
        argument = given[0] if len(given) == 1 else None
        text = argument.text if argument else name
        yield Node(execution, "argument", text, ["name", name], read_at=entered, argument=argument, via=read)

    def _returns(self, execution: Execution, start: int, end: int) -> Iterator[Node]:
        """The last statement of each function that it called, once for each way through that function."""
        trace, ways = self.flow.trace, defaultdict[int, set[int]](set)
        for call in trace.calls_within(start, end)[::-1][:_MOST_COMPARED].tolist():
            last, number = int(trace.events_of_call(call)[-1]), int(trace.events[call])
            way = self._way(call, last + 1)
            if last >= end or way in ways[number] or len(ways[number]) >= _MOST_VARIANTS:
                continue
            ways[number].add(way)
            if (final := self.flow.execution_at(last)) is None or _is_incidental(trace.function(call).name, execution):
                continue
            if (final.file, final.index) == (execution.file, execution.index) and self.flow.is_anonymous(call):
                yield from self._returns(execution, call, last)
            elif trace.kinds[last] == UNWIND:
                yield Node(final, "raise", final.statement.subject)
            elif trace.function(call).name.endswith(".__init__"):  # What it sets is followed where it is read.
                yield from (branch for _, branch in self._controls(Node(final, "return", "")))
            else:
                is_value = final.statement.may_jump or self.flow.is_anonymous(call)
                yield Node(
                    final,
                    "return",
                    final.statement.subject if is_value else f"{trace.function(call).name}()",
                    read_at=last,
                )

    def _variants(self, node: Node) -> Iterator[Node]:
        """A sum or a list that a loop builds depends on every turn, so one of each kind is followed."""
        execution, statement = node.execution, node.execution.statement
        is_cumulative = any(read.text == node.text for read in statement.reads)
        if node.relation != "write" or not is_cumulative:
            return
        ways = {self._kind(execution)}
        earlier = self.flow.executions(execution.frame, execution.start, [execution.index])
        unusual = (
            self.flow.execution_at(start) for start in self._far_reads.get((execution.frame, execution.index), ())
        )
        for other in (*filter(None, unusual), *islice(earlier, 200)):
            if (way := self._kind(other)) not in ways and len(ways) <= _MOST_VARIANTS and other.start < execution.start:
                ways.add(way)
                yield replace(node, execution=other, read_at=other.end, writer=None)

    def _controls(self, node: Node) -> Iterator[tuple[float, Node]]:
        execution, flow = node.execution, self.flow
        statement, statements = execution.statement, flow.statements[execution.file]
        if statement.parent is not None and (
            header := next(flow.executions(execution.frame, execution.start, [statement.parent]), None)
        ):
            yield _CONTROL, _branch(header)
        left = (
            index for index in flow.statements_run(execution.frame, 0, execution.start) if statements[index].may_jump
        )
        for index in left:
            if statements[index].kind in ("branch", "for") and index != statement.parent:
                yield _POSSIBLE, _branch(next(flow.executions(execution.frame, execution.start, [index])))
        is_leaving = statement.kind == "with" and not execution.has_bound
        if statement.kind == "handler" or is_leaving:
            ran = flow.statements_run(execution.frame, 0, execution.start)
            tried = islice(flow.executions(execution.frame, execution.start, ran), 5)
            if last := next((one for one in tried if one.raised is not None or is_leaving), None):
                yield _DATA, Node(last, "branch" if is_leaving else "raise", last.statement.subject)
        caller = flow.trace.caller(execution.start)
        if node.writer and caller is not None and (calling := flow.execution_at(caller)):
            yield _POSSIBLE, Node(calling, "call", calling.statement.subject)

    def _skipped(self, execution: Execution, since: int, text: str) -> Iterator[tuple[float, Node]]:
        """The branches that could have written it again."""
        statements = self.flow.statements[execution.file]
        for index in self.flow.statements_run(execution.frame, since, execution.start):
            may_write = any(bound == text or bound.startswith(f"{text}[") for bound in statements[index].may_bind)
            if may_write and statements[index].kind in ("branch", "for"):
                yield _CONTROL, _branch(next(self.flow.executions(execution.frame, execution.start, [index])))

    def _kind(self, execution: Execution) -> tuple[object, ...]:
        writers = self._writers(execution).values()
        lines = frozenset(int(self.flow.trace.events[writer.event]) for found in writers for writer in found)
        return self._way(execution.start, execution.end), execution.preceding, lines

    def _way(self, start: int, end: int) -> int:
        """The same for two spans with the same lines."""
        return hash(frozenset(self.flow.trace.events[max(start, end - 2000) : end].tolist()))

    def _writers(self, execution: Execution) -> dict[int, list[Writer]]:
        """By the position of its read. A comprehension in it reads many times, and each writing line counts once."""
        trace, reads = self.flow.trace, self._reads_by_statement.get((execution.file, execution.index), [])
        first, last = (bisect_left(reads, at, key=lambda read: read[0]) for at in (execution.start, execution.end))
        found: dict[int, dict[int, Writer]] = defaultdict(dict)
        for event, position, writers in reads[first:last]:
            if (frame := trace.frame(event)) == execution.frame or self.flow.is_anonymous(frame):
                found[position] |= {int(trace.events[writer.event]): writer for writer in writers}
        return {position: list(writers.values()) for position, writers in found.items()}

    @cached_property
    def _reads_by_statement(self) -> dict[tuple[str, int], list[tuple[int, int, list[Writer]]]]:
        trace, indexes = self.flow.trace, self.flow.statement_of_number
        ordered = sorted(self.reads, key=lambda read: read[0])
        return group_by(ordered, lambda read: (trace.function(read[0]).file, int(indexes[trace.events[read[0]]])))

    @cached_property
    def _far_reads(self) -> dict[tuple[int, int], list[int]]:
        """For a statement in a frame, a run of it for each line that wrote what it read."""
        trace, latest = self.flow.trace, {}
        for event, position, writers in self.reads:
            latest[int(trace.events[event]), position, int(trace.events[writers[0].event])] = event
        found = defaultdict(list)
        for (number, _, _), event in latest.items():
            found[trace.frame(event), int(self.flow.statement_of_number[number])].append(event)
        return found


def _is_incidental(function: str, execution: Execution) -> bool:
    """An import, a lookup in a set, or pytest as it describes a failure."""
    name = function.rpartition(".")[2]
    return name == "<module>" or (name in ("__hash__", "__repr__") and name[2:-2] not in execution.statement.subject)


def _bound(execution: Execution, name: str, read: Read) -> Node:
    return Node(execution, "write", name, ["name", name], read_at=execution.end, via=read)


def _branch(execution: Execution) -> Node:
    return Node(execution, "branch", execution.statement.subject)
