"""How a suspect is failing, from what each kind of cause can produce, must produce and cannot produce."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from investigator.analysis.reason.branches import Branch
from investigator.analysis.reason.suspects import Suspect
from investigator.domain.finding import CLEAR, Finding, FindingType
from investigator.domain.finding_types import HINTS, SETTLES, SUGGESTS
from investigator.domain.hypothesis import Kind
from investigator.domain.odds import shares
from investigator.domain.policy import Priors

# What a process that is slow and does not compute may wait for: its network, a store, or a lock in its own code.
_WAITS: Mapping[Kind, int] = {"network": HINTS, "database": HINTS, "code": HINTS}
# For kinds that the evidence cannot tell apart. A cause comes before what it brings about, the network that every
# service has before a store that it may not have, and last what does not go wrong unless someone changes it.
_ORDER: Sequence[Kind] = (
    *("node", "disk", "memory", "cpu", "crash", "network", "traffic"),
    *("database", "dependency", "code", "config", "unknown"),
)
_BOTH_WAYS = 2  # What a playbook finds counts for its own mechanism, and as much against the others.


@dataclass(frozen=True)
class Mechanism:
    kind: Kind
    share: float
    support: tuple[Finding, ...]
    against: tuple[Finding, ...]
    is_shown: bool  # A clear finding is its usual sign, or a playbook found it. The rest of its support only fits it.


@dataclass(frozen=True)
class _Sign:
    finding: Finding
    weight: float  # Beside the suspect's strongest.
    points_at: Mapping[Kind, int]

    def worth(self, kind: Kind) -> float:
        return self.weight * self.points_at.get(kind, 0)

    def shows(self, kind: Kind) -> bool:
        return self.points_at.get(kind, 0) >= SUGGESTS and self.weight >= CLEAR


def mechanisms(suspect: Suspect, priors: Priors, branches: Sequence[Branch]) -> list[Mechanism]:
    """Every kind, likeliest first."""
    normal = measured_normal(suspect)
    signs = [*_signs(suspect, {finding.check for finding in normal}), *_releases(branches)]
    supported = [branch for branch in branches if branch.support and not branch.playbook_hypothesis.alongside]
    scores, grounds = [], []
    for kind in _ORDER:
        pointing = sorted((sign for sign in signs if sign.worth(kind)), key=lambda sign: -sign.worth(kind))
        support, is_shown = [sign.finding for sign in pointing], any(sign.shows(kind) for sign in pointing)
        clear = (sign for sign in reversed(pointing) if sign.weight >= CLEAR)
        score = sum({sign.finding.traits.view: sign.worth(kind) for sign in clear}.values())
        # That one sign of a kind is absent says nothing where another is there.
        absent = [] if is_shown else [finding for finding in normal if kind in finding.traits.rules_out]
        contrary = [sign for sign in signs if kind in sign.finding.traits.excludes and sign.weight >= CLEAR]
        score -= SUGGESTS * (bool(absent) + sum(sign.weight for sign in contrary))
        against = [*absent, *(sign.finding for sign in contrary)]
        rivals = (branch for branch in supported if branch.kind == kind)
        if (best := max(rivals, key=lambda rival: rival.added_score, default=None)) and best.added_score > 0:
            score, support, is_shown = score + _BOTH_WAYS * best.added_score, [*best.support, *support], True
        # A kind that nothing points at stays possible, but should not soak up the share of those that something does.
        score += priors.adjustment(suspect.identity, kind) if support else 0 if kind == "unknown" else -HINTS
        scores.append(priors.kinds.get(kind, 0) + score)
        grounds.append((tuple(support), tuple(against), is_shown))
    found = [Mechanism(kind, share, *cited) for kind, share, cited in zip(_ORDER, shares(scores), grounds, strict=True)]
    return sorted(found, key=lambda mechanism: (-round(mechanism.share, 3), -len(mechanism.support)))


def has_unseen_requests(suspect: Suspect) -> bool:
    """Whether some of its requests never finish. The spans and counts of the others say nothing of those."""
    return any(finding.traits.hides_requests and finding.strength >= CLEAR for finding in suspect.findings)


def measured_normal(suspect: Suspect) -> list[Finding]:
    """The normal measurements that could have shown the fault, one of each type."""
    abnormal = {weighted.finding.check for weighted in suspect.weighted_findings if weighted.strength > 0}
    normal = list({finding.check: finding for finding in suspect.normal if finding.check not in abnormal}.values())
    if any(found.check == FindingType.DOWN and not found.ended for found in suspect.findings):
        return []  # All that was read of it is from before, or from its other instances.
    if has_unseen_requests(suspect):
        return [finding for finding in normal if finding.source != "traces" and not finding.traits.is_of_serving]
    return normal


def _signs(suspect: Suspect, normal: Collection[FindingType]) -> Iterator[_Sign]:
    weights = _weights(suspect)
    leading = [finding for finding, weight in weights.items() if weight >= 1 / 2]
    weights = {
        finding: weight
        for finding, weight in weights.items()
        if not any(_follows_from(finding, other) for other in leading if other is not finding)
    }
    places = [found for found in weights if found.traits.is_slowness and not found.traits.is_symptom]
    places = [found for found in places if found.traits.points_at]
    most_time = max((finding.added or 0 for finding in places), default=0)
    views = {finding.traits.view for finding in leading}
    for finding, weight in weights.items():
        kinds = finding.traits.points_at
        is_timed = finding in places and finding.added and most_time > 0
        of_the_time = max(finding.added or 0, 0) / most_time if is_timed else 1
        if finding.hint and not finding.traits.call_to and kinds:  # The words of a failed call are about the callee.
            kinds = {} if finding.hint == "unknown" else {finding.hint: SETTLES}
        elif finding.traits.view == "cpu" and {"memory", "failure"} <= views:
            # A lack of CPU slows requests and fails none. A collector that frees nothing burns CPU, and they do fail.
            kinds = {**kinds, "memory": kinds["cpu"]}
        elif _is_waiting(finding, normal) and not any(place in leading for place in places) and "cpu" not in views:
            kinds = _WAITS
        yield _Sign(finding, weight * math.sqrt(of_the_time), kinds)


def _weights(suspect: Suspect) -> dict[Finding, float]:
    """The best finding of each type, beside the strongest of all."""
    best: dict[FindingType, tuple[Finding, float]] = {}
    for weighted in suspect.weighted_findings:
        finding = weighted.finding
        # That it seems unharmed makes it a less likely cause. If it is the cause, it is by what it has run out of.
        has_run_out = finding.traits.is_exhaustion and not finding.ended
        strength = finding.strength * weighted.own if has_run_out else weighted.strength
        if strength > 0:
            best.setdefault(finding.check, (finding, strength))
    lead = max((strength for _, strength in best.values()), default=1)
    return {finding: strength / lead for finding, strength in best.values()}


def _follows_from(finding: Finding, other: Finding) -> bool:
    """Whether the other says why, so that this one says nothing more about the mechanism."""
    origins, cause = finding.traits.caused_by, other.traits
    if finding.traits.shared == "store":
        return cause.is_exhaustion and not (other.ended or finding.hint)
    is_up_again = finding.traits.view == "liveness" and finding.ended
    if is_up_again and not other.ended and cause.points_at and "failed_request" not in cause.caused_by:
        return True  # The fault goes on without it, as after the restart for a release.
    if "stopped_pods" in origins and (cause.is_state or cause.shared == "store"):
        return True
    return "failed_request" in origins and (cause.names_mechanism or bool(other.hint and not finding.hint))


def _is_waiting(finding: Finding, normal: Collection[FindingType]) -> bool:
    """A proxy that measures a service's latency counts the network to it too."""
    is_idle = finding.check == FindingType.LATENCY and FindingType.CPU in normal
    return is_idle or finding.check == FindingType.WORKERS_BUSY


def _releases(branches: Sequence[Branch]) -> list[_Sign]:
    """A release that began the trouble brought new code, though what that does may be to use up memory or CPU."""
    found = (finding for branch in branches if branch.settled for finding in branch.support)
    return [
        _Sign(finding, 1, {finding.hint: HINTS}) for finding in found if finding.source == "changes" and finding.hint
    ]
