"""A suspect's traced requests, sorted into those before the anomaly, and the bad and good ones during it."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from connectors.core.telemetry.tables import resource_attribute, to_datetime, to_nanoseconds
from investigator.analysis.detect.change_points import Flags, Ints
from investigator.analysis.detect.slowdown import slow_from
from investigator.analysis.detect.spans import Spans
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.reason.suspects import Suspect

_STRAYS = 2
_MOST_BEFORE, _MOST_DURING = 2000, 20_000  # A fault that comes and goes needs many requests to show a pattern.
_OF_TIME = ("time", "cpu")


@dataclass(frozen=True)
class SuspectRequests:
    """Each request is the span at which it came in. For a service that sends none, it is the caller's span."""

    view: TelemetryView
    before: Ints
    during: Ints
    slow: Flags  # For each of those during the anomaly.
    bad: Flags
    onset: datetime

    @classmethod
    def of(cls, suspect: Suspect, view: TelemetryView) -> "SuspectRequests | None":
        if view.telemetry.traces.is_empty() or suspect.onset is None:
            return None
        spans, number = view.spans, view.service_index.number(suspect.identity)
        own = spans.entry & (spans.service == number)
        rows = np.flatnonzero(own if own.any() else view.calls.callee == number)
        began = spans.time[rows] >= to_nanoseconds(suspect.onset)
        before, during = rows[~began][-_MOST_BEFORE:], rows[began][:_MOST_DURING]
        checks = {finding.check for finding in suspect.main_findings}
        views = {check.traits.view for check in checks}
        slow = _slower_than_before(spans, before, during) & (not views.isdisjoint(_OF_TIME))
        refusal = any(check.traits.is_refusal for check in checks)
        bad = slow | ((spans.failed if refusal else spans.broken)[during] & ("failure" in views))
        if not bad.any():
            return None
        end = int(np.flatnonzero(bad)[-1]) + 1  # Requests after the last bad one may only have missed the anomaly.
        return cls(view, before, during[:end], slow[:end], bad[:end], suspect.onset)

    @property
    def spans(self) -> Spans:
        return self.view.spans

    @property
    def sure_onset(self) -> datetime:
        """Where requests have always failed now and then, the first one or two may be of those."""
        firsts = self.during[self.bad][: _STRAYS + 1]
        strays = self.spans.broken[self.before].any() and self.spans.broken[firsts].all()
        return to_datetime(int(self.spans.time[firsts[-1]])) if strays else self.onset

    @cached_property
    def served_by(self) -> dict[str, Flags]:
        """For each version, without its leading v, which requests it served during the anomaly."""
        resources = self.spans.details(self.during, "resource")["resource"]
        versions = resource_attribute(resources, "service.version").str.strip_prefix("v")
        return {version: versions.eq_missing(version).to_numpy() for version in versions.drop_nulls().unique()}


def _slower_than_before(spans: Spans, before: Ints, during: Ints) -> Flags:
    """Slower than nearly all earlier requests of the same operation."""
    slow = np.zeros(len(during), dtype=np.bool_)
    for operation in np.unique(spans.operation[during]).tolist() if len(before) else ():
        alike = before[spans.operation[before] == operation]
        usual = np.sort(spans.seconds[alike if len(alike) else before])
        limit = max(slow_from(float(usual[len(usual) // 2])), 1.5 * float(usual[len(usual) * 9 // 10]))
        slow |= (spans.operation[during] == operation) & (spans.seconds[during] > limit)
    return slow
