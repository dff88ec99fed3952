"""Whom the detectors and probes found abnormal, whatever the ranking then made of it."""

from connectors.core.telemetry.identity import Identity
from investigator.analysis.conclude.outcome import Outcome
from investigator.analysis.probes.playbook_prober import implications
from investigator.domain.finding import CLEAR


def abnormal_subjects(outcome: Outcome) -> frozenset[Identity]:
    """The subjects of clear measurements. A deploy is none, and nor is being named by the alert."""
    findings = (*outcome.findings, *implications(outcome.steps))
    return frozenset(found.subject for found in findings if found.strength >= CLEAR and found.source != "changes")
