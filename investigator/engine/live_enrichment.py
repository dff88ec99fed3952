"""Asking a live model about a recording whose report is already out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from investigator.analysis.gather.provider import Probed
from investigator.analysis.gather.recording import Recording
from investigator.domain.manifest import ProbeRequest
from investigator.domain.report import Answer, Report
from investigator.domain.settings import Settings
from investigator.engine import graph
from investigator.engine.agents import explain, predictions
from investigator.engine.agents.conversation import Conversation
from investigator.engine.agents.live import LiveModel
from investigator.engine.agents.roles import calls_for
from investigator.engine.api import OnStage, about_the_monitoring, bench_for, index_recording, live_provider
from investigator.engine.stages import Consulting, State


def can_enrich(recording: Recording) -> bool:
    """One that holds a model's replies is only ever replayed."""
    return not about_the_monitoring(recording.alerts) and not (recording.manifest and recording.manifest.transcript)


def enrich(
    name: str,
    recording: Recording,
    settings: Settings,
    model: LiveModel,
    *,
    live: bool,
    calls: Callable[[Report], int] = calls_for,
    on_stage: OnStage | None = None,
) -> tuple[Report, Recording]:
    """The report with the model's additions, and the recording with its replies. `live` probes ask the sources."""

    def ask(requests: Sequence[ProbeRequest]) -> list[Probed]:
        with live_provider(settings, None, []) as provider:  # A feed's time budget would not outlast a slow model.
            provider.define(recording.alerts)  # It finds out what the services are called.
            return provider.probe(requests)

    def converse(report: Report) -> Conversation:
        return Conversation(model, model.terms(calls(report)), settings.masker)

    saved: list[Recording] = []
    bench = bench_for(recording, settings)
    bench.consulting, bench.deliver = Consulting(converse, ask if live else None), lambda _, made: saved.append(made)
    report = graph.run(State(name=name, alerts=recording.alerts), bench, on_stage)
    return report, _added_to(recording, saved[-1])


def ask_about(name: str, recording: Recording, question: str, settings: Settings, model: LiveModel) -> Answer:
    """Raises InputError."""
    conversation = Conversation(model, model.terms(explain.QUESTION_CALLS), settings.masker)
    return explain.answer(question, *index_recording(name, recording, settings), conversation)


def _added_to(recording: Recording, enriched: Recording) -> Recording:
    """All that a saved recording held stays as it was."""
    old, new = recording.manifest, enriched.manifest
    if old is None or new is None or old.problem != new.problem:
        return enriched
    added = [
        each for each in zip(new.probes, enriched.probe_telemetry, strict=True) if each[0].name == predictions.NAME
    ]
    manifest = old.model_copy(
        update={"probes": (*old.probes, *(each for each, _ in added)), "transcript": new.transcript, "code": new.code}
    )
    return replace(
        recording, manifest=manifest, probe_telemetry=[*recording.probe_telemetry, *(each for _, each in added)]
    )
