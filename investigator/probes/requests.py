"""A suspect's traced requests, sorted into those before the trouble, and the bad and good ones during it."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from connectors.core.tables import to_datetime, to_nanoseconds
from investigator.detect.rise import Flags, Ints
from investigator.detect.scene import Scene
from investigator.detect.slowdown import slow_from
from investigator.detect.spans import NONE, Spans
from investigator.detect.versions import versions_of
from investigator.domain.finding import Check
from investigator.reason.suspects import Suspect
from investigator.reason.weights import WEIGHTS

_STRAYS = 2
_MOST_BEFORE, _MOST_DURING = 2000, 20_000  # A fault that comes and goes needs a long look to show a pattern.
_MAX_DEPTH = 12  # Doublings, so a chain of 4,096 spans.
_OF_TIME = ("time", "cpu")


@dataclass(frozen=True)
class Requests:
    """Each request is the span at which it came in. For a service that sends none, it is the caller's span."""

    scene: Scene
    before: Ints
    during: Ints
    slow: Flags  # For each of those during the trouble.
    bad: Flags
    onset: datetime

    @classmethod
    def of(cls, suspect: Suspect, scene: Scene) -> "Requests | None":
        if scene.telemetry.traces.is_empty() or suspect.onset is None:
            return None
        spans, number = scene.spans, scene.roster.number(suspect.identity)
        own = spans.entry & (spans.service == number)
        rows = np.flatnonzero(own if own.any() else scene.calls.callee == number)
        began = spans.time[rows] >= to_nanoseconds(suspect.onset)
        before, during = rows[~began][-_MOST_BEFORE:], rows[began][:_MOST_DURING]
        checks = {clue.finding.check for clue in suspect.main_clues}
        views = {WEIGHTS[check].view for check in checks}
        slow = _slow(spans, before, during) & (not views.isdisjoint(_OF_TIME))
        refusal = not checks.isdisjoint((Check.REJECTIONS, Check.THIRD_PARTY_ERRORS))
        bad = slow | ((spans.failed if refusal else spans.broken)[during] & ("failure" in views))
        if not bad.any():
            return None
        end = int(np.flatnonzero(bad)[-1]) + 1  # Requests after the last bad one may only have missed the trouble.
        return cls(scene, before, during[:end], slow[:end], bad[:end], suspect.onset)

    @property
    def spans(self) -> Spans:
        return self.scene.spans

    @property
    def sure_onset(self) -> datetime:
        """Where requests have always failed now and then, the first one or two may be of those."""
        firsts = self.during[self.bad][: _STRAYS + 1]
        strays = self.spans.broken[self.before].any() and self.spans.broken[firsts].all()
        return to_datetime(int(self.spans.time[firsts[-1]])) if strays else self.onset

    @cached_property
    def served_by(self) -> dict[str, Flags]:
        """For each version, without its leading v, which requests it served during the trouble."""
        versions = versions_of(self.spans.details(self.during, "resource")["resource"]).str.strip_prefix("v")
        return {each: versions.eq_missing(each).to_numpy() for each in versions.drop_nulls().unique()}

    @cached_property
    def owner(self) -> Ints:
        """For each span, the one at which its request came into its service."""
        spans = self.spans
        owner = np.where(spans.entry | (spans.parent == NONE), np.arange(len(spans)), spans.parent)
        for _ in range(_MAX_DEPTH):
            if ((further := owner[owner]) == owner).all():
                break
            owner = further
        return owner

    def steps_of(self, requests: Ints) -> Ints:
        """The spans that the service made in serving these requests."""
        wanted = np.zeros(len(self.spans), dtype=np.bool_)
        wanted[requests] = True
        return np.flatnonzero(wanted[self.owner] & ~wanted)


def _slow(spans: Spans, before: Ints, during: Ints) -> Flags:
    """Slower than nearly all earlier requests of the same operation."""
    slow = np.zeros(len(during), dtype=np.bool_)
    for operation in np.unique(spans.operation[during]).tolist() if len(before) else ():
        alike = before[spans.operation[before] == operation]
        usual = np.sort(spans.seconds[alike if len(alike) else before])
        limit = max(slow_from(float(usual[len(usual) // 2])), 1.5 * float(usual[len(usual) * 9 // 10]))
        slow |= (spans.operation[during] == operation) & (spans.seconds[during] > limit)
    return slow
