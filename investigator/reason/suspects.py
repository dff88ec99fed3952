"""Scoring each service as the cause, from the whole set of findings: their order and repeats change nothing."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from connectors.core.identity import Identity
from investigator.domain.call_graph import CallGraph
from investigator.domain.coverage import BlindSpot
from investigator.domain.finding import STATES, Check, Finding, Symptom
from investigator.domain.guidance import Hints
from investigator.domain.policy import Priors
from investigator.reason import weights
from investigator.reason.clues import Clue, weigh
from investigator.reason.weights import SYMPTOMS, WEIGHTS, Tie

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
    clues: list[Clue] = field(default_factory=list)  # Best first.
    normal: list[Finding] = field(default_factory=list)
    explains: list[Finding] = field(default_factory=list)  # Symptoms in other services.
    off_path: bool = False
    ruled_out: bool = False  # By a person.
    leaning: float = 0
    inherited: float = 0
    score: float = 0
    confidence: float = 0
    group: int = 1
    doubt: Doubt | None = None

    @property
    def tie(self) -> Tie:
        return self.clues[0].tie if self.clues else Tie.FIRM

    @property
    def is_unseen(self) -> bool:
        return any(clue.finding.check == Check.SHARED_CALLEE for clue in self.clues)

    @property
    def evidence(self) -> float:
        best: dict[str, float] = defaultdict(float)
        for clue in self.clues:
            view = WEIGHTS[clue.finding.check].view
            best[view] = max(best[view], clue.log_odds)
        return sum(sorted(best.values())) + self.inherited

    @property
    def main_clues(self) -> list[Clue]:
        """The best clue of each check, without the faint ones."""
        best = {clue.finding.check: clue for clue in reversed(self.clues)}
        floor = self.clues[0].log_odds / 4 if self.clues else 0
        return [clue for clue in self.clues if best[clue.finding.check] is clue and clue.log_odds > floor]

    @property
    def onset(self) -> datetime | None:
        """The most precise of the main clues dates the trouble. Of equally precise ones, the earliest."""
        dated = [clue.finding for clue in self.main_clues if clue.finding.onset and not clue.finding.probe]
        dated = dated or [clue.finding for clue in self.main_clues if clue.finding.onset]
        if not dated:
            return None
        precision = min(finding.onset_error_seconds for finding in dated)
        return min(each.onset for each in dated if each.onset and each.onset_error_seconds <= 2 * precision + 1)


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
    clues = weigh(ordered, graph, subjects, local)
    hinted = [each.subject for each in ordered if hints.names(each.subject)] if hints else []
    suspects = {each: Suspect(each) for each in (*subjects, *(clue.finding.subject for clue in clues), *hinted)}
    for finding in ordered:
        if finding.normal and finding.subject in suspects:
            suspects[finding.subject].normal.append(finding)
    for clue in clues:
        suspects[clue.finding.subject].clues.append(clue)
    for suspect in suspects.values():
        suspect.clues.sort(key=lambda clue: (-clue.log_odds, -clue.finding.strength))
    _inherit(suspects)
    credit = _credit(suspects, subjects, symptom)
    for suspect in suspects.values():
        placing = _placing(suspect.identity, graph, subjects)
        suspect.off_path = placing == weights.OFF_PATH
        # Credit, and what feedback adds, are for a suspect that stands on evidence of its own.
        standing = min(1.0, suspect.evidence / weights.NOTABLE_LOG_ODDS)
        suspect.leaning = priors.leaning(suspect.identity) * standing
        alerting = len({each.subject for each in suspect.explains}.intersection(subjects))
        earned = (credit[suspect.identity] + weights.STORM_CREDIT * math.log(max(1, alerting))) * standing
        earned += suspect.leaning
        suspect.score = round(priors.suspect + suspect.evidence + earned + placing + _mismatch(suspect, symptom), 6)
        if _is_anothers_fault(suspect, placing, [suspects[each] for each in subjects]):
            suspect.score = min(suspect.score, Tie.TIMING.ceiling)
        suspect.ruled_out = hints.rules_out(suspect.identity)
        suspect.score = weights.RULED_OUT if suspect.ruled_out else min(suspect.score, suspect.tie.ceiling)
    return sorted(suspects.values(), key=lambda suspect: (-suspect.score, suspect.identity))


def _is_anothers_fault(suspect: Suspect, placing: float, alerting: Sequence[Suspect]) -> bool:
    """Its victims are known, none of them alerts, and what alerts has clear trouble of its own."""
    victims = {each.subject for each in suspect.explains}
    called = placing == weights.OFF_PATH and victims and victims.isdisjoint(each.identity for each in alerting)
    shared = placing < 0 and any(clue.finding.members for clue in suspect.clues)
    return bool(called or shared) and any(each.evidence >= weights.NOTABLE_LOG_ODDS for each in alerting)


def _place_in_order(finding: Finding) -> tuple[object, ...]:
    texts = (
        finding.summary,
        finding.source,
        finding.selection,
        finding.probe,
        finding.instance,
        finding.peer,
        finding.onset,
    )
    return finding.subject, finding.check, *map(str, texts), finding.strength, finding.traces


def _inherit(suspects: dict[Identity, Suspect]) -> None:
    own = {clue.finding: clue.own for suspect in suspects.values() for clue in suspect.clues}
    for victim in suspects.values():
        for clue in victim.clues:
            for each in clue.explained_by:
                if each.by.check in weights.INHERITING and clue.finding.check != Check.TRAFFIC:
                    worth = clue.finding.strength * WEIGHTS[clue.finding.check].suspect * each.degree * own[each.by]
                    heir = suspects[each.by.subject]
                    heir.inherited = max(
                        heir.inherited, worth * min(1.0, each.by.strength / weights.EXPLAINING_STRENGTH)
                    )


def _mismatch(suspect: Suspect, symptom: Symptom | None) -> float:
    """A penalty, in proportion to how much of its evidence is of the other symptom."""
    if symptom is None or not suspect.evidence:
        return 0
    other = max(
        (clue.log_odds for clue in suspect.clues if WEIGHTS[clue.finding.check].view == _OTHER_VIEW[symptom]), default=0
    )
    return weights.OTHER_SYMPTOM * other / suspect.evidence


def _credit(
    suspects: dict[Identity, Suspect], subjects: Sequence[Identity], symptom: Symptom | None
) -> dict[Identity, float]:
    credit: dict[Identity, float] = defaultdict(float)
    for victim in suspects.values():
        worth = weights.ALERT_CREDIT if victim.identity in subjects else weights.VICTIM_CREDIT
        best: dict[Identity, float] = defaultdict(float)
        for clue in victim.clues:
            if clue.finding.check not in (*SYMPTOMS, *STATES, Check.ERROR_LOG, Check.REJECTIONS, Check.PROBE_FAILED):
                continue
            if symptom and victim.identity in subjects and WEIGHTS[clue.finding.check].view == _OTHER_VIEW[symptom]:
                continue
            clarity = _clarity(clue.finding, named=bool(symptom) and victim.identity in subjects)
            for cause in dict.fromkeys(each.by.subject for each in clue.explained_by if each.degree >= 0.5):
                suspects[cause].explains.append(clue.finding)
            for each in clue.explained_by:
                best[each.by.subject] = max(best[each.by.subject], each.degree * clarity)
        # An alerting service that is its own cause explains the alert as well as any callee could.
        if victim.identity in subjects:
            symptoms = (
                clue.own * clue.relevance * _clarity(clue.finding, bool(symptom))
                for clue in victim.clues
                if clue.finding.check in SYMPTOMS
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
    if not placed or suspect in subjects:
        return 0
    if any(graph.reaches(subject, suspect) or graph.reaches(suspect, subject) for subject in subjects):
        return 0
    return weights.OFF_PATH if suspect in graph else weights.UNPLACED
