"""Reading the details that `evaluate` counts from a finished investigation."""

from connectors.core.telemetry.identity import Identity
from investigator.analysis.conclude.outcome import Outcome
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.evaluate.details import RunDetails, SuspectScore
from investigator.analysis.evaluate.latency_rule import blamed_by_latency
from investigator.analysis.probes.playbook_prober import implications
from investigator.domain.finding import CLEAR


def details_of(outcome: Outcome, view: TelemetryView) -> RunDetails:
    return RunDetails(
        abnormal=abnormal_subjects(outcome),
        suspects=tuple(
            SuspectScore(suspect.identity, suspect.group, suspect.score, suspect.confidence)
            for suspect in outcome.assessment.suspects
        ),
        services=frozenset(service.name for service in view.service_index),
        visibility=outcome.visibility,
        latency_rule=blamed_by_latency(view),
        policy=outcome.manifest.settings,
    )


def abnormal_subjects(outcome: Outcome) -> frozenset[Identity]:
    """The subjects of clear measurements, however they rank. A deploy is none, and nor is being named by the alert."""
    findings = (*outcome.findings, *implications(outcome.steps))
    return frozenset(found.subject for found in findings if found.strength >= CLEAR and found.source != "changes")
