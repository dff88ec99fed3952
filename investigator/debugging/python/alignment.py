"""The steps of one test in two runs, side by side. Only statements that both versions have are compared."""

from array import array
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from connectors.tracer.agent.stream import CALL, FIRST_LINE, RETURN, UNWIND
from connectors.tracer.trace import Positions, Trace
from investigator.debugging.python.flow import Execution, Flow
from investigator.debugging.python.matching import Place, Version, is_declaration
from investigator.domain.recorded_run import ChainStep

_MOST_FIXTURES = 50


@dataclass(frozen=True)
class Run:
    flow: Flow
    version: Version
    keys: Mapping[Place, int]  # The same in both runs, for each statement that both versions have.
    spans: Sequence[range]  # Of the events that are compared.
    running: Set[Place]  # At the failure. These count even if they are definitions.

    @cached_property
    def places(self) -> list[Place]:
        """For each event's number."""
        trace = self.flow.trace
        files = (trace.summary.functions[number].file for number in trace.function_of_number.tolist())
        return list(zip(files, self.flow.statement_of_number.tolist(), strict=True))

    def place(self, event: int) -> Place:
        return self.places[int(self.flow.trace.events[event])]

    @cached_property
    def steps(self) -> Positions:
        """The start of each statement, but for imports, definitions, and all that an unmatched statement calls."""
        return np.frombuffer(array("q", (event for span in self.spans for event in self._steps_in(span))), np.int64)

    @cached_property
    def shared(self) -> Positions:
        return self.steps[self.keys_at(self.steps) >= 0]

    def events_beside(self, event: int) -> Positions:
        """Those of its frame."""
        return self.flow.trace.events_of(self.flow.trace.frame(event))

    def only_run(self, place: Place) -> Execution | None:
        runs = self.flow.runs_of(*place).tolist()
        ends = list(map(self.flow.execution_at, runs[:1] + runs[-1:]))
        return ends[0] if ends and ends[0] == ends[1] else None

    def keys_at(self, events: Positions) -> Positions:
        return np.array([self.keys.get(place, -1) for place in self.places])[self.flow.trace.events[events]]

    def _steps_in(self, span: range) -> Iterator[int]:
        trace, places, version = self.flow.trace, self.places, self.version
        names = [trace.summary.functions[number].name for number in trace.function_of_number.tolist()]
        counted = {place for place in version.words if place in self.running or not is_declaration(version, place)}
        running: list[Place | None] = [None]  # In each open frame.
        hidden = 0  # How many of the innermost frames are passed over.
        window = slice(span.start, span.stop)
        for event, number, kind in zip(span, trace.events[window].data, trace.kinds[window].data, strict=True):
            if kind == CALL:
                is_followed = running[-1] is None or (running[-1] in counted and running[-1] in self.keys)
                hidden += bool(hidden or not is_followed or (names[number] == "<module>" and event > span.start))
                running.append(None)
            elif kind in (RETURN, UNWIND) and len(running) > 1:
                hidden -= bool(hidden)
                running.pop()
            elif kind == FIRST_LINE and not hidden and places[number] != running[-1]:
                running[-1] = places[number]
                # A lambda or a comprehension is on the lines of a statement that was counted already.
                if running[-1] in counted and (names[number] == "<module>" or not names[number].endswith(">")):
                    yield event


@dataclass(frozen=True)
class Alignment:
    failing: Run
    good: Run
    pairs: Mapping[Place, Place]

    @cached_property
    def common(self) -> int:
        """How many of their shared steps are the same, from the first on."""
        length = min(len(self.failing.shared), len(self.good.shared))
        own, other = (run.keys_at(run.shared[:length]) for run in (self.failing, self.good))
        return int(next(iter(np.flatnonzero(own != other)), length))

    def counterpart(self, own: Execution) -> Execution | None:
        """At the same step, or else for a statement that ran just once, as at an import."""
        if len(ranks := np.flatnonzero(self.failing.shared[: self.common] == own.start)):
            return self.good.flow.execution_at(int(self.good.shared[ranks[0]]))
        place = own.file, own.index
        return self.good.only_run(self.pairs[place]) if place in self.pairs and self.failing.only_run(place) else None

    def is_changed(self, place: Place) -> bool:
        new, old, was = self.failing.version, self.good.version, self.pairs.get(place)
        if place not in new.words:
            return False
        return was is None or (new.words[place], new.depth(place)) != (old.words[was], old.depth(was))

    def last_change(
        self, until: int, good_until: int | None, chain: Sequence[ChainStep]
    ) -> tuple[Place | None, Place | None]:
        """In each version. Of what ran at an import, a line of the chain or a called function's `def` comes first."""
        failing, good, trace = self.failing, self.good, self.failing.flow.trace
        is_changed = np.array([self.is_changed(place) for place in failing.places])
        events = np.flatnonzero(is_changed[trace.events[:until]])[::-1]
        latest = events[np.unique(trace.events[events], return_index=True)[1]].tolist()
        called = np.unique(trace.function_of_number[trace.events[failing.spans[0].start : until]]).tolist()
        used = {
            (one.file, one.first) for one in map(trace.summary.functions.__getitem__, called) if one.name != "<module>"
        }
        used |= {(step.file, step.line) for step in chain}

        def rank(event: int) -> tuple[int, int]:
            statement, place = failing.version.statement(failing.place(event)), failing.place(event)
            is_idle = is_declaration(failing.version, place)
            is_near = event >= failing.spans[0].start and not is_idle and trace.function(event).name != "<module>"
            return 3 if is_near else 2 if (place[0], statement.first) in used else int(not is_idle), event

        last = max(latest, key=rank, default=None)
        removed = good.steps[good.keys_at(good.steps) < 0]
        removed = removed if good_until is None else removed[removed < good_until]
        gone, place = good.place(removed[-1]) if len(removed) else None, None if last is None else failing.place(last)
        if last is None or place is None:
            return None, gone
        lead = np.sum(good.shared < removed[-1]) - np.sum(failing.shared <= last) if gone else -1
        if gone and (lead > 0 or (lead == 0 and place in self.pairs)):
            return None, gone
        return place, self.pairs.get(place, gone if lead == 0 else None)


def span_of(trace: Trace, frame: int) -> range:
    return range(frame, int(trace.events_of(frame)[-1]) + 1)


def fixtures_of(trace: Trace, test: int) -> dict[str, int]:
    """The calls that the runner made since the test before, or since the imports. The earliest first."""
    found: dict[str, int] = {}
    for _ in range(_MOST_FIXTURES):
        if not test or trace.kinds[test - 1] not in (RETURN, UNWIND):
            break
        test = trace.call(test - 1)
        name = trace.function(test).name
        if name.rpartition(".")[2].startswith(("test", "tearDown", "teardown", "<module>")):
            break
        if trace.frame(test) == test:  # If not, it is an earlier test's fixture that cleans up.
            found.setdefault(name, test)
    return dict(reversed(found.items()))
