"""How much each finding says about its own subject, once the other findings are taken into account."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from connectors.core.telemetry.identity import Identity
from investigator.analysis.reason import weights
from investigator.analysis.reason.explain import Explainer, Explanation, is_slight_slowness
from investigator.analysis.reason.ties import ties_of
from investigator.analysis.reason.weights import Tie
from investigator.domain.call_graph import CallGraph
from investigator.domain.finding import CLEAR, Finding, FindingType, Symptom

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


def total_log_odds(weighted_findings: Sequence[WeightedFinding]) -> float:
    """Findings of one view show the same thing, so only the best of each view counts."""
    best: dict[str, float] = defaultdict(float)
    for weighted in weighted_findings:
        view = weighted.finding.traits.view
        best[view] = max(best[view], weighted.log_odds)
    return sum(sorted(best.values()))


def weigh(
    findings: Sequence[Finding],
    graph: CallGraph,
    subjects: Sequence[Identity],
    local: bool,
    symptom: Symptom | None = None,
) -> list[WeightedFinding]:
    findings = _strongest(findings, subjects)
    abnormal = [finding for finding in findings if not finding.normal]
    signs = [finding for finding in findings if finding.normal and finding.traits.sign_of]
    cleared = {(found.subject, found.traits.sign_of) for found in signs if not found.traits.is_symptom}
    served_well = {found.subject for found in signs if found.traits.sign_of == "latency"}
    explainer = Explainer(findings, graph, subjects)
    explained = {finding: explainer.explanations(finding) for finding in abnormal}
    _share_explanations(explained)
    ties = ties_of(findings, explained, graph, subjects, local)
    # A service that is silent because its caller stopped calling cannot, in turn, explain that caller's symptom.
    uncalled = {finding for finding in abnormal if finding.check == FindingType.SILENT and explained[finding]}
    new = [finding for finding in abnormal if finding.check != FindingType.STANDING]
    failing = {finding.subject for finding in new if finding.traits.view == "failure"}
    harmed = failing | {
        finding.subject for finding in abnormal if finding.traits.is_slowness or finding.traits.view == "liveness"
    }
    unhealthy = {finding.check for finding in abnormal if finding.subject in subjects and finding.traits.is_unhealthy}
    always_broken = unhealthy == {FindingType.STANDING}
    alerted = [
        finding for finding in abnormal if finding.subject in subjects and finding.traits.is_symptom and finding.impact
    ]
    failures = [finding for finding in new if finding.traits.view == "failure" and finding.strength >= CLEAR]
    breaking = {
        cause.by.subject for failure in failures for cause in explained[failure] if cause.by.traits.view == "time"
    }
    breaking |= {failure.subject for failure in failures}

    def relevance(finding: Finding) -> float:
        # Errors that were there before are not evidence, unless they are all that the alert can be about.
        factor = ties[finding.subject].relevance * (finding.check != FindingType.STANDING or always_broken)
        if finding.check == FindingType.PROBE_FAILED and finding.subject not in subjects:
            return 0  # It only shows how far the fault reaches.
        if symptom == "errors" and finding.subject not in breaking and is_slight_slowness(finding):
            factor *= weights.SLIGHT_SLOWNESS
        is_metric_symptom = finding.source == "metrics" and finding.traits.is_symptom
        if is_metric_symptom and (finding.subject, finding.traits.sign_of) in cleared:
            factor *= weights.CONTRADICTED
        felt = [sign for sign in alerted if sign.check == finding.check]
        if felt and finding.impact is not None and finding.subject not in subjects:
            share = max((one.fit for sign in felt for one in explained[sign] if one.by is finding), default=0)
            factor *= weights.BYSTANDER + (1 - weights.BYSTANDER) * share
        callers = graph.callers(finding.subject)
        if finding.check == FindingType.SILENT and callers and failing.isdisjoint(callers):
            factor *= weights.UNMISSED
        unharmed = finding.subject in served_well and finding.subject not in harmed
        # An alert on the service itself may well be about the resource.
        if finding.traits.is_resource and unharmed and finding.subject not in subjects:
            factor *= weights.HARMLESS
        return factor

    weighted_findings = []
    for finding in abnormal:
        causes = tuple(
            cause for cause in explained[finding] if cause.by not in uncalled and ties[cause.by.subject] != Tie.NONE
        )
        own = 1 - causes[0].degree if causes else 1.0
        weighted_findings.append(WeightedFinding(finding, causes, own, relevance(finding), ties[finding.subject]))
    return weighted_findings


def _share_explanations(explained: dict[Finding, list[Explanation]]) -> None:
    """What keeps a workload's pods from running also explains its restarts, its errors and its silence."""
    clear = (finding for finding in reversed(explained) if finding.strength >= weights.EXPLAINING_STRENGTH)
    stop_causes = {state.subject: explained[state] for state in clear if state.traits.stops_pods and explained[state]}
    for finding, own in explained.items():
        if finding.subject in stop_causes and "stopped_pods" in finding.traits.caused_by:
            own[:] = sorted([*own, *stop_causes[finding.subject]], key=lambda cause: -cause.degree)


def _strongest(findings: Sequence[Finding], subjects: Sequence[Identity]) -> list[Finding]:
    """Every pair of findings is compared, so their number is bounded. Those left out would move no score."""

    def rank(finding: Finding) -> tuple[bool, float]:
        return finding.subject not in subjects, -finding.strength * finding.traits.weight

    alike: Counter[tuple[object, ...]] = Counter()
    kept = []
    for finding in sorted((finding for finding in findings if not finding.normal), key=rank):
        key = (finding.subject, finding.check, finding.source, finding.probe)
        alike[key] += 1
        if alike[key] <= _MAX_ALIKE and (finding.chronic or finding.strength * finding.traits.weight >= _NEGLIGIBLE):
            kept.append(finding)
    return [*kept[:_MAX_FINDINGS], *(finding for finding in findings if finding.normal)]
