"""Providers that need no network: one over plain telemetry files, and one that replays a saved investigation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import polars as pl

from connectors.core.errors import SourceError
from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.inspections import InspectionResult
from connectors.core.telemetry.labels import NameCandidate
from connectors.core.telemetry.queries import QueryResult, Window
from connectors.core.telemetry.tables import SOURCES, Source, Telemetry, calls_in, calls_table, to_datetime
from connectors.prometheus.expansion import ExpandedRule
from connectors.prometheus.patterns import PatternBudget
from connectors.recording.connector import RecordingConnector
from connectors.recording.reader import FILE_NAMES
from investigator.analysis.gather.alerting_services import alerting_services, is_only_the_rules_job
from investigator.analysis.gather.define import define
from investigator.analysis.gather.provider import Gathered, Probed, TelemetryProvider
from investigator.analysis.gather.recording import Recording
from investigator.analysis.gather.respelling import Respelling
from investigator.domain.alert import Alert, in_focus
from investigator.domain.manifest import LATER_PROBES, Manifest, ProbeCapabilities, ProbeRequest, QueryRecord
from investigator.domain.policy import Policy, Priors
from investigator.domain.problem import AlertRule, Problem
from investigator.domain.report import Gap
from investigator.domain.settings import Settings
from investigator.domain.subject import Subject


def recorded_provider(recording: Recording, alerts: Sequence[Alert], settings: Settings) -> TelemetryProvider:
    """A saved investigation answers for its own alert only. For any other, just its telemetry is used."""
    manifest, focus = recording.manifest, in_focus(alerts)
    # Once all have resolved, those that had done so before the investigation are in focus again.
    explained = focus if focus[0].status == "resolved" else focus[:1]
    same_alert = manifest and any(manifest.problem.fired_at == alert.starts_at for alert in explained)
    if manifest and same_alert and _subjects(alerts) == _subjects(recording.alerts):
        return ReplayProvider(recording)
    aliases, unread = Aliases.from_settings(settings.aliases), {gap.source for gap in recording.gaps if gap.dropped}
    return FilesProvider(recording.telemetry, settings.investigation, aliases, unread)


def replayed(provider: TelemetryProvider) -> Manifest | None:
    return provider.manifest if isinstance(provider, ReplayProvider) else None


def _subjects(alerts: Sequence[Alert]) -> list[Identity]:
    return list(dict.fromkeys(alert.subject for alert in in_focus(alerts) if alert.subject))


def _renamed(telemetry: Telemetry, aliases: Aliases) -> Telemetry:
    return replace(
        telemetry.with_tables(lambda _, table: aliases.table(table)),
        dropped_spans=aliases.table(telemetry.dropped_spans),
        calls=calls_table((aliases.meaning(a), aliases.meaning(b)) for a, b in calls_in(telemetry.calls)),
        changes=tuple(map(aliases.change, telemetry.changes)),
    )


@dataclass(frozen=True)
class _RecordedServices:
    respelling: Respelling
    aliases: Aliases
    budget: PatternBudget

    def spellings(self) -> list[Identity]:
        return [name for service in self.respelling.services for name in self.aliases.spellings(service)]

    def meant_by(self, name: NameCandidate) -> Identity | None:
        service = self._as_spelt(name.service)
        return service if not name.of_others and self.serves(service) else None

    def serves(self, service: Identity) -> bool:
        """The files are all the telemetry there is, so any service in them comes before one that is not."""
        return any(map(service.may_be, self.respelling.services))

    def subjects_of(self, alert: Alert) -> list[Subject]:
        subject = alert.about()
        named = subject.service and self._as_spelt(subject.service)
        if not subject.is_as_labelled or (named and self.serves(named)):
            return [subject.known_as(named)]
        rule = ExpandedRule(alert.expression or "", alert.labels, budget=self.budget)
        if services := alerting_services(alert.own_labels, rule, self):
            return [subject.known_as(service).model_copy(update={"in_place_of": named}) for service in services]
        is_job = subject.service and is_only_the_rules_job(subject.service, alert.own_labels, rule.selectors)
        return [subject.known_as(None if is_job else named)]

    def _as_spelt(self, service: Identity) -> Identity:
        return self.respelling.of(self.aliases.meaning(service))


class FilesProvider:
    """Everything in the files is gathered, and probes query the same tables."""

    def __init__(
        self, telemetry: Telemetry, policy: Policy, aliases: Aliases | None = None, unread: Collection[str] = ()
    ) -> None:
        """`unread` has the sources with a file that could not be read, which is a gap already."""
        self.policy, self.priors, self._unread = policy, Priors(), unread
        self.aliases = aliases or Aliases()
        telemetry = _renamed(telemetry, self.aliases)
        self._respelling = Respelling(telemetry)
        self._telemetry = _renamed(telemetry, self._respelling.aliases)

    def define(self, alerts: Sequence[Alert]) -> Problem:
        first = in_focus(alerts)[0]
        rule = AlertRule(expression=first.expression) if first.expression else None
        known = _RecordedServices(self._respelling, self.aliases, PatternBudget())
        about = [subject for alert in in_focus(alerts) for subject in known.subjects_of(alert)]
        problem = define(alerts, first.starts_at, rule, about)
        times = pl.concat([self._telemetry.table(source)["time"] for source in SOURCES]).drop_nulls().to_numpy()
        if not len(times):
            return problem
        end = to_datetime(int(times.max())) + timedelta(microseconds=1)
        return problem.model_copy(update={"window": Window(start=to_datetime(int(times.min())), end=end)})

    def gather(self, problem: Problem) -> Gathered:
        absent = [source for source in SOURCES if self._telemetry.table(source).is_empty()]
        return Gathered(
            self._telemetry,
            (),
            tuple(
                Gap(source=source, reason="the recording has none") for source in absent if source not in self._unread
            ),
            ProbeCapabilities(aliases=self.aliases.other_names(self.aliases.services)),
        )

    def has_time(self, rounds_done: int) -> bool:
        return True  # A clock would make the report depend on the machine.

    def probe(self, requests: Sequence[ProbeRequest]) -> list[Probed]:
        connector = RecordingConnector(self._telemetry)
        return [Probed.of(request, [connector.fetch(query) for query in request.queries]) for request in requests]


class ReplayProvider:
    def __init__(self, recording: Recording) -> None:
        assert recording.manifest is not None
        self._recording, self.manifest = recording, recording.manifest
        self.policy, self.priors, self.aliases = self.manifest.settings, self.manifest.priors, Aliases()

    def define(self, alerts: Sequence[Alert]) -> Problem:
        return self.manifest.problem

    def gather(self, problem: Problem) -> Gathered:
        telemetry, manifest = self._recording.telemetry, self.manifest
        queries, unasked = _checked(manifest.queries, telemetry), LATER_PROBES - {one.name for one in manifest.probes}
        return Gathered(telemetry, queries, manifest.gaps, manifest.reach, probes_left_out=unasked)

    def has_time(self, rounds_done: int) -> bool:
        stopped = self.manifest.out_of_time_after_rounds
        return stopped is None or rounds_done < stopped

    def probe(self, requests: Sequence[ProbeRequest]) -> list[Probed]:
        saved = {
            record.key: Probed(record.model_copy(update={"queries": _checked(record.queries, telemetry)}), telemetry)
            for record, telemetry in zip(self.manifest.probes, self._recording.probe_telemetry, strict=True)
        }
        return [saved.get(request.key) or _missing(request) for request in requests]


def _missing(request: ProbeRequest) -> Probed:
    error = SourceError("the recording does not hold this probe")
    asked = request.inspection
    inspected = InspectionResult(inspection=asked, text=asked.check, reason=str(error)) if asked else None
    return Probed.of(request, [QueryResult.failure(query, error) for query in request.queries], inspected)


def _checked(records: Sequence[QueryRecord], telemetry: Telemetry) -> tuple[QueryRecord, ...]:
    """A query whose rows were lost from the folder has failed. It must not pass for one that found nothing."""

    def is_empty(source: Source) -> bool:
        return (telemetry.all_spans if source == "traces" else telemetry.table(source)).is_empty()

    def lost(source: Source) -> dict[str, str]:
        return {"status": "failed", "reason": f"{FILE_NAMES[source]} is missing from the recording"}

    return tuple(
        record.model_copy(update=lost(record.query.source)) if record.rows and is_empty(record.query.source) else record
        for record in records
    )
