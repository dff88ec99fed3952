"""What the agent writes. The recorded program could write there too, so all of it is validated."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

MOST_EVENTS = 20_000_000
_MOST_LINES = 5_000_000  # Of all functions together, and a line counts in each one around it.

Expression = list[Any]
Index = Annotated[int, msgspec.Meta(ge=0, le=2 * MOST_EVENTS)]  # The agent notices its limit only from time to time.
Line = Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=2**40)]
Reading = tuple[Index, str, int | float]  # Of a clock: the event that came next, the clock's name, and what it gave.


class TracedFunction(NamedTuple):
    base: Index  # Its first event's number.
    file: str
    name: str
    first: Line
    lines: Line


class Escape(NamedTuple):
    """An exception that left the project's code."""

    raised_in: Index  # Another stream than its own, if it was handed over, as by a future.
    raised: Index
    stream: Index
    left: Index
    error: str


class Writer(NamedTuple):
    role: Literal["value", "part", "holder"]  # It wrote the value itself, a part of it, or what holds it.
    event: Index
    position: Index  # Among its statement's writes.
    is_certain: bool
    overwrote: bool
    before: str | None
    after: str | None
    is_shared: bool  # The object that it changed had been stored in another.


class Side(msgspec.Struct, frozen=True):
    value: str
    writers: list[Writer]


class Answer(msgspec.Struct, frozen=True):
    value: str | None = None
    refused: str | None = None
    is_missing: bool = False  # It is refused since there is no such variable, attribute or item.
    writers: list[Writer] = []
    attributes: list[str] = []  # Of the value and its parts, where its writers were asked for.
    path: str = ""  # Where two sides differ.
    sides: list[Side] = []


class Summary(msgspec.Struct, frozen=True, omit_defaults=True):
    """Of one process. Each thread has a stream of events, and the main thread's is the first."""

    python: str
    lengths: Annotated[list[Index], msgspec.Meta(min_length=1)]
    functions: list[TracedFunction]
    restarts: list[Index]
    escapes: list[Escape]
    threads_from: Index | None
    is_replaced: bool  # By another tracer.
    is_whole: bool
    began: Seconds = 0  # Since 1970.
    seconds: Seconds = 0
    clock: list[Reading] = []
    digests: bytes = b""  # Two 32-bit numbers each: an event, and the digest of its values.
    resumed: bytes = b""  # Three 32-bit numbers each: the stream, a generator's call, and its first call.
    answers: dict[int, Answer] = {}
    reads: list[tuple[Index, Index, Annotated[list[Writer], msgspec.Meta(min_length=1)]]] = []

    def __post_init__(self) -> None:
        """Raises ValueError."""
        lengths = self.lengths
        if sum(lengths) > 2 * MOST_EVENTS or sum(function.lines for function in self.functions) > _MOST_LINES:
            raise ValueError("it is too large")

    @property
    def writers(self) -> list[Writer]:
        answers = self.answers.values()
        return [
            *(writer for answer in answers for writer in answer.writers),
            *(writer for answer in answers for side in answer.sides for writer in side.writers),
            *(writer for _, _, writers in self.reads for writer in writers),
        ]


class Read(msgspec.Struct, frozen=True):
    text: str
    expression: Expression

    def __post_init__(self) -> None:
        _check(self.expression)

    @property
    def root(self) -> str | None:
        """The variable that it begins with. None where it begins with a call."""
        return root_of(self.expression)


class Target(msgspec.Struct, frozen=True):
    text: str
    holder: Expression
    target: Expression | None
    method: str
    attribute: Expression | None = None
    deletes: bool = False
    # Its line also binds a name that it is spelt with, which means its object only at the line's start, or its end.
    rebound_before: bool = False
    rebound_after: bool = False
    is_conditional: bool = False  # It shares a line with the header that decides whether it runs.

    def __post_init__(self) -> None:
        _check(self.holder, self.target, self.attribute)


class Argument(msgspec.Struct, frozen=True):
    text: str
    reads: list[str]
    has_call: bool


class Call(msgspec.Struct, frozen=True):
    name: str
    receiver: Argument | None
    positional: list[Argument] | None  # None where some are unpacked.
    named: dict[str, Argument]


class Statement(msgspec.Struct, frozen=True):
    """Of a compound one, only its header. Others are named by their index in the file."""

    first: Line
    last: Line
    end: Line  # With its body.
    kind: Literal["simple", "branch", "for", "with", "import", "definition", "handler", "return", "try"]
    is_loop: bool
    parent: Index | None
    scope: Index | None
    subject: str
    binds: list[str]
    outer: list[str]
    reads: list[Read]
    writes: list[Target]
    calls: list[Call]
    compared: list[Read]
    parameters: list[str]  # Those that a call may give by position.
    other_parameters: list[str]
    body: int
    may_jump: bool
    may_bind: list[str]


def are_in_order(statements: Sequence[Statement]) -> bool:
    """Each has its own lines, and comes after those that it is in."""
    lines = [line for one in statements for line in (one.first, one.last + 0.5)]
    outer = ((index, around) for index, one in enumerate(statements) for around in (one.parent, one.scope))
    return all(a < b for a, b in pairwise(lines)) and all(around is None or around < index for index, around in outer)


def _check(*expressions: object) -> None:
    """Raises ValueError."""
    for expression in expressions:
        match expression:
            case None | ["name" | "literal", str()] | ["constant", _]:
                pass
            case ["attribute", list() as holder, str()]:
                _check(holder)
            case ["item", list() as holder, list() as key]:
                _check(holder, key)
            case ["call", str(), receiver, list() as arguments]:
                _check(receiver, *arguments)
            case ["operation", str(), *parts] if None not in parts:
                _check(*parts)
            case _:
                raise ValueError("it is no expression")


def root_of(expression: Expression) -> str | None:
    while expression[0] in ("attribute", "item"):
        expression = expression[1]
    return expression[1] if expression[0] == "name" else None
