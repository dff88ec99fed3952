"""What an investigation had no time for. Its recording keeps this, so that a replay leaves out the same."""

from collections.abc import Iterator

from pydantic import BaseModel

from investigator.domain import wording
from investigator.domain.report import Gap

TIMEOUT = "timeout"  # The source of a gap.


class Overrun(BaseModel, frozen=True):
    seconds: float = 0  # The limit that held.
    stuck: tuple[str, ...] = ()  # The steps that never ended.
    late: dict[str, int] = {}  # The steps that came after the limit, each with how often it had run before.
    patterns: dict[str, int] = {}  # Those that ran out of time, each with how many searches it had finished.

    def gaps(self) -> Iterator[Gap]:
        limit = f"the time limit of {self.seconds:g} s (limits.max_seconds)"
        for step in self.stuck:
            yield Gap(source=TIMEOUT, reason=f"{step} was stopped at {limit}, so what it would show is unknown")
        if self.late:
            yield Gap(source=TIMEOUT, reason=f"{limit} left no time for {wording.listed(list(self.late), 4)}")
        for pattern in self.patterns:
            reason = f"the pattern {wording.one_line(pattern, 200)} ran out of time, so whether it matches is unknown"
            yield Gap(source="playbooks", reason=reason)
