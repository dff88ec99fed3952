"""How a suspect is failing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from investigator.analysis.reason.branches import Branch
from investigator.analysis.reason.suspects import Suspect
from investigator.analysis.reason.weighting import WeightedFinding
from investigator.analysis.reason.weights import OF_STOPPED_PODS, WEIGHTS
from investigator.domain.finding import STATES, Finding, FindingType
from investigator.domain.hypothesis import Kind
from investigator.domain.odds import shares
from investigator.domain.policy import Priors

# A mechanism that nothing points at stays possible, but should not soak up the share of those that something does.
_UNSUPPORTED = -2.0
_HINTED = 6.0  # An error that names its mechanism is seldom wrong about it.
_BOTH_WAYS = 2  # What a playbook finds counts for its own mechanism, and as much against the others.
_TELLING_FAILURES = (FindingType.REJECTIONS, FindingType.DATABASE_ERRORS, FindingType.REFUSED_CALLS, FindingType.DOWN)
_TELLING_STATES = (*STATES, FindingType.SHARED_STORE)
_AFTERMATH = (FindingType.ERRORS, FindingType.ERROR_LOG, FindingType.NEW_LOG, FindingType.FLOW)
_PLACES_OF_TIME = (FindingType.OWN_TIME, FindingType.INBOUND_GAP, FindingType.OUTBOUND_GAP, FindingType.DATABASE_TIME)


@dataclass(frozen=True)
class Mechanism:
    kind: Kind
    share: float
    support: tuple[Finding, ...]
    against: tuple[Finding, ...]


def mechanisms(suspect: Suspect, priors: Priors, branches: Sequence[Branch]) -> list[Mechanism]:
    """Every kind, likeliest first."""
    best_of_check = {
        weighted.finding.check: weighted for weighted in reversed(suspect.weighted_findings) if weighted.strength > 0
    }
    lead = max((weighted.strength for weighted in suspect.weighted_findings), default=0) or 1
    pointing = _pointing(list(best_of_check.values()), lead)
    normal = {each.check: each for each in suspect.normal if each.check not in best_of_check}
    scores, evidence = [], []
    for kind in get_args(Kind):
        worth = {finding: kinds[kind] for finding, kinds in pointing.items() if kind in kinds}
        support = sorted((each for each in worth if worth[each] > 0), key=lambda each: (-worth[each], each.check))
        best_of_view = {WEIGHTS[finding.check].view: worth[finding] for finding in reversed(support)}
        against = [finding for check, finding in normal.items() if kind in WEIGHTS[check].rules_out]
        score = sum(best_of_view.values()) - sum(WEIGHTS[finding.check].rules_out[kind] for finding in against)
        score += sum(value for value in worth.values() if value < 0)
        against += [finding for finding, value in worth.items() if value < -1]
        rivals = (
            each for each in branches if each.kind == kind and each.support and not each.playbook_hypothesis.alongside
        )
        if (best := max(rivals, key=lambda each: each.news, default=None)) and best.news > 0:
            score, support = score + _BOTH_WAYS * best.news, [*best.support, *support]
        score += priors.adjustment(suspect.identity, kind) if support else 0 if kind == "unknown" else _UNSUPPORTED
        scores.append(priors.kinds.get(kind, 0) + score)
        evidence.append((kind, tuple(support), tuple(against)))
    found = [Mechanism(kind, share, *cited) for (kind, *cited), share in zip(evidence, shares(scores), strict=True)]
    return sorted(found, key=lambda mechanism: -mechanism.share)


def _pointing(weighted_findings: Sequence[WeightedFinding], lead: float) -> dict[Finding, dict[Kind, float]]:
    """How strongly each finding points at each kind."""
    if any(
        weighted.finding.check in _TELLING_STATES and weighted.strength >= lead / 2 for weighted in weighted_findings
    ):
        weighted_findings = [
            weighted for weighted in weighted_findings if weighted.finding.check not in OF_STOPPED_PODS
        ]
    origins = [
        weighted
        for weighted in weighted_findings
        if weighted.finding.check in _TELLING_FAILURES and weighted.strength >= lead / 2
    ]
    hints = [weighted.finding.hint for weighted in weighted_findings if weighted.finding.hint]
    places = [
        weighted.finding
        for weighted in weighted_findings
        if weighted.finding.check in _PLACES_OF_TIME and weighted.finding.added
    ]
    most_time = max((finding.added or 0 for finding in places), default=0)
    pointing = {}
    for weighted in weighted_findings:
        finding, weight = weighted.finding, weighted.strength / lead
        if origins and finding.check in _AFTERMATH:
            continue  # A request that fails logs it and skips its later steps, whatever made it fail.
        if finding in places:
            weight *= math.sqrt(max(finding.added or 0, 0) / most_time) if most_time > 0 else 1
        kinds = WEIGHTS[finding.check].kinds
        if hints and finding.check in (FindingType.OWN_ERRORS, *_AFTERMATH):
            kinds = {finding.hint or hints[0]: _HINTED} if finding.hint else {}
        pointing[finding] = {kind: worth * weight for kind, worth in kinds.items()}
    return pointing
