"""Whose victim a suspect may be, where that is not sure enough to clear it."""

from connectors.core.telemetry.identity import Identity
from investigator.analysis.reason.suspects import Suspect


def possible_culprits(suspect: Suspect) -> set[Identity]:
    """The services that may explain its strongest finding, or that it may call."""
    measured = [weighted for weighted in suspect.weighted_findings if weighted.finding.source != "changes"]
    culprits = {explanation.by.subject for weighted in measured[:1] for explanation in weighted.explained_by}
    if suspect.doubt and suspect.doubt.other:
        culprits.add(suspect.doubt.other)
    return culprits - {suspect.identity}
