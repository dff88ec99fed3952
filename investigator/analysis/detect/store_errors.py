"""A store's error that only its user's log shows, as that user's database calls have no spans."""

from collections.abc import Iterator, Sequence

from investigator.analysis.detect.view import TelemetryView
from investigator.domain.finding import CLEAR, Finding, FindingType

_INDIRECT = 0.7


def detect_store_errors(view: TelemetryView, findings: Sequence[Finding]) -> Iterator[Finding]:
    """It is no callee's failure, unless another service may have passed the words on or a store itself shows why."""
    clear = [finding for finding in findings if finding.strength >= CLEAR]
    logged = [found for found in clear if found.check == FindingType.ERROR_LOG and found.hint == "database"]
    if len(users := {found.subject for found in logged}) != 1:
        return
    user = users.pop()
    if any(found.traits.call_to == "database" or found.check == FindingType.SHARED_STORE for found in clear):
        return
    out = (found.subject for found in clear if found.traits.outage == "full" and found.subject != user)
    if any(other not in view.graph or view.graph.reaches(user, other) for other in out):
        return
    line = max(logged, key=lambda found: found.strength)
    yield line.model_copy(
        update={"check": FindingType.DATABASE_ERRORS, "strength": round(line.strength * _INDIRECT, 4)}
    )
