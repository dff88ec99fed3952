"""Scoring each service as the cause, from the whole set of findings: their order and repeats change nothing."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from connectors.core.telemetry.identity import Identity
from investigator.analysis.reason import weights
from investigator.analysis.reason.weighting import WeightedFinding, total_log_odds, weigh
from investigator.analysis.reason.weights import Tie
from investigator.domain.call_graph import CallGraph
from investigator.domain.coverage import BlindSpot
from investigator.domain.finding import Finding, FindingType, Symptom
from investigator.domain.guidance import Hints
from investigator.domain.policy import Priors

_OTHER_VIEW = {"errors": "time", "latency": "failure"}


@dataclass(frozen=True)
class Doubt:
    """Why a suspect may only be a victim. With no blind spot, it is that either may be the other's caller."""

    degree: float  # From 0 to 1.
    blind_spot: BlindSpot | None = None
    other: Identity | None = None  # Whose victim.


@dataclass
class Suspect:
    identity: Identity
    weighted_findings: list[WeightedFinding] = field(default_factory=list)  # Best first.
    normal: list[Finding] = field(default_factory=list)
    explains: list[Finding] = field(default_factory=list)  # Symptoms in other services.
    off_path: bool = False
    ruled_out: bool = False  # By a person.
    adjustment: float = 0
    inherited: float = 0
    score: float = 0
    confidence: float = 0
    group: int = 1
    doubt: Doubt | None = None

    @property
    def findings(self) -> list[Finding]:
        return [weighted.finding for weighted in self.weighted_findings]

    @property
    def tie(self) -> Tie:
        return self.weighted_findings[0].tie if self.weighted_findings else Tie.FIRM

    @property
    def is_unseen(self) -> bool:
        return any(weighted.finding.check == FindingType.SHARED_CALLEE for weighted in self.weighted_findings)

    @property
    def evidence(self) -> float:
        return total_log_odds(self.weighted_findings) + self.inherited

    @property
    def main_findings(self) -> list[Finding]:
        """The best finding of each type, without the faint ones."""
        best = {weighted.finding.check: weighted for weighted in reversed(self.weighted_findings)}
        floor = self.weighted_findings[0].log_odds / 4 if self.weighted_findings else 0
        main = (weighted for weighted in self.weighted_findings if best[weighted.finding.check] is weighted)
        return [weighted.finding for weighted in main if weighted.log_odds > floor]

    @property
    def onset(self) -> datetime | None:
        """The most precise of the main findings dates the anomaly. Of equally precise ones, the earliest."""
        dated = [finding for finding in self.main_findings if finding.onset]
        dated = [finding for finding in dated if not finding.probe] or dated
        if not dated:
            return None
        precision = min(finding.onset_error_seconds for finding in dated)
        return min(
            finding.onset for finding in dated if finding.onset and finding.onset_error_seconds <= 2 * precision + 1
        )


def score_suspects(
    findings: Iterable[Finding],
    graph: CallGraph,
    subjects: Sequence[Identity],
    priors: Priors,
    symptom: Symptom | None,
    local: bool,
    hints: Hints,
) -> list[Suspect]:
    """Every service with something wrong, every alerting one and each that a hint names, best first."""
    ordered = sorted(dict.fromkeys(findings), key=_place_in_order)
    weighted_findings = weigh(ordered, graph, subjects, local, symptom)
    hinted = [finding.subject for finding in ordered if hints.names(finding.subject)] if hints else []
    abnormal = (weighted.finding.subject for weighted in weighted_findings)
    suspects = {service: Suspect(service) for service in (*subjects, *abnormal, *hinted)}
    for finding in ordered:
        if finding.normal and finding.subject in suspects:
            suspects[finding.subject].normal.append(finding)
    for weighted in weighted_findings:
        suspects[weighted.finding.subject].weighted_findings.append(weighted)
    for suspect in suspects.values():
        suspect.weighted_findings.sort(key=lambda weighted: (-weighted.log_odds, -weighted.finding.strength))
    _inherit(suspects, weighted_findings)
    credit = _credit(suspects, subjects, symptom)
    for suspect in suspects.values():
        placing = _placing(suspect.identity, graph, subjects)
        suspect.off_path = placing == weights.OFF_PATH
        # Credit, and what feedback adds, are for a suspect that stands on evidence of its own.
        standing = min(1.0, suspect.evidence / weights.NOTABLE_LOG_ODDS)
        suspect.adjustment = priors.adjustment(suspect.identity) * standing
        alerting = len({finding.subject for finding in suspect.explains}.intersection(subjects))
        earned = (credit[suspect.identity] + weights.STORM_CREDIT * math.log(max(1, alerting))) * standing
        earned += suspect.adjustment
        suspect.score = round(priors.suspect + suspect.evidence + earned + placing + _mismatch(suspect, symptom), 6)
        if _is_unrelated_fault(suspect, placing, [suspects[subject] for subject in subjects]):
            suspect.score = min(suspect.score, Tie.TIMING.ceiling)
        suspect.ruled_out = hints.rules_out(suspect.identity)
        suspect.score = weights.RULED_OUT if suspect.ruled_out else min(suspect.score, suspect.tie.ceiling)
    return sorted(suspects.values(), key=lambda suspect: (-suspect.score, suspect.identity))


