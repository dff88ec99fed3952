"""Stack traces of the common runtimes: where one begins and ends, its exception and its frames.

Each line is given a letter for its role, and a trace is a pattern over those letters.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from connectors.core.parsing.logs import runtimes
from connectors.core.parsing.logs.line import LogRow
from connectors.core.parsing.logs.maskable import announces_secret

# Patterns see only this much of a line, which bounds their cost.
_HEAD = 400
_ATTRIBUTES = ("type", "message", "stacktrace")
_NAME = r"[A-Za-z_][0-9A-Za-z_.$+`]*"
_THROWABLE = r"(?:[A-Za-z_][0-9A-Za-z_.$+]*(?:Exception|Error|Throwable))(?:\$[0-9A-Za-z_$]+)?"
_CODE = r"(?: \[[0-9A-Za-z_]+\]| \([0-9A-Fa-fx]+\))?"
_UNCAUGHT = r'Exception in thread "[^"]*" |Unhandled [eE]xception[.:] |Uncaught '
_CAUSED = r"Caused by: |---> |\[cause\]: "
_PYTHON_FRAME = re.compile(r'File "(?P<file>[^"]+)", line (?P<line>[0-9]+)(?:, in (?P<function>\S+))?')
_GO_FRAME = re.compile(r"([^ ]+\.(?:go|s)):([0-9]+)(?: \+0x[0-9a-f]+.*)?$")

# Roles that only a trace has. Shippers often trim indentation, so none depends on it. Polars reads these too.
_SURE = {
    "a": r"at (?:[^ (]+\(|[^(]+ \((?:.*:[0-9]+|<anonymous>|native|index [0-9]+)\)"
    r"|(?:async )?[^ ]+:[0-9]+:[0-9]+(?: \{)?$)"
    f"|{runtimes.FRAME}",
    "m": r"\.\.\. [0-9]+ (?:more|common frames|lines matching)|--- End of (?:inner exception|stack trace)",
    "c": rf"(?:{_CAUSED}|Suppressed: ){_NAME}{_CODE}(?::|$)|{runtimes.PHP_WRAPPER}",
    "T": r"Traceback \(most recent call last\):",
    "f": _PYTHON_FRAME.pattern,
    "h": r"During handling of the above exception|The above exception was the direct cause",
    "p": r"panic: |fatal error: ",
    "g": r"goroutine [0-9]+ [^\[]*\[.*\]:$",
    "o": _GO_FRAME.pattern,
    "N": r"(?:[0-9][0-9TZ:.,/+ -]* )?(?:trce|dbug|info|warn|fail|crit): [^ ]+\[[0-9]+\]$",  # .NET's console logger
    "U": rf"(?:{_UNCAUGHT}){_NAME}{_CODE}(?::|$)|{runtimes.CRASH}",
    "X": rf"{_THROWABLE}{_CODE}(?:: |:?$)",
    "R": runtimes.RUST_PANIC,
    "B": runtimes.RAILS_EXCEPTION,
}
_LIKELY = {
    "Y": rf"(?:Error|Exception|(?:[a-z_][0-9a-z_]*\.)+[A-Z][0-9A-Za-z_$]*){_CODE}(?:: |:?$)",  # With frames, an X.
    "u": r"created by [^ ]+|panic\(|[0-9A-Za-z_./-]+\.(?:\(\*?[^ ()]+\)\.)?[^ ()]+\((?:[0-9a-fx{}?, _]|\.\.\.)*\)$",
    "x": r"[A-Z][0-9A-Za-z_]*[a-z][0-9]*(?:: |$)",  # Python's StopIteration or Http404, or any capitalised word.
    "z": r"\}$",
    "b": runtimes.RAILS_BLANK,
    "_": r"$",
}
TRACE_ROLES = "".join(_SURE)
TRACE_LINE = rf"^[ \t]*(?:{'|'.join(_SURE.values())})"
_ROLE = re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in (_SURE | _LIKELY).items()))

# Further roles: `i` is indented, `t` is other text, `E` is a log entry that a trace may follow, and `e` any other.
# `w` is text that its shipper called a warning or worse, as some do all of stderr, so it may be an `E` or a `t`.
_PROSE = "[itwxub_]"
_FRAMES = rf"[amc](?>(?:e{{0,3}}[amc]|(?<=c){_PROSE}{{1,12}}[am]|(?<=a)[itwb_]{{1,12}}c)*)(?>(?:[itwxb]{{0,30}}z)*)"
_BLOCK = r"[Tf](?>(?:[itwuxezb]{0,8}f)*)(?:[itwue_zb]{0,12}[XY]|[itwub]{0,12}x|i*+)"
_PYTHON = rf"(?:{_BLOCK}|[XYx](?=_*h)|(?=h))(?>(?:{_PROSE}{{0,8}}h_*+(?:{_BLOCK})?)*)"
_GO = r"(?:p[pitwb_]{0,4}(?=g))?(?:g|[utw]?o)(?>(?:e{0,3}[utw]{0,8}o|_?g)*)u?"
_TRACE = rf"(?:[XY]{_PROSE}{{0,12}})?{_FRAMES}|{_PYTHON}|(?!p){_GO}|X"
# A crash belongs to no entry before it.
RECORD = re.compile(
    rf"N(?:[iXYamc]++|[twx](?:{_TRACE})?)?|(?:[Ew][i_]{{0,3}}|i(?=X))?(?:{_TRACE})"
    rf"|U(?:{_PROSE}{{0,12}}{_FRAMES})?|{_GO}|p"
    rf"|R[itwxXYu]?(?:{_PROSE}{{0,12}}{_FRAMES})?|[b_]{{0,2}}B(?:(?:{_PROSE}|E){{0,16}}{_FRAMES})?"
)

_HEADLINE = re.compile(rf"(?:{_UNCAUGHT}|{_CAUSED})?(?P<type>{_NAME}|fatal error){_CODE}(?:: ?(?P<message>.*)|$)")
_WITHIN = re.compile(rf"(?<![\w.$])(?P<type>{_THROWABLE}|Error|panic)(?: serving \S+)?{_CODE}: (?P<message>.*)")
_CAUSE = re.compile(rf"(?:{_CAUSED})(.+)")
_AT_FRAMES = (
    re.compile(r"at (?:\S*/)?(?P<function>[^\s(/]+)\((?P<file>[^():]+):(?P<line>\d+)\)"),  # Java
    re.compile(r"at (?P<function>[^\s(]+)\(.*\) in (?P<file>.+):line (?P<line>\d+)"),  # .NET
    re.compile(r"at (?:async )?(?:(?P<function>[^(]+) \()?(?P<file>[^()]+):(?P<line>\d+):\d+"),  # Node
    re.compile(r"at (?:[^\s(]*/)?(?P<function>[^\s(/]+)\("),  # Built without line numbers.
)
_GO_ARGUMENTS = re.compile(r"^created by |\([^()]*\)$| in goroutine \d+$")
# Runtimes, and the places where packages are installed.
_LIBRARY = re.compile(
    r"^(?:javax?|jdk|sun|com\.sun|jakarta|kotlinx?|scala|reactor|feign|okhttp3|System|Microsoft|Npgsql|runtime)[./]"
    r"|^(?:org\.(?:springframework|apache|hibernate|postgresql|eclipse)|io\.(?:netty|grpc)|com\.(?:zaxxer|mysql))\."
    r"|-packages/|/lib/python\d|<frozen |node_modules/|\bnode:|/usr/(?:local|lib)/go|/pkg/mod/"
    r"|/vendor/|/gems/|\(\d[\w.]*\) lib/|/rustc/|\.cargo/registry/"
)


@dataclass(frozen=True)
class Frame:
    function: str
    file: str = ""
    line: str = ""

    @property
    def is_library(self) -> bool:
        return bool(_LIBRARY.search(f"{self.function} {self.file}"))

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file else ""
        return f"{self.function} ({place})" if self.function and place else self.function or place


@dataclass(frozen=True)
class ParsedException:
    type: str = ""
    message: str = ""
    stack_trace: str = ""

    @classmethod
    def of(cls, attributes: Mapping[str, object]) -> "ParsedException | None":
        """From the attributes of a log line or of a span's event."""
        parts = [str(attributes.get(f"exception.{key}") or "") for key in _ATTRIBUTES]
        return cls(*parts) if any(parts) else None

    def __str__(self) -> str:
        return self._typed(self.message)

    @property
    def headline(self) -> str:
        return self._typed(self.message.strip().partition("\n")[0])

    def _typed(self, message: str) -> str:
        return message if message.startswith(self.type) else ": ".join(filter(None, (self.type, message)))


