"""What a service was measured to be free of. Only that can rule it out, or call it healthy."""

from collections.abc import Iterable, Sequence
from typing import get_args

from investigator.analysis.reason import weights
from investigator.domain.finding import MEDIAN_LATENCY, Finding, Symptom

SYMPTOM_NAMES: tuple[Symptom, ...] = get_args(Symptom)


def clearing(findings: Iterable[Finding], symptom: Symptom) -> list[Finding]:
    """Those that are normal, and rest on enough requests to have shown the symptom."""
    return [
        finding
        for finding in findings
        if finding.normal and finding.traits.sign_of == symptom and finding.selection != MEDIAN_LATENCY
        if finding.requests is None or finding.requests >= weights.ENOUGH_REQUESTS
    ]


def not_cleared(findings: Sequence[Finding], symptom: Symptom | None) -> list[Symptom]:
    """Of one service. With no symptom named, it has to be free of both."""
    return [name for name in ([symptom] if symptom else SYMPTOM_NAMES) if not clearing(findings, name)]
