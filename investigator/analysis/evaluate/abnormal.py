"""Whom the detectors and probes found abnormal, whatever the ranking then made of it."""

from collections.abc import Collection

from connectors.core.telemetry.identity import Identity
from investigator.analysis.conclude.outcome import Outcome
from investigator.analysis.probes.playbook_prober import implications
from investigator.domain.finding import CLEAR


def abnormal_subjects(outcome: Outcome) -> frozenset[Identity]:
    """The subjects of clear measurements. A deploy is none, and nor is being named by the alert."""
    findings = (*outcome.findings, *implications(outcome.steps))
    return frozenset(found.subject for found in findings if found.strength >= CLEAR and found.source != "changes")


def is_named(subject: Identity, names: Collection[str]) -> bool:
    """A name may have its namespace, or its cluster and namespace, before it."""
    in_namespace = f"{subject.namespace}/{subject.name}"
    return any(spelling in names for spelling in (subject.name, in_namespace, f"{subject.cluster}/{in_namespace}"))
