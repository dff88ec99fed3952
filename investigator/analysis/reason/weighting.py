"""How much each finding says about its own subject, once the other findings are taken into account."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from connectors.core.telemetry.identity import Identity
from investigator.analysis.reason import discounts
from investigator.analysis.reason.accounting import Account, accounts
from investigator.analysis.reason.explain import Explainer, Explanation, own_share
from investigator.analysis.reason.propagation import Context
from investigator.analysis.reason.ties import ties_of
from investigator.analysis.reason.weights import Tie
from investigator.domain.call_graph import CallGraph
from investigator.domain.finding import Finding, Symptom

_MAX_FINDINGS = 300
_MAX_ALERTING = 40  # Of the services whose findings are kept however faint.
_MAX_ALIKE = 4
_NEGLIGIBLE = 0.2


@dataclass(frozen=True)
class WeightedFinding:
    finding: Finding
    explained_by: tuple[Explanation, ...]
    own: float  # The share that nothing else explains.
    relevance: float
    tie: Tie = Tie.FIRM
    account: Account = field(default_factory=Account)

    @property
    def strength(self) -> float:
        return self.finding.strength * self.own * self.relevance

    @property
    def log_odds(self) -> float:
        return self.strength * self.finding.traits.weight


def total_log_odds(
    weighted_findings: Sequence[WeightedFinding], factor: Callable[[WeightedFinding], float] = lambda _: 1
) -> float:
    """Findings of one view show the same thing, so only the best of each view counts."""
    best: dict[str, float] = defaultdict(float)
    for weighted in weighted_findings:
        view = weighted.finding.traits.view
        best[view] = max(best[view], weighted.log_odds * factor(weighted))
    return sum(sorted(best.values()))


def weigh(
    findings: Sequence[Finding],
    graph: CallGraph,
    subjects: Sequence[Identity],
    local: bool,
    symptom: Symptom | None = None,
    fired_at: datetime | None = None,
) -> list[WeightedFinding]:
    findings = _strongest(findings, subjects)
    abnormal = [finding for finding in findings if not finding.normal]
    context = Context(findings, graph, subjects, fired_at)
    explainer = Explainer(abnormal, context)
    explained = explainer.explain_all()
    ties = ties_of(findings, explained, graph, subjects, local)
    explained = {
        finding: [cause for cause in causes if ties[cause.by.subject] != Tie.NONE]
        for finding, causes in explained.items()
    }
    relevance = {
        finding: ties[finding.subject].relevance * math.prod(left(finding, context) for left in discounts.DISCOUNTS)
        for finding in abnormal
    }
    account_of = accounts(explained, relevance, explainer, subjects, symptom)
    return [
        WeightedFinding(one, tuple(causes), own_share(causes), relevance[one], ties[one.subject], account_of[one])
        for one, causes in explained.items()
    ]


def _strongest(findings: Sequence[Finding], subjects: Sequence[Identity]) -> list[Finding]:
    """Every pair of findings is compared, so their number is bounded. Those left out would move no score."""

    def rank(finding: Finding) -> tuple[bool, float]:
        """In a storm the alerting services' symptoms would fill every place, and leave none for their cause."""
        return finding.subject not in subjects[:_MAX_ALERTING], -finding.strength * finding.traits.weight

    alike: Counter[tuple[object, ...]] = Counter()
    kept = []
    for finding in sorted((finding for finding in findings if not finding.normal), key=rank):
        key = (finding.subject, finding.check, finding.source, finding.probe)
        alike[key] += 1
        if alike[key] <= _MAX_ALIKE and (finding.chronic or finding.strength * finding.traits.weight >= _NEGLIGIBLE):
            kept.append(finding)
    return [*kept[:_MAX_FINDINGS], *(finding for finding in findings if finding.normal)]
