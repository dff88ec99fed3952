"""Findings of normal that could not have shown the fault. A request is measured only once it has ended."""

from collections.abc import Sequence

from connectors.core.telemetry.identity import Identity
from investigator.domain.finding import CLEAR, Finding, FindingType

_LEAVES_UNFINISHED = (FindingType.DOWN, FindingType.SILENT, FindingType.WORKERS_BUSY, FindingType.STALLED_CONSUMER)
_OF_ITS_CALLS = (FindingType.DATABASE_TIME, FindingType.THIRD_PARTY_TIME)


def without_blind_normals(findings: Sequence[Finding]) -> list[Finding]:
    """Where some of a service's requests never end, those that do say nothing of where the others are held."""
    stuck = {found.subject for found in findings if found.check in _LEAVES_UNFINISHED and found.strength >= CLEAR}
    return [found for found in findings if not (found.normal and _whose_requests(found) in stuck)]


def _whose_requests(found: Finding) -> Identity | None:
    if found.check in _OF_ITS_CALLS:
        return found.peer or found.subject
    return found.subject if found.traits.sign_of or found.traits.is_gap else None