def role_of(text: str) -> str:
    found = _ROLE.match(text[:_HEAD].strip())
    role = (found and found.lastgroup) or "t"
    return "i" if role in "txub" and text[0] in " \t" else role


def thrown_in(text: str) -> ParsedException | None:
    """The exception that a text reports, as far as it was not cut off."""
    lines = text.split("\n")
    roles = "".join(map(role_of, lines))
    first = re.search("[amcTfhpgoUXRB]", roles)
    if first is None:
        return None
    start = first.start()
    head = start - 1 if start and roles[start] == "a" else start
    text = "\n".join(line[: 2 * _HEAD].strip() for line in lines[head : head + 1 + (roles[head] == "R")])
    if headline := runtimes.headline_in(text):
        return _exception(*headline, "\n".join(lines[head:]))
    before = lines[start - 1][: 4 * _HEAD] if start else ""
    if python := list(re.finditer(_BLOCK, roles)):
        last = python[-1].end() - 1  # Python names the exception last.
        named = _HEADLINE.match(lines[last].strip()) if roles[last] in "XYx" else None
    elif roles[start] in "cpUX":
        named = _HEADLINE.match(lines[start].strip())
    elif (weak := roles.rfind("Y", 0, start)) >= 0:
        start, named = weak, _HEADLINE.match(lines[weak].strip())
    elif (named := _WITHIN.search(before)) or (before and roles[start] == "o"):
        start -= 1  # The line before names the exception, or the function of Go's first frame.
    elif (cause := roles.find("c")) >= 0:
        named = _HEADLINE.match(lines[cause].strip())
    name, message = (named["type"], named["message"] or "") if named else ("", "")
    has_frames = any(role in roles for role in "amTfgo")
    return _exception(name, message, "\n".join(lines[start:]) if has_frames else "")


