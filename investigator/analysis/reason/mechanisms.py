"""How a suspect is failing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from investigator.analysis.reason.branches import Branch
from investigator.analysis.reason.suspects import Suspect
from investigator.analysis.reason.weighting import WeightedFinding
from investigator.domain.finding import Finding, FindingType
from investigator.domain.hypothesis import Kind
from investigator.domain.odds import shares
from investigator.domain.policy import Priors

# A mechanism that nothing points at stays possible, but should not soak up the share of those that something does.
_UNSUPPORTED = -2.0
_HINTED = 6.0  # An error that names its mechanism is seldom wrong about it.
_BOTH_WAYS = 2  # What a playbook finds counts for its own mechanism, and as much against the others.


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
    normal = {finding.check: finding for finding in suspect.normal if finding.check not in best_of_check}
    supported = [branch for branch in branches if branch.support and not branch.playbook_hypothesis.alongside]
    scores, evidence = [], []
    for kind in get_args(Kind):
        worth = {finding: kinds[kind] for finding, kinds in pointing.items() if kind in kinds}
        support = sorted(
            (finding for finding in worth if worth[finding] > 0), key=lambda finding: (-worth[finding], finding.check)
        )
        best_of_view = {finding.traits.view: worth[finding] for finding in reversed(support)}
        against = [finding for check, finding in normal.items() if kind in check.traits.rules_out]
        score = sum(best_of_view.values()) - sum(finding.traits.rules_out[kind] for finding in against)
        score += sum(value for value in worth.values() if value < 0)
        against += [finding for finding, value in worth.items() if value < -1]
        rivals = (branch for branch in supported if branch.kind == kind)
        if (best := max(rivals, key=lambda rival: rival.added_score, default=None)) and best.added_score > 0:
            score, support = score + _BOTH_WAYS * best.added_score, [*best.support, *support]
        score += priors.adjustment(suspect.identity, kind) if support else 0 if kind == "unknown" else _UNSUPPORTED
        scores.append(priors.kinds.get(kind, 0) + score)
        evidence.append((kind, tuple(support), tuple(against)))
    found = [Mechanism(kind, share, *cited) for (kind, *cited), share in zip(evidence, shares(scores), strict=True)]
    return sorted(found, key=lambda mechanism: -mechanism.share)


def _pointing(weighted_findings: Sequence[WeightedFinding], lead: float) -> dict[Finding, dict[Kind, float]]:
    """How strongly each finding points at each kind."""
    leading = [weighted.finding for weighted in weighted_findings if weighted.strength >= lead / 2]
    if any(finding.traits.is_state or finding.traits.shared == "store" for finding in leading):
        weighted_findings = [kept for kept in weighted_findings if "stopped_pods" not in kept.finding.traits.caused_by]
    findings = [weighted.finding for weighted in weighted_findings]
    is_named = any(finding.traits.names_mechanism for finding in findings if finding in leading)
    hints = [finding.hint for finding in findings if finding.hint]
    places = [found for found in findings if found.traits.is_slowness and not found.traits.is_symptom and found.added]
    most_time = max((finding.added or 0 for finding in places), default=0)
    pointing = {}
    for weighted in weighted_findings:
        finding, weight = weighted.finding, weighted.strength / lead
        is_aftermath = "failed_request" in finding.traits.caused_by
        if is_named and is_aftermath:
            continue
        if finding in places and most_time > 0:
            weight *= math.sqrt(max(finding.added or 0, 0) / most_time)
        kinds = finding.traits.points_at
        if hints and (is_aftermath or finding.check == FindingType.OWN_ERRORS):
            kinds = {finding.hint: _HINTED} if finding.hint and finding.hint != "unknown" else {}
        elif finding.traits.shared == "store" and finding.hint:
            kinds = {finding.hint: kinds["database"]}
        pointing[finding] = {kind: worth * weight for kind, worth in kinds.items()}
    return pointing
