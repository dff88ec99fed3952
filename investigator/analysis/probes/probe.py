"""The shape of a probe."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import Query, Window
from connectors.core.telemetry.tables import Source, to_nanoseconds
from investigator.analysis.detect.change_points import Flags, Ints
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.reason.suspects import Suspect
from investigator.domain.finding import Finding
from investigator.domain.manifest import ProbeRecord
from investigator.domain.problem import Problem

SAMPLE_SIZE = 20
MIN_NEW = 3  # Fewer could be the ordinary rare failure.
# A picked sample shows what is new, not how common it is, so it never weighs as much as a rate.
MAX_STRENGTH = 0.6
_CUT_OFF_BASELINE = 0.8
_CORROBORATION = 0.05  # Enough to be cited, and too little to move a score.


@dataclass(frozen=True)
class ProbeTarget:
    """A suspect, and the stretches of time to compare for it."""

    suspect: Suspect
    problem: Problem
    before: Window
    during: Window

    @classmethod
    def of(cls, suspect: Suspect, problem: Problem, onset: datetime | None) -> "ProbeTarget":
        window, margin = problem.window, timedelta(seconds=problem.range_seconds)
        start = min(max(onset or problem.fired_at - margin, window.start), window.end)
        # The onset is an estimate, so the baseline keeps its distance.
        calm_until = max(start - margin / 2, window.start + (start - window.start) / 2)
        return cls(suspect, problem, Window(start=window.start, end=calm_until), Window(start=start, end=window.end))

    @property
    def service(self) -> Identity:
        return self.suspect.identity


@dataclass(frozen=True)
class ProbeData:
    """What a probe fetched, beside what was gathered at the start."""

    record: ProbeRecord
    found: TelemetryView
    gathered: TelemetryView

    @property
    def onset(self) -> int:
        """Where the baseline's sample ends and the anomaly's begins."""
        return to_nanoseconds(self.record.queries[-1].query.window.start)

    @property
    def baseline(self) -> str:
        """What "new" was measured against. A sample that was cut off cannot say that something never happened."""
        return "the latest ones before" if self.record.queries[0].capped else "the time before"

    def strength(self, times: Ints, unseen: float, sampled: int) -> float:
        """For so many bad requests of a new kind, among those sampled, of which a share is not in the general sample.

        Those that the general sample holds were already weighed there, with their rate and their timing.
        """
        new, clock = len(times), self.gathered.clock
        strength = MAX_STRENGTH * new / (new + MIN_NEW) * (0.5 + new / sampled / 2) * unseen
        if self.record.queries[0].capped:
            strength *= _CUT_OFF_BASELINE
        # Only the newest are sampled, so a sample that was cut off may have begun earlier than it shows.
        late = times.min() > clock.latest and not self.record.queries[-1].capped
        return round(_CORROBORATION if late or times.max() < clock.earliest else max(strength, _CORROBORATION), 4)

    def strength_of_traces(self, traces: Ints, sampled: int) -> float:
        spans = self.found.spans
        unseen = {spans.trace_ids[trace] for trace in traces} - set(self.gathered.spans.trace_ids)
        return self.strength(spans.trace_times[traces], len(unseen) / len(traces), sampled)


@dataclass(frozen=True)
class ProbeOutcome:
    """What the answer to a playbook's probe says."""

    found: bool
    summary: str
    facts: dict[str, str] = field(default_factory=dict)
    detail: str | None = None
    examples: Flags | None = None  # The requests that show it, where those are not the bad ones.


@dataclass(frozen=True)
class Probe:
    name: str
    source: Source
    queries: Callable[[ProbeTarget], Iterable[Query]]  # None, where the probe has nothing to tell about this suspect.
    interpret: Callable[[ProbeData], Iterable[Finding]]
    is_needed: Callable[[TelemetryView, Identity], bool] = lambda _view, _service: True  # By what was gathered.