def _exception(name: str, message: str, stack_trace: str) -> ParsedException:
    return ParsedException(name, f"{name}: {message}" if message and announces_secret(name) else message, stack_trace)


def root_cause(stack_trace: str) -> str:
    """The innermost of the exceptions that Java, .NET and Node print below the one that wraps them."""
    return next((found[1] for line in reversed(_lines(stack_trace)) if (found := _CAUSE.match(line))), "")


def frames_of(stack_trace: str) -> list[Frame]:
    """The innermost first."""
    lines = _lines(stack_trace)
    if python := [Frame(**found.groupdict("")) for line in lines if (found := _PYTHON_FRAME.match(line))]:
        return python[::-1]
    causes: list[list[Frame]] = [[]]
    for before, line in pairwise(["", *lines]):
        if line.startswith(("Caused by:", "[cause]:")):  # .NET lists the innermost exception's frames first.
            causes.append([])
        elif found := _GO_FRAME.match(line):
            causes[-1].append(Frame(_GO_ARGUMENTS.sub("", before), *found.groups()))
        elif place := runtimes.place_in(before, line):
            causes[-1].append(Frame(*place))
        elif found := next(filter(None, (pattern.match(line) for pattern in _AT_FRAMES)), None):
            causes[-1].append(Frame(**found.groupdict("")))
    return [frame for frames in reversed(causes) for frame in frames]


def top_frame(stack_trace: str) -> Frame | None:
    """Where it was raised: the innermost frame of the program's own code, or failing that of a library."""
    return min(frames_of(stack_trace), key=lambda frame: frame.is_library, default=None)


def source_line(stack_trace: str, frame: Frame) -> str:
    """Only Python prints it, below the frame."""
    for line, following in pairwise(_lines(stack_trace)):
        if (found := _PYTHON_FRAME.match(line)) and Frame(**found.groupdict("")) == frame:
            return "" if role_of(following) in "fXYx" else following
    return ""


def _lines(stack_trace: str) -> list[str]:
    return [line[:_HEAD].strip() for line in stack_trace.split("\n")]


def lift_exception(line: LogRow, thrown: ParsedException) -> None:
    for key, value in zip(_ATTRIBUTES, (thrown.type, thrown.message, thrown.stack_trace), strict=True):
        if value:
            line.attributes.setdefault(f"exception.{key}", value)


def with_error(message: str, error: str) -> str:
    """A message with an error on its first line, which is what gets quoted and searched for a callee."""
    first, newline, rest = message.partition("\n")
    if error in first:
        return message
    if not first.strip() or first in error:
        return error + newline + rest
    first = first.rstrip(": ")
    return first + (" - " if announces_secret(first) else ": ") + error + newline + rest


def read_stack(line: LogRow) -> None:
    """Lifts the exception out of a line's text."""
    first, _, rest = line.body.partition("\n")
    role, thrown = role_of(first), thrown_in(line.body)
    if role == "N" and rest:
        line.body = f"{first} {rest.lstrip()}"
    if thrown:
        lift_exception(line, thrown)
        is_reworded = role == "U" and thrown.headline not in " ".join(first.split())
        if (role in "amTfhgoiu" or is_reworded) and thrown.headline:
            line.body = f"{thrown.headline}\n{line.body}"
        elif role not in "cpUXYB" and (thrown.message or thrown.type) not in first:
            line.body = with_error(line.body, thrown.headline)
