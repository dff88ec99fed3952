"""One process's events, indexed by frame. An event is known by its position among them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from connectors.tracer.agent.stream import CALL, FIRST_LINE, RETURN, UNWIND
from connectors.tracer.models import Summary, TracedFunction

Events = NDArray[np.uint32]
Positions = NDArray[np.int64]


@dataclass(frozen=True)
class Trace:
    """The threads' streams follow each other. A call lasts until a return or a yield, and a frame may have several."""

    summary: Summary
    events: Events

    def __post_init__(self) -> None:
        """Raises ValueError."""
        functions, total = self.summary.functions, len(self.events)
        ends = np.cumsum([FIRST_LINE + function.lines for function in functions])
        fits = [function.base for function in functions] == [0, *ends[:-1].tolist()][: len(functions)]
        if not fits or sum(self.summary.lengths) != total or (total and self.events.max() >= ends[-1:].sum()):
            raise ValueError("its events do not fit its functions")
        if len(self.summary.digests) % 8:
            raise ValueError("its digests are cut off")
        lengths, (streams, calls, firsts) = self.summary.lengths, self._resumed.T
        is_astray = (streams >= len(lengths)) | (firsts > calls)
        if is_astray.any() or max(self.summary.restarts, default=0) > lengths[0]:
            raise ValueError("its calls do not fit its events")

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.kinds == FIRST_LINE))

    @property
    def digests(self) -> NDArray[np.uint32]:
        """A row for each: its event, and itself."""
        return np.frombuffer(self.summary.digests, dtype=np.uint32).reshape(-1, 2)

    @cached_property
    def files(self) -> list[str]:
        return sorted({function.file for function in self.summary.functions})

    @cached_property
    def function_of_number(self) -> Positions:
        sizes = [FIRST_LINE + function.lines for function in self.summary.functions]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def line_of_number(self) -> Positions:
        """0 for an event that is no line."""
        blocks = ([0] * FIRST_LINE + list(range(one.first, one.first + one.lines)) for one in self.summary.functions)
        return np.array([line for block in blocks for line in block], dtype=np.int64)

    @cached_property
    def kinds(self) -> NDArray[np.int8]:
        bases = np.array([function.base for function in self.summary.functions], dtype=np.int64)
        within = np.arange(len(self.function_of_number)) - bases[self.function_of_number]
        return np.asarray(np.minimum(within, FIRST_LINE).astype(np.int8)[self.events])

    def function(self, event: int) -> TracedFunction:
        return self.summary.functions[int(self.function_of_number[self.events[event]])]

    def line(self, event: int) -> int:
        """For an event that is no line, that of the line which was running."""
        if line := self.line_of_number[self.events[event]]:
            return int(line)
        own = self.events_of(self.frame(event))
        lines = self.line_of_number[self.events[own[: own.searchsorted(event)][-50:]]]
        return int(lines[lines > 0][-1]) if lines.any() else self.function(event).first

    def stream_start(self, stream: int) -> int:
        return sum(self.summary.lengths[:stream])

    def stream_of(self, event: int) -> int:
        return int(np.searchsorted(np.cumsum(self.summary.lengths), event, side="right"))

    def previous_line(self, event: int) -> int | None:
        """In the same thread, and in whichever function."""
        start = self.stream_start(self.stream_of(event))
        return next((earlier for earlier in range(event - 1, start - 1, -1) if self.kinds[earlier] == FIRST_LINE), None)

    def call(self, event: int) -> int:
        return int(self._order[self._call_ranks[self._ranks[event]]])

    def frame(self, event: int) -> int:
        """It is known by its first call."""
        call, (calls, firsts) = self.call(event), self._resumed_calls
        rank = calls.searchsorted(call)
        return int(firsts[rank]) if rank < len(calls) and calls[rank] == call else call

    def events_of_call(self, call: int) -> Positions:
        start = self._ranks[call]
        return self._order[start : self._call_ranks.searchsorted(start, side="right")]

    def events_of(self, frame: int) -> Positions:
        frames, calls = self._resumed_frames
        later = calls[frames.searchsorted(frame) : frames.searchsorted(frame, side="right")].tolist()
        return np.concatenate(list(map(self.events_of_call, [frame, *later]))) if later else self.events_of_call(frame)

    def caller(self, event: int) -> int | None:
        """The last event of the nearest frame of the project's own below this one."""
        call = self.call(event)
        if (level := int(self._levels[call])) < 2:
            return None
        below = self._at_level(level - 1)
        return int(below[below.searchsorted(call) - 1])

    def calls_within(self, start: int, end: int) -> Positions:
        """Those made directly by the frame of `start`, before `end`."""
        above = self._at_level(int(self._levels[start]) + 1)
        inside = above[above.searchsorted(start) : above.searchsorted(end)]
        return np.asarray(inside[self.kinds[inside] == CALL])

    def _at_level(self, level: int) -> Positions:
        starts = self._level_starts
        return self._order[starts[level] : starts[level + 1]] if level + 1 < len(starts) else self._order[:0]

    @cached_property
    def _levels(self) -> NDArray[np.int32]:
        leaves = (self.kinds == RETURN) | (self.kinds == UNWIND)
        change = (self.kinds == CALL).astype(np.int32) - leaves
        # Frames that were open when a stream ended, or when tracing broke off, never return.
        starts = sorted({*np.cumsum(self.summary.lengths)[:-1].tolist(), *self.summary.restarts} - {0, len(change)})
        levels = np.concatenate([part.cumsum(dtype=np.int32) for part in np.split(change, starts)]) + leaves
        return np.asarray(np.maximum(levels, 1))

    @cached_property
    def _order(self) -> Positions:
        """By level, so that each call's own events stand together."""
        levels = self._levels
        return np.argsort(levels.astype(np.int16) if levels.max(initial=0) < 2**15 else levels, kind="stable")

    @cached_property
    def _level_starts(self) -> Positions:
        return np.concatenate([[0], np.bincount(self._levels).cumsum()])

    @cached_property
    def _ranks(self) -> NDArray[np.int32]:
        ranks = np.empty(len(self.events), dtype=np.int32)
        ranks[self._order] = np.arange(len(ranks), dtype=np.int32)
        return ranks

    @cached_property
    def _call_ranks(self) -> NDArray[np.int32]:
        ranks = np.arange(len(self.events), dtype=np.int32)
        return np.maximum.accumulate(np.where(self.kinds[self._order] == CALL, ranks, 0))

    @cached_property
    def _resumed(self) -> NDArray[np.uint32]:
        return np.frombuffer(self.summary.resumed, dtype=np.uint32).reshape(-1, 3)

    @cached_property
    def _resumed_calls(self) -> tuple[Positions, Positions]:
        """In order, and the first call of each."""
        starts = np.cumsum([0, *self.summary.lengths])[self._resumed[:, 0]]
        calls, firsts = starts + self._resumed[:, 1], starts + self._resumed[:, 2]
        order = np.argsort(calls)[: np.count_nonzero(calls < len(self.events))]
        return calls[order], firsts[order]

    @cached_property
    def _resumed_frames(self) -> tuple[Positions, Positions]:
        """The same pairs, by their first calls."""
        calls, firsts = self._resumed_calls
        order = np.argsort(firsts, kind="stable")
        return firsts[order], calls[order]
