"""Exceptions, as spans and log lines record them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from investigator.domain import wording

_WIDTH = 400
_PYTHON = re.compile(r'File "(?P<file>[^"]+)", line (?P<line>\d+)(?:, in (?P<function>\S+))?')
_FRAMES = (
    re.compile(r"at (?:\S*/)?(?P<function>[^\s(/]+)\((?P<file>[^():]+):(?P<line>\d+)\)"),  # Java
    re.compile(r"at (?P<function>[^\s(]+)\(.*\) in (?P<file>.+):line (?P<line>\d+)"),  # .NET
    re.compile(r"at (?:async )?(?:(?P<function>[^(]+) \()?(?P<file>[^()]+):(?P<line>\d+):\d+"),  # Node
    re.compile(r"at (?:[^\s(]*/)?(?P<function>[^\s(/]+)\("),  # Built without line numbers.
)
_GO = re.compile(r"(?P<file>\S+\.go):(?P<line>\d+)(?: \+0x.*)?$")
_GO_ARGUMENTS = re.compile(r"^created by |\([^()]*\)$| in goroutine \d+$")
_THROWN = re.compile(r"(\w+\.)*[A-Z]\w*(: |$)")
_CAUSE = re.compile(r"(?:Caused by:|--->|\[cause\]:) (.+)")
# Runtimes, and the places where packages are installed.
_LIBRARY = re.compile(
    r"^(?:javax?|jdk|sun|com\.sun|jakarta|kotlinx?|scala|reactor|feign|okhttp3|System|Microsoft|Npgsql|runtime)[./]"
    r"|^(?:org\.(?:springframework|apache|hibernate|postgresql|eclipse)|io\.(?:netty|grpc)|com\.(?:zaxxer|mysql))\."
    r"|-packages/|/lib/python\d|<frozen |node_modules/|\bnode:|/usr/(?:local|lib)/go|/pkg/mod/"
)


@dataclass(frozen=True)
class Frame:
    function: str
    file: str = ""
    line: str = ""

    @property
    def is_a_librarys(self) -> bool:
        return bool(_LIBRARY.search(f"{self.function} {self.file}"))

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file else ""
        return wording.one_line(f"{self.function} ({place})" if self.function and place else self.function or place)


@dataclass(frozen=True)
class RecordedException:
    type: str
    message: str
    stack_trace: str | None

    @property
    def headline(self) -> str:
        parts = (self.message,) if self.message.startswith(self.type) else (self.type, self.message)
        return wording.one_line(": ".join(filter(None, parts)))


def exception_of(attributes: Mapping[str, object]) -> RecordedException | None:
    name, message, stack = (str(attributes.get(f"exception.{key}") or "") for key in ("type", "message", "stacktrace"))
    return RecordedException(name, message, stack or None) if name or message or stack else None


def root_cause(stack_trace: str) -> str | None:
    """The innermost of the exceptions that Java, .NET and Node print below the one that wraps them."""
    causes = [found[1] for line in _lines(stack_trace) if (found := _CAUSE.match(line))]
    return wording.one_line(causes[-1]) if causes else None


def thrown_in(stack_trace: str) -> str | None:
    """The exception, which Python prints last and the others first."""
    lines = _lines(stack_trace)
    ordered = reversed(lines) if any(map(_PYTHON.match, lines)) else lines
    found = next((each for each in ordered if _THROWN.match(each) or each.startswith("panic: ")), None)
    return root_cause(stack_trace) or (found and wording.one_line(found))


def top_frame(stack_trace: str) -> Frame | None:
    """Where it was raised: the innermost frame of the program's own code, or failing that of a library."""
    frames = frames_of(stack_trace)
    own = (frame for frame in frames if not frame.is_a_librarys)
    return next(own, frames[0] if frames else None)


def _lines(stack_trace: str) -> list[str]:
    return [line[:_WIDTH].strip() for line in stack_trace.split("\n")]


def source_line(stack_trace: str, frame: Frame) -> str | None:
    """Only Python prints it, below the frame."""
    for line, following in pairwise(_lines(stack_trace)):
        if (found := _PYTHON.match(line)) and Frame(**found.groupdict("")) == frame:
            quoted = not (_PYTHON.match(following) or _THROWN.match(following))
            return wording.one_line(following) if quoted and following else None
    return None


def frames_of(stack_trace: str) -> list[Frame]:
    """The innermost first."""
    lines = _lines(stack_trace)
    if python := [Frame(**found.groupdict("")) for line in lines if (found := _PYTHON.match(line))]:
        return python[::-1]
    causes: list[list[Frame]] = [[]]
    for before, line in pairwise(["", *lines]):
        if line.startswith(("Caused by:", "[cause]:")):
            causes.append([])
        elif found := _GO.match(line):
            causes[-1].append(Frame(_GO_ARGUMENTS.sub("", before), **found.groupdict()))
        elif found := next(filter(None, (pattern.match(line) for pattern in _FRAMES)), None):
            causes[-1].append(Frame(**found.groupdict("")))
    return [frame for frames in reversed(causes) for frame in frames]
