"""How much each finding says about its own subject, once the other findings are taken into account."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from connectors.core.telemetry.identity import Identity
from investigator.analysis.reason import weights
from investigator.analysis.reason.explain import Explainer, Explanation
from investigator.analysis.reason.ties import ties_of
from investigator.analysis.reason.weights import Tie
from investigator.domain.call_graph import CallGraph
from investigator.domain.finding import Finding, FindingType

_MAX_FINDINGS = 300
_MAX_ALIKE = 4
_NEGLIGIBLE = 0.2


@dataclass(frozen=True)
class WeightedFinding:
    finding: Finding
    explained_by: tuple[Explanation, ...]
    own: float  # The share that nothing else explains.
    relevance: float
    tie: Tie = Tie.FIRM

    @property
    def strength(self) -> float:
        return self.finding.strength * self.own * self.relevance

    @property
    def log_odds(self) -> float:
        return self.strength * self.finding.traits.weight


def weigh(
    findings: Sequence[Finding], graph: CallGraph, subjects: Sequence[Identity], local: bool
) -> list[WeightedFinding]:
    findings = _strongest(findings, subjects)
    abnormal = [finding for finding in findings if not finding.normal]
    signs = [finding for finding in findings if finding.normal and finding.traits.sign_of]
    cleared = {(found.subject, found.traits.sign_of) for found in signs if not found.traits.is_symptom}
    served_well = {found.subject for found in signs if found.traits.sign_of == "latency"}
    explainer = Explainer(findings, graph, subjects)
    explained = {finding: explainer.explanations(finding) for finding in abnormal}
    _pass_on_excuses(explained)
    ties = ties_of(findings, explained, graph, subjects, local)
    # A service that is silent because its caller stopped calling cannot, in turn, excuse that caller.
    uncalled = {each for each in abnormal if each.check == FindingType.SILENT and explained[each]}
    failing = {
        each.subject for each in abnormal if each.traits.view == "failure" and each.check != FindingType.STANDING
    }
    harmed = failing | {each.subject for each in abnormal if each.traits.is_slowness or each.traits.view == "liveness"}
    unhealthy = {each.check for each in abnormal if each.subject in subjects and each.traits.is_unhealthy}
    always_broken = unhealthy == {FindingType.STANDING}
    alerted = [each for each in abnormal if each.subject in subjects and each.traits.is_symptom and each.impact]

    def relevance(finding: Finding) -> float:
        # Errors that were there before are not evidence, unless they are all that the alert can be about.
        factor = ties[finding.subject].relevance * (finding.check != FindingType.STANDING or always_broken)
        if finding.check == FindingType.PROBE_FAILED and finding.subject not in subjects:
            return 0  # It only shows how far the trouble reaches.
        is_metric_symptom = finding.source == "metrics" and finding.traits.is_symptom
        if is_metric_symptom and (finding.subject, finding.traits.sign_of) in cleared:
            factor *= weights.CONTRADICTED
        felt = [each for each in alerted if each.check == finding.check]
        if felt and finding.impact is not None and finding.subject not in subjects:
            share = max((one.fit for each in felt for one in explained[each] if one.by is finding), default=0)
            factor *= weights.BYSTANDER + (1 - weights.BYSTANDER) * share
        if (
            finding.check == FindingType.SILENT
            and (callers := graph.callers(finding.subject))
            and failing.isdisjoint(callers)
        ):
            factor *= weights.UNMISSED
        unharmed = finding.subject in served_well and finding.subject not in harmed
        # An alert on the service itself may well be about the resource.
        if finding.traits.is_resource and unharmed and finding.subject not in subjects:
            factor *= weights.HARMLESS
        return factor

    weighted_findings = []
    for finding in abnormal:
        causes = tuple(
            each for each in explained[finding] if each.by not in uncalled and ties[each.by.subject] != Tie.NONE
        )
        own = 1 - causes[0].degree if causes else 1.0
        weighted_findings.append(WeightedFinding(finding, causes, own, relevance(finding), ties[finding.subject]))
    return weighted_findings


def _pass_on_excuses(explained: dict[Finding, list[Explanation]]) -> None:
    """What keeps a workload's pods from running also explains its restarts, its errors and its silence."""
    stopped = (each for each in explained if each.traits.stops_pods and each.strength >= weights.EXPLAINING_STRENGTH)
    excuses = {each.subject: explained[each] for each in reversed(list(stopped)) if explained[each]}
    for finding, own in explained.items():
        if finding.subject in excuses and "stopped_pods" in finding.traits.caused_by:
            own[:] = sorted([*own, *excuses[finding.subject]], key=lambda each: -each.degree)


def _strongest(findings: Sequence[Finding], subjects: Sequence[Identity]) -> list[Finding]:
    """Every pair of findings is compared, so their number is bounded. Those left out would move no score."""

    def rank(finding: Finding) -> tuple[bool, float]:
        return finding.subject not in subjects, -finding.strength * finding.traits.weight

    alike: Counter[tuple[object, ...]] = Counter()
    kept = []
    for finding in sorted((each for each in findings if not each.normal), key=rank):
        key = (finding.subject, finding.check, finding.source, finding.probe)
        alike[key] += 1
        if alike[key] <= _MAX_ALIKE and (finding.chronic or finding.strength * finding.traits.weight >= _NEGLIGIBLE):
            kept.append(finding)
    return [*kept[:_MAX_FINDINGS], *(each for each in findings if each.normal)]
