"""Asking a live model about a recording whose report is already out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from investigator.analysis.gather.provider import Probed
from investigator.analysis.gather.recording import Recording
from investigator.domain.manifest import ProbeRequest
from investigator.domain.report import Answer, Report
from investigator.domain.settings import Settings
from investigator.domain.time_limit import OnStage, time_limit
from investigator.engine import enrichment, graph
from investigator.engine.agents import explain
from investigator.engine.agents.conversation import Conversation
from investigator.engine.agents.live import LiveModel
from investigator.engine.agents.roles import calls_for
from investigator.engine.api import about_the_monitoring, index_recording, inputs_for, live_provider
from investigator.engine.state import IndexedResult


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
        with live_provider(settings, None, []) as provider:  # A provider's time budget would not outlast a slow model.
            provider.define(recording.alerts)  # It finds out what the services are called.
            return provider.probe(requests)

    with time_limit():  # One for both graphs, so that both leave out what the recording had no time for.
        inputs = inputs_for(name, recording, settings)
        investigation = _keeping(recording, graph.investigate(inputs, on_stage))
        conversation = Conversation(model, model.terms(calls(investigation.report)), settings.masker)
        given = enrichment.EnrichmentInputs(investigation, conversation, ask if live else inputs.provider.probe)
        enriched = enrichment.enrich(given, on_stage)
    return enriched.report, enriched.recording


def ask_about(name: str, recording: Recording, question: str, settings: Settings, model: LiveModel) -> Answer:
    """Raises InputError."""
    conversation = Conversation(model, model.terms(explain.QUESTION_CALLS), settings.masker)
    return explain.answer(question, *index_recording(name, recording, settings), conversation)


def _keeping(saved: Recording, investigation: IndexedResult) -> IndexedResult:
    """All that a saved recording held stays as it was, though its replay may have asked for less."""
    made = investigation.index.outcome.manifest
    if saved.manifest is None or saved.manifest.problem != made.problem:
        return investigation
    manifest = saved.manifest.model_copy(update={"code": made.code})
    return replace(investigation, recording=replace(saved, manifest=manifest))
