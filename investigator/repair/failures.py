"""What a test run says of itself, in the words of the common test runners."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from connectors.sandbox.bubblewrap import Ran
from investigator.detect.stack_traces import Frame
from investigator.domain import wording

Likeness = Literal["good", "bad", "unknown"]

_WIDTH = 500
_FAILED = tuple(
    re.compile(each)
    for each in (
        r"(?:FAILED|ERROR) ([^\s(]\S*\.py(?:::.+?)?)(?: - .*)?$",  # pytest
        r"(?:FAIL|ERROR): (\w\S* \(\S+\))",  # unittest
        r"--- FAIL: (\S+)",  # Go
        r"not ok \d+ (?:- )?(?!.*# TODO)(.+?)(?: #.*)?$",  # TAP, and so Node
        r"✖ (.+) \([\d.]+m?s\)$",  # Node
        r"● (?!Console$)(.+)",  # Jest
        r"test (\S+) \.\.\. FAILED",  # Cargo
        r"\[ERROR\] +(\S+?)(?: --| +Time elapsed).*<<< ",  # Maven
        r"(\S+ > .+) FAILED$",  # Gradle
        r"Failed (\S+) \[",  # .NET
    )
)
_DID_NOT_LOAD = re.compile(
    r"errors? during collection|_FailedTest|\[(build|setup) failed\]|Test suite failed to run|COMPILATION ERROR"
    r"|^not ok \d+ - \S+\.[cm]?[jt]s$|could not compile",
    re.MULTILINE,
)
_PASSED = re.compile(r"\b(\d+) passed\b|^[#\u2139] pass (\d+)$", re.MULTILINE)
_UNITTEST = re.compile(r"^Ran (\d+) tests? in .*\n\s*(?:OK|FAILED)(.*)", re.MULTILINE)
_THROWN = re.compile(r"\b((?:[A-Z]\w*)?(?:Error|Exception)|panic|error(?= ?[:\[]))\b(?::|$| \[).*")
_PLACE = re.compile(r"(?:^|\()(?P<file>[\w./-]+\.\w+):(?P<line>\d+):")
_MISSING = re.compile(r"No module named '?([\w-]+)|Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)")
_OF_THE_MACHINE = re.compile(
    r"No space left on device|Could not resolve host|Temporary failure in name resolution|Name or service not known"
    r"|Network is unreachable|Connection (refused|reset by peer)|E(CONNREFUSED|CONNRESET|TIMEDOUT|AI_AGAIN|NOTFOUND)"
    r"|TLS handshake timeout|50[23] (Bad Gateway|Service Unavailable)|toomanyrequests|: (command )?not found$"
    r"|runner has received a shutdown signal|lost communication with the server|error while loading shared libraries",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Reading:
    output: str
    stopped: str | None = None

    @classmethod
    def of(cls, ran: Ran) -> "Reading":
        return cls(wording.printable(ran.output.replace("\r\n", "\n")), ran.stopped)

    @property
    def failing(self) -> set[str]:
        return {found[1] for line in self._lines for each in _FAILED if (found := each.match(line))}

    @property
    def has_loaded(self) -> bool:
        """If not, a test that is not named as failing may never have run."""
        return not (self.stopped or _DID_NOT_LOAD.search(self.output))

    @property
    def passed_count(self) -> int | None:
        if ran := _UNITTEST.search(self.output):
            return int(ran[1]) - sum(map(int, re.findall(r"=(\d+)", ran[2])))
        counts = [int(one or other) for one, other in _PASSED.findall(self.output)]
        return sum(counts) if counts else None

    @property
    def headline(self) -> str:
        thrown = (found[0] for line in self._lines if (found := _THROWN.search(line)))
        said = max(thrown, key=lambda each: (each[0].isupper(), ":" in each), default=None)
        return wording.one_line(self.stopped or said or next(reversed(self._lines), "it printed nothing"), 240)

    @property
    def frames(self) -> list[Frame]:
        """As pytest, TAP and Go's tests print them, which is not as a stack trace. The innermost first."""
        found = [each for line in self._lines if (each := _PLACE.search(line))]
        ordered = found[::-1] if any(each["file"].endswith(".py") for each in found) else found
        return [Frame("", each["file"], each["line"]) for each in ordered]

    @property
    def missing_module(self) -> str | None:
        found = _MISSING.search(self.output)
        return found and (found[1] or found[2])

    @property
    def of_the_machine(self) -> str | None:
        """A line that speaks of the machine or the network, and not of the code."""
        found = (each for each in self._lines if _OF_THE_MACHINE.search(each) or _MISSING.search(each))
        return next((wording.one_line(each.removeprefix("E "), 200) for each in found), None)

    def likeness(self, ran: Ran) -> Likeness:
        """Whether another run has this failure."""
        if ran.passed:
            return "good"
        other = Reading.of(ran)
        if self.stopped or other.stopped:
            return "bad" if self.stopped == other.stopped else "unknown"
        if not (self.failing and other.failing and self.has_loaded and other.has_loaded):
            return "bad" if self._kind == other._kind and self.has_loaded == other.has_loaded else "unknown"
        return "bad" if self.failing & other.failing else "good"

    @property
    def _kind(self) -> str:
        thrown = _THROWN.match(self.headline)
        return f"{thrown[1]} {self.missing_module}" if thrown else re.sub(r"0x\w+|[\d.]+", "", self.headline)

    @property
    def _lines(self) -> list[str]:
        return [line for each in self.output.split("\n") if (line := each[:_WIDTH].strip())]


def failing_in_junit(reports: Iterable[bytes]) -> Iterator[str]:
    """A file that is not JUnit's has none. One that declares entities is not read, since they can fill the memory."""
    for report in (each for each in reports if b"<!ENTITY" not in each.replace(b"\0", b"")):
        try:
            cases = ElementTree.fromstring(report).iter("testcase")
        except (ElementTree.ParseError, ValueError, LookupError):
            continue
        for case in cases:
            if case.find("failure") is not None or case.find("error") is not None:
                yield wording.one_line(".".join(filter(None, (case.get("classname"), case.get("name")))), 200)