def _is_unrelated_fault(suspect: Suspect, placing: float, alerting: Sequence[Suspect]) -> bool:
    """Its victims are known, none of them alerts, and what alerts has a clear fault of its own."""
    victims = {finding.subject for finding in suspect.explains}
    called = placing == weights.OFF_PATH and victims and victims.isdisjoint(subject.identity for subject in alerting)
    shared = placing < 0 and any(weighted.finding.members for weighted in suspect.weighted_findings)
    return bool(called or shared) and any(subject.evidence >= weights.NOTABLE_LOG_ODDS for subject in alerting)


def _place_in_order(finding: Finding) -> tuple[object, ...]:
    """Of equally strong findings the first one is cited, and a span or a line says more than a metric."""
    return finding.subject, finding.check, finding.source == "metrics", finding.key, finding.strength, finding.traces


def _inherit(suspects: dict[Identity, Suspect], weighted_findings: Sequence[WeightedFinding]) -> None:
    own = {weighted.finding: weighted.own for weighted in weighted_findings}
    for weighted in weighted_findings:
        effect = weighted.finding
        for explanation in weighted.explained_by:
            if (cause := explanation.by).traits.inherits and effect.check != FindingType.TRAFFIC:
                worth = effect.strength * effect.traits.weight * explanation.degree * own[cause]
                heir = suspects[cause.subject]
                heir.inherited = max(heir.inherited, worth * min(1.0, cause.strength / weights.EXPLAINING_STRENGTH))


def _mismatch(suspect: Suspect, symptom: Symptom | None) -> float:
    """A penalty, in proportion to how much of its evidence is of the other symptom."""
    if symptom is None or not suspect.evidence:
        return 0
    of_other = (
        weighted for weighted in suspect.weighted_findings if weighted.finding.traits.view == _OTHER_VIEW[symptom]
    )
    other = max((weighted.log_odds for weighted in of_other), default=0)
    return weights.OTHER_SYMPTOM * other / suspect.evidence


def _credit(
    suspects: dict[Identity, Suspect], subjects: Sequence[Identity], symptom: Symptom | None
) -> dict[Identity, float]:
    credit: dict[Identity, float] = defaultdict(float)
    for victim in suspects.values():
        worth = weights.ALERT_CREDIT if victim.identity in subjects else weights.VICTIM_CREDIT
        best: dict[Identity, float] = defaultdict(float)
        for weighted in victim.weighted_findings:
            if not (weighted.finding.traits.is_alerted_on or weighted.finding.traits.earns_credit):
                continue
            if symptom and victim.identity in subjects and weighted.finding.traits.view == _OTHER_VIEW[symptom]:
                continue
            clarity = _clarity(weighted.finding, named=bool(symptom) and victim.identity in subjects)
            for cause in dict.fromkeys(
                explanation.by.subject for explanation in weighted.explained_by if explanation.degree >= 0.5
            ):
                suspects[cause].explains.append(weighted.finding)
            for explanation in weighted.explained_by:
                best[explanation.by.subject] = max(best[explanation.by.subject], explanation.degree * clarity)
        # An alerting service that is its own cause explains the alert as well as any callee could.
        if victim.identity in subjects:
            symptoms = (
                weighted.own * weighted.relevance * _clarity(weighted.finding, bool(symptom))
                for weighted in victim.weighted_findings
                if weighted.finding.traits.is_symptom
            )
            best[victim.identity] = max(symptoms, default=0)
        for cause, degree in best.items():
            credit[cause] = min(weights.MAX_CREDIT, credit[cause] + worth * degree)
    return credit


def _clarity(symptom: Finding, named: bool) -> float:
    """An alert that names the symptom shows that it matters, however small it is."""
    return min(1.0, symptom.strength / weights.NAMED_SYMPTOM_STRENGTH) if named else symptom.strength


def _placing(suspect: Identity, graph: CallGraph, subjects: Sequence[Identity]) -> float:
    placed = [subject for subject in subjects if subject in graph]
    if not placed or suspect in subjects or any(graph.connects(subject, suspect) for subject in subjects):
        return 0
    return weights.OFF_PATH if suspect in graph else weights.UNPLACED
