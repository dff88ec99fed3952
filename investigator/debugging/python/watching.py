"""Which statements a rerun must watch to find one value's last write. Each that it watches runs many times slower."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from connectors.tracer.models import Answer, Expression, Statement, Target
from connectors.tracer.trace import Trace

_FREQUENT = 500  # Runs of a statement.


@dataclass(frozen=True)
class Watched:
    statements: dict[str, list[Statement]]
    left_out: set[str]  # The attributes that the other statements set.

    def sufficed(self, answer: Answer) -> bool:
        """Which attributes a value's parts have is known only once it is read. A private one has its class first."""
        private = tuple(name for name in self.left_out if name.startswith("__"))
        return not any(name in self.left_out or name.endswith(private) for name in answer.attributes)


def watched_for(path: Expression, trace: Trace, statements: Mapping[str, Sequence[Statement]]) -> Watched:
    """All but the frequent ones that only set attributes which the path does not name."""
    runs, named, watched = _runs_by_line(trace), set(_names_in(path)), Watched({}, set())
    for file, own in statements.items():
        for statement in own:
            attributes = set(map(_attribute_of, statement.writes))
            if runs[file, statement.first] >= _FREQUENT and None not in attributes and not _meet(attributes, named):
                watched.left_out.update(filter(None, attributes))
            else:
                watched.statements.setdefault(file, []).append(statement)
    return watched


def _meet(attributes: Collection[str | None], named: Collection[str]) -> bool:
    return any(name.endswith(attribute) for attribute in attributes if attribute for name in named)


def _attribute_of(write: Target) -> str | None:
    is_set = write.target and write.target[0] == "attribute" and not (write.method or write.deletes)
    return write.target[2] if write.target and is_set else None


def _names_in(path: Expression) -> Iterator[str]:
    """Its variable's too, which another module may set as an attribute."""
    if path[0] in ("attribute", "name"):
        yield path[-1]
    if path[0] in ("attribute", "item"):
        yield from _names_in(path[1])


def _runs_by_line(trace: Trace) -> Counter[tuple[str, int]]:
    counts, runs = np.bincount(trace.events), Counter[tuple[str, int]]()
    for number in np.flatnonzero(counts).tolist():
        file = trace.summary.functions[trace.function_of_number[number]].file
        runs[file, int(trace.line_of_number[number])] += int(counts[number])
    return runs
