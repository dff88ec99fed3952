"""Hand-built findings on a small call graph: front calls middle and side, and middle calls back."""

from datetime import UTC, datetime, timedelta

from connectors.core.telemetry.identity import Identity
from investigator.analysis.reason.assessment import assess
from investigator.domain.finding import Finding
from investigator.domain.policy import Priors

FRONT, MIDDLE, BACK, SIDE, ISLAND, NODE = map(Identity, ("front", "middle", "back", "side", "island", "node-1"))
EDGES = [(FRONT, MIDDLE), (MIDDLE, BACK), (FRONT, SIDE), (ISLAND, Identity("reef"))]


def at(second):
    return datetime(2026, 3, 1, tzinfo=UTC) + timedelta(seconds=second)


def found(subject, check, strength=1.0, source="traces", selection="", summary="", **more):
    return Finding(
        check=check, subject=subject, strength=strength, summary=summary, source=source, selection=selection, **more
    )


def assessed(*findings, edges=EDGES, alerting=(FRONT,), **options):
    return assess(findings, edges, alerting, Priors(), **options)


def suspect_with(*findings, **options):
    """The subject of the first finding."""
    return assessed(*findings, **options).suspect(findings[0].subject)
