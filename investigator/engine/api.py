"""Running one investigation, on a recording or on the live sources."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from connectors.core.errors import InputError
from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.changes import ChangeSource
from connectors.core.telemetry.tables import Telemetry
from investigator.analysis.conclude.monitoring import monitoring_report
from investigator.analysis.gather.alert_gaps import alert_gaps
from investigator.analysis.gather.changes import ChangeCollector
from investigator.analysis.gather.closing import ClosingProvider
from investigator.analysis.gather.define import define
from investigator.analysis.gather.playbooks import load_playbooks, shipped_playbooks
from investigator.analysis.gather.provider import TelemetryProvider
from investigator.analysis.gather.recorded import ReplayProvider, recorded_provider
from investigator.analysis.gather.recording import Recording
from investigator.analysis.gather.unfinished import alerts_in, alerts_only
from investigator.analysis.source.context import search_code
from investigator.domain.alert import Alert
from investigator.domain.guidance import Guidance
from investigator.domain.impact_graph import ImpactGraph
from investigator.domain.manifest import Manifest
from investigator.domain.overrun import Overrun
from investigator.domain.playbook import Playbook
from investigator.domain.policy import Policy, Priors
from investigator.domain.report import Gap, Report
from investigator.domain.settings import Settings, load_settings
from investigator.domain.time_limit import current_limit, time_limit
from investigator.engine import graph
from investigator.engine.agents.conversation import Conversation, ReplayedModel
from investigator.engine.stages import Consulting, RunContext, State
from investigator.engine.tools.recording_index import RecordingIndex

OnStage = Callable[[str], None]
Deliver = Callable[[Report, Recording], None]

_READING_PLAYBOOKS = "reading the playbooks"


def investigate(recording: str | os.PathLike[str], *, config: str | os.PathLike[str] | None = None) -> Report:
    """Investigate a recording, offline. `config` is a settings file. Raises InputError if either cannot be read."""
    return investigate_recording(os.fspath(recording), load_settings(Path(config) if config else None))


def investigate_recording(
    path: str, settings: Settings, on_stage: OnStage | None = None, without: Sequence[str] = ()
) -> Report:
    """`without` names signals to leave out, to measure what each is worth."""
    with time_limit(settings.limits.max_seconds):
        return replay(path.rstrip("/") or path, open_recording(Path(path), settings), settings, on_stage, without)


def open_recording(path: Path, settings: Settings) -> Recording:
    """Raises InputError."""
    limit = current_limit()
    limit.start("reading the recording")
    if limit.is_hopeless:
        return alerts_only(alerts_in(path, settings.masker), settings.investigation)
    return Recording.open(path, settings.masker)


def replay(
    name: str,
    recording: Recording,
    settings: Settings,
    on_stage: OnStage | None = None,
    without: Sequence[str] = (),
    illustrated: bool = False,
) -> Report:
    if about_the_monitoring(recording.alerts):
        return monitoring_report(name, recording.alerts)
    if without:
        rest = recording.telemetry.with_tables(lambda source, table: table.clear() if source in without else table)
        recording = Recording(recording.alerts, rest, gaps=recording.gaps)
    with time_limit(settings.limits.max_seconds):
        bench = bench_for(recording, settings)
        bench.illustrated = illustrated
        if (
            isinstance(bench.provider, ReplayProvider)
            and recording.manifest
            and (said := recording.manifest.transcript)
        ):
            bench.consulting = Consulting(lambda _: Conversation(ReplayedModel(said), said.terms, settings.masker))
        return graph.run(State(name=name, alerts=recording.alerts), bench, on_stage)


def bench_for(recording: Recording, settings: Settings) -> RunContext:
    provider = recorded_provider(
        recording, recording.alerts, settings.investigation, Aliases.from_settings(settings.aliases)
    )
    saved = recording.manifest.playbooks if recording.manifest and settings.replay_own_playbooks else None
    playbooks = _playbooks(settings) if saved is None else saved
    gaps = [*recording.gaps, *alert_gaps([] if recording.manifest else recording.alerts)]  # A manifest has these.
    bench = RunContext(provider, playbooks=playbooks, gaps=gaps, overrun=_overrun(provider, recording))
    return _with_code(bench, settings, recording.manifest if isinstance(provider, ReplayProvider) else None)


def _playbooks(settings: Settings) -> Sequence[Playbook]:
    """Raises InputError."""
    is_readable = current_limit().unless_stuck(_READING_PLAYBOOKS)
    return load_playbooks(settings.playbooks if is_readable else None)


def _overrun(provider: TelemetryProvider, recording: Recording) -> Overrun | None:
    return recording.manifest.overrun if recording.manifest and isinstance(provider, ReplayProvider) else None


def _with_code(bench: RunContext, settings: Settings, saved: Manifest | None = None) -> RunContext:
    """What a recording holds of the code wins over the repositories. A model's replies cite evidence by number."""
    if saved and (saved.code or saved.transcript):
        bench.search_code = lambda *_: saved.code
    elif settings.repositories:
        bench.search_code = partial(search_code, settings=settings)
    return bench


def index_recording(name: str, recording: Recording, settings: Settings) -> tuple[Report, RecordingIndex]:
    """A recording made ready for the tools, and the report of the rules alone. Raises InputError."""
    if about_the_monitoring(recording.alerts):
        raise InputError("its alert is about the monitoring itself, so it holds no telemetry to walk")
    bench = bench_for(recording, settings)
    return graph.run(State(name=name, alerts=recording.alerts), bench), bench.recording_index()


