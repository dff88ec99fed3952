"""What the agent is told to do. It comes through `marshal`, which takes only built-in types."""

from typing import Any, TypedDict

Reading = tuple[int, str, float]  # Of a clock: the event that came next, the clock's name, and what it gave.


class Job(TypedDict):
    root: str
    files: frozenset[str]  # The project's own, from the root.
    seed: int
    most_events: int
    seconds_back: int  # Of the clocks that are not replayed.
    rerun: "RerunJob | None"


class WatchedRead(TypedDict):
    expression: list[Any]
    is_late: bool  # It begins with a call, so it is known only after its statement.


class WatchedStatement(TypedDict):
    first: int
    last: int
    reads: list[WatchedRead]
    has_late_reads: bool
    writes: list[dict[str, Any]]  # Each has the fields of a `Target`.


class RerunJob(TypedDict):
    process: int
    end: int
    clock: list[Reading]
    questions: dict[int, list[tuple[int, str, Any]]]  # By event: each one's number, its kind, and what it asks.
    statements: dict[str, dict[int, WatchedStatement]]  # By file and line.
    reading_from: int
    all_reads_from: int
    more_depth: int
