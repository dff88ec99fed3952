"""One investigation's recording, indexed for the tools. It is read-only, and queries no source."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from connectors.core.grouping import group_by
from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.cluster_objects import WarningEvent
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SOURCES, Source, Telemetry, to_datetime, to_nanoseconds
from investigator.analysis.conclude.outcome import Outcome
from investigator.analysis.detect.series import Series
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.probes.probe import ProbeTarget
from investigator.analysis.reason.assessment import Assessment
from investigator.analysis.reason.suspects import Suspect
from investigator.domain import wording
from investigator.domain.bookmark import Position, UnknownPosition
from investigator.domain.finding import CLEAR, Finding
from investigator.domain.problem import Problem

_NAMES_SHOWN = 20


@dataclass(frozen=True)
class RecordingIndex:
    outcome: Outcome
    gathered: TelemetryView  # The general sample, which alone may yield a rate.
    probed: Sequence[Telemetry]

    @cached_property
    def view(self) -> TelemetryView:
        """With what the probes picked out, for finding examples."""

        def joined(source: Source, table: pl.DataFrame) -> pl.DataFrame:
            more = [rows for telemetry in self.probed if len(rows := telemetry.table(source))]
            whole = pl.concat([table, *more]) if more else table
            return whole.unique(maintain_order=True) if more and source == "logs" else whole

        return self.gathered.beside(self.gathered.telemetry.with_tables(joined))

    @property
    def problem(self) -> Problem:
        return self.outcome.manifest.problem

    @property
    def assessment(self) -> Assessment:
        return self.outcome.assessment

    @cached_property
    def start(self) -> Position:
        """The alert. One that names no service is put at the leading suspect's farthest caller."""
        graph, leader = self.assessment.graph, next((suspect.identity for suspect in self.assessment.suspects), None)
        entries = (caller for caller, _ in graph.edges if leader and not graph.callers(caller))
        leading_there = (entry for entry in entries if leader and graph.reaches(entry, leader))
        named = (*self.assessment.subjects, *leading_there, leader, *self.services, Identity("unknown"))
        return Position.of(next(filter(None, named)), self.problem.fired_at)

    @cached_property
    def extent(self) -> tuple[int, int]:
        times = [self.view.telemetry.table(source)["time"].drop_nulls().to_numpy() for source in SOURCES]
        ends = [int(end) for time in times if len(time) for end in (time.min(), time.max())]
        return min(ends, default=self.start.time), max([*ends, self.start.time])

    @cached_property
    def services(self) -> list[Identity]:
        service_index, graph = self.view.service_index, self.assessment.graph
        _ = self.view.calls  # It adds third parties to the service index.
        known = {service_index[number] for number in range(len(service_index))}
        known |= {end for edge in graph.edges for end in edge}
        known |= {finding.subject for finding in (*self.outcome.findings, *self.findings)}
        known |= {change.subject for change in self.changes}
        return sorted(set(map(service_index.resolve, (*known, *self.assessment.subjects, *self.events.values()))))

    def named(self, text: str) -> Identity:
        """Raises UnknownPosition."""
        wanted = text.strip().strip("`'\"").lower()
        exact = [service for service in self.services if str(service).lower() == wanted]
        found = exact or [service for service in self.services if f"/{service}".lower().endswith(f"/{wanted}")]
        beside = [service for service in found if service.place == self.start.service.place]
        if len(found) == 1 or len(beside) == 1:
            return (beside or found)[0]
        what = "may mean" if found else "is no service in this recording; there are"
        raise UnknownPosition(f"{wording.one_line(text, 60)!r} {what} {names(found or self.services)}")

    @cached_property
    def findings(self) -> list[Finding]:
        """All that was measured and not normal, the clearest first."""
        readings = (step.reading.finding for step in self.outcome.steps if step.reading)
        found = dict.fromkeys(finding for finding in (*self.outcome.findings, *readings) if not finding.normal)
        return sorted(found, key=lambda finding: (-finding.strength, finding.key))

    def findings_of(self, service: Identity) -> list[Finding]:
        """Those that count against it come first."""
        suspect = self.assessment.suspect(service)
        own = suspect.main_findings if suspect else []
        clear = [finding for finding in self.findings if finding.subject == service and finding.strength >= CLEAR]
        known = {finding.key for finding in self.findings}
        return list({finding.key: finding for finding in (*own, *clear) if finding.key in known}.values())

    def finding_at(self, at: Position) -> Finding | None:
        if at.target != "finding":
            return None
        named = (found for found in self.findings if at.key in (digest(*found.key), _summary_key(found)))
        return next((found for found in named if replace(self.position_of(found), key=at.key) == at), None)

    def position_of(self, finding: Finding) -> Position:
        # A playbook's query is dated by its window, and not by what it found.
        onset = finding.onset if finding.onset != self.problem.window.end else None
        return Position.of(finding.subject, onset or self.problem.fired_at, "finding", digest(*finding.key))

    @cached_property
    def changes(self) -> list[Change]:
        return sorted(self.outcome.changes, key=lambda change: change.time)

    @cached_property
    def events(self) -> dict[WarningEvent, Identity]:
        """Kubernetes' warnings, each with the object that it is about."""
        return {event: Identity(event.ref.name, event.ref.namespace) for event in self.outcome.cluster.events}

    def series_of(self, service: Identity) -> dict[str, list[Series]]:
        return self._series.get(service, {})

    @cached_property
    def _series(self) -> dict[Identity, dict[str, list[Series]]]:
        by_service = self.view.series_by_service
        return {service: dict(group_by(own, lambda series: series.signal)) for service, own in by_service.items()}

    def target(self, service: Identity) -> ProbeTarget:
        """The baseline window and the anomalous one, as the probes compare them."""
        suspect = self.assessment.suspect(service) or Suspect(service)
        onsets = (candidate.onset for candidate in (*self.assessment.candidates[:1], suspect))
        onset = next((time for time in onsets if time and time > self.problem.window.start), None)
        return ProbeTarget.of(suspect, self.problem, onset)

    @cached_property
    def calm_until(self) -> int:
        return to_nanoseconds(self.target(self.start.service).before.end)

    @cached_property
    def anomalous_from(self) -> int:
        return to_nanoseconds(self.target(self.start.service).during.start)

    def moved(self, position: Position, service: str) -> Position:
        """The same moment in another service, if one is named."""
        is_other = service.strip() and self.named(service) != position.service
        return replace(position, service=self.named(service), target="place", key="") if is_other else position


def _summary_key(finding: Finding) -> str:
    """The key in bookmarks from the first release, which people keep."""
    return digest(str(finding.subject), finding.selection, finding.summary)


def digest(*texts: str) -> str:
    return f"{zlib.crc32(chr(0).join(texts).encode(errors='replace')):08x}"


def names(items: Iterable[object]) -> str:
    return wording.listed([wording.one_line(str(item), 60) for item in items], _NAMES_SHOWN) or "none"


def clock(time: int) -> str:
    return f"{to_datetime(int(time)):%H:%M:%S} UTC"
