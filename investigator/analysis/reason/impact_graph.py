"""The impact graph of an investigation, from its assessment."""

from collections.abc import Iterable, Sequence

from connectors.core.telemetry.aliases import Aliases
from investigator.analysis.reason.assessment import Assessment
from investigator.analysis.reason.ties import is_only_a_lead
from investigator.domain.call_graph import Edge
from investigator.domain.finding import CLEAR, Finding, FindingType
from investigator.domain.impact_graph import ImpactGraph, ScreenedFleet
from investigator.domain.problem import Problem
from investigator.domain.shared import with_faults_of_their_own


def impact_graph_of(
    problem: Problem,
    assessment: Assessment,
    findings: Sequence[Finding],
    beyond: ScreenedFleet,
    routes: Iterable[Edge],
    threshold: float,
    aliases: Aliases,
) -> ImpactGraph:
    clear = [
        finding
        for finding in findings
        if finding.strength >= CLEAR and not finding.chronic and not is_only_a_lead(finding)
    ]
    causes = [candidate for candidate in assessment.candidates if candidate.confidence >= threshold]
    # One whose unhealthy callee got no detailed queries may only seem a cause.
    unsure = {caller for caller, callee in beyond.calls if callee in beyond.anomalous}
    causes = [cause for cause in causes if assessment.anything_wrong and cause.identity not in unsure]
    unhealthy = dict.fromkeys(beyond.anomalous) | {cause.identity: cause.onset for cause in causes}
    for finding in sorted(clear, key=lambda finding: (finding.onset is None, finding.onset or problem.fired_at)):
        if _is_affected(finding):
            unhealthy.setdefault(finding.subject, finding.onset)
    calls = {*assessment.graph.calls, *routes}
    explained = {(symptom.subject, cause.identity) for cause in causes for symptom in cause.explains}
    served = {finding.subject for finding in findings if finding.traits.is_symptom}
    first_hand = with_faults_of_their_own(clear) | {finding.subject for finding in clear if finding.members}
    # It was found to be a cause though a callee's anomaly was there to explain it.
    first_hand |= {
        cause.identity for cause in causes if unhealthy.keys() & assessment.graph.reached_from(cause.identity)
    }
    return ImpactGraph(
        fired_at=problem.fired_at,
        calls=frozenset({*calls, *beyond.calls}),
        ties=frozenset({*assessment.graph.edges} - calls | explained),
        anomalous=unhealthy,
        healthy=frozenset(served - {finding.subject for finding in findings if not finding.normal}),
        unseen=frozenset(beyond.unseen),
        causes=tuple(cause.identity for cause in causes),
        first_hand=frozenset(first_hand),
        aliases=aliases,
        subjects=beyond.subjects,
    )


def _is_affected(finding: Finding) -> bool:
    """Not by a strained resource: any fleet has some, in services that hold no caller up."""
    traits = finding.traits
    shows = traits.is_unhealthy or traits.sign_of or traits.is_state or traits.shared or traits.groups_alerts
    return bool(shows) and finding.check != FindingType.STANDING
