"""From a look's assessment to its terrain."""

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
    clear = [each for each in findings if each.strength >= CLEAR and not each.chronic and not is_only_a_lead(each)]
    causes = [each for each in assessment.candidates if each.confidence >= threshold]
    # One whose troubled callee got no close look may only seem a cause.
    unsure = {caller for caller, callee in beyond.calls if callee in beyond.troubled}
    causes = [each for each in causes if assessment.anything_wrong and each.identity not in unsure]
    troubled = dict.fromkeys(beyond.troubled) | {each.identity: each.onset for each in causes}
    for finding in sorted(clear, key=lambda each: (each.onset is None, each.onset or problem.fired_at)):
        if _is_affected(finding):
            troubled.setdefault(finding.subject, finding.onset)
    calls = {*assessment.graph.calls, *routes}
    explained = {(symptom.subject, each.identity) for each in causes for symptom in each.explains}
    served = {each.subject for each in findings if each.traits.is_symptom}
    first_hand = with_faults_of_their_own(clear) | {each.subject for each in clear if each.members}
    # It was found to be a cause though the trouble of a callee was there to explain it.
    first_hand |= {each.identity for each in causes if troubled.keys() & assessment.graph.reached_from(each.identity)}
    return ImpactGraph(
        fired_at=problem.fired_at,
        calls=frozenset({*calls, *beyond.calls}),
        ties=frozenset({*assessment.graph.edges} - calls | explained),
        troubled=troubled,
        well=frozenset(served - {each.subject for each in findings if not each.normal}),
        unseen=frozenset(beyond.unseen),
        causes=tuple(each.identity for each in causes),
        first_hand=frozenset(first_hand),
        aliases=aliases,
    )


def _is_affected(finding: Finding) -> bool:
    """Not by a strained resource: any fleet has some, in services that hold no caller up."""
    traits = finding.traits
    shows = traits.is_unhealthy or traits.sign_of or traits.is_state or traits.shared or traits.groups_alerts
    return bool(shows) and finding.check != FindingType.STANDING