def investigate_alerts(
    name: str,
    alerts: Sequence[Alert],
    settings: Settings,
    deliver: Deliver,
    stand_in: Path | None = None,
    on_stage: OnStage | None = None,
    posted: ChangeSource | None = None,
    as_of: datetime | None = None,
    guidance: Guidance | None = None,
    illustrated: bool = False,
    on_impact_graph: Callable[[ImpactGraph], None] | None = None,
) -> Report:
    """Ask the live sources, or the recording that stands in for them. `deliver` gets the report and its recording."""
    if about_the_monitoring(alerts):
        report, recording = _of_the_monitoring(name, list(alerts), settings.investigation)
        deliver(report, recording)
        return report
    with time_limit(settings.limits.max_seconds) as limit, ExitStack() as stack:
        if limit.is_hopeless:
            empty = alerts_only(alerts, settings.investigation)
            return _replay_for(name, alerts, empty, deliver, on_stage, illustrated)
        changes, gaps, overrun = _changes(settings, posted), list(alert_gaps(alerts)), None
        try:
            playbooks = _playbooks(settings)
        except InputError as error:  # The folder is read for each look, and a slip in it must not cost the report.
            playbooks = shipped_playbooks()
            gaps.append(Gap(source="playbooks", reason=f"only the shipped ones were used: {error}"))
        if stand_in:
            recording = open_recording(stand_in, settings)
            provider = recorded_provider(
                recording, alerts, settings.investigation, Aliases.from_settings(settings.aliases)
            )
            gaps += recording.gaps
            overrun = _overrun(provider, recording)
        else:
            provider = stack.enter_context(live_provider(settings, as_of, gaps))
        bench = RunContext(
            provider,
            deliver,
            playbooks,
            changes,
            gaps,
            changes,
            guidance,
            illustrated,
            on_impact_graph,
            overrun=overrun,
        )
        return graph.run(State(name=name, alerts=list(alerts)), _with_code(bench, settings), on_stage)


def carry_on(
    name: str,
    alerts: Sequence[Alert],
    earlier: Recording,
    settings: Settings,
    deliver: Deliver,
    posted: ChangeSource,
    on_stage: OnStage | None = None,
) -> Report:
    """For alerts that have resolved: an earlier look's finding, with the rest of the incident from the live sources."""
    assert earlier.manifest is not None
    with time_limit(settings.limits.max_seconds) as limit, ExitStack() as stack:
        if limit.is_hopeless:  # What was found while they fired stands, without the rest.
            return _replay_for(name, alerts, earlier, deliver, on_stage, illustrated=True)
        live = stack.enter_context(live_provider(settings, None, []))
        provider, playbooks = (
            ClosingProvider(ReplayProvider(earlier, earlier.manifest), live),
            earlier.manifest.playbooks or (),
        )
        bench = RunContext(provider, deliver, playbooks, later_changes=_changes(settings, posted), illustrated=True)
        bench.overrun = earlier.manifest.overrun
        return graph.run(State(name=name, alerts=list(alerts)), _with_code(bench, settings, earlier.manifest), on_stage)


def _replay_for(
    name: str, alerts: Sequence[Alert], saved: Recording, deliver: Deliver, on_stage: OnStage | None, illustrated: bool
) -> Report:
    """It asks no source, and reads no file."""
    assert saved.manifest is not None
    manifest = saved.manifest
    bench = RunContext(ReplayProvider(saved, manifest), deliver, manifest.playbooks or (), overrun=manifest.overrun)
    bench.illustrated, bench.search_code = illustrated, lambda *_: manifest.code
    return graph.run(State(name=name, alerts=list(alerts)), bench, on_stage)


def _changes(settings: Settings, posted: ChangeSource | None) -> ChangeCollector:
    sources = [posted] if posted else []
    if settings.kubernetes:
        from connectors.kubernetes.changes import ClusterChanges

        sources.append(ClusterChanges(settings.kubernetes))
    return ChangeCollector(sources, settings.masker)


def about_the_monitoring(alerts: Sequence[Alert]) -> bool:
    return all(alert.is_monitoring_fault for alert in alerts)


def _of_the_monitoring(name: str, alerts: list[Alert], policy: Policy) -> tuple[Report, Recording]:
    """No source is asked: it may be the very one that is struggling."""
    now = datetime.now(UTC)
    problem, report = define(alerts, now), monitoring_report(name, alerts)
    manifest = Manifest(
        clock=now, problem=problem, settings=policy, priors=Priors(), queries=(), gaps=tuple(report.gaps)
    )
    return report, Recording(alerts, Telemetry(), manifest)


@contextmanager
def live_provider(settings: Settings, as_of: datetime | None, gaps: list[Gap]) -> Iterator[TelemetryProvider]:
    # Replay needs none of the client libraries, so it does not pay for importing them.
    from investigator.analysis.gather.connect import connected
    from investigator.analysis.gather.conventions import load_conventions, shipped_conventions
    from investigator.analysis.gather.inspecting import Inspector
    from investigator.analysis.gather.live import LiveProvider

    try:
        conventions = load_conventions(settings.playbooks if current_limit().unless_stuck(_READING_PLAYBOOKS) else None)
    except InputError as error:
        conventions = shipped_conventions()
        gaps.append(Gap(source="playbooks", reason=f"only the shipped conventions were used: {error}"))
    current_limit().start("connecting to the sources")
    with connected(settings, conventions) as stack:
        inspector = Inspector(settings.postgres, settings.targets, settings.masker)
        yield LiveProvider(stack, settings.investigation, settings.limits, inspector, as_of)
