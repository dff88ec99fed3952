"""Scoring a suspect's playbook hypotheses, afresh from all readings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from connectors.core.grouping import group_by
from investigator.analysis.reason.suspects import Suspect
from investigator.domain.finding import Finding
from investigator.domain.hypothesis import Kind
from investigator.domain.odds import shares
from investigator.domain.placeholders import fill
from investigator.domain.playbook import Playbook, PlaybookHypothesis
from investigator.domain.playbook_probes import FindingRule
from investigator.domain.probe_result import ProbeResults, question

SETTLED = 0.7  # From this share of its parent on, a hypothesis is taken as the answer, and its children are probed.
_OWN_MAKING = 0.1


@dataclass
class Branch:
    playbook_hypothesis: PlaybookHypothesis
    playbook: Playbook
    facts: dict[str, str]
    support: list[Finding] = field(default_factory=list)
    against: list[Finding] = field(default_factory=list)
    score: float = 0
    added_score: float = 0  # Its score without the findings that its mechanism has counted already.
    share: float = 0  # Of its parent.
    children: list["Branch"] = field(default_factory=list)

    @property
    def kind(self) -> Kind | None:
        return self.playbook_hypothesis.kind

    @property
    def settled(self) -> bool:
        return self.share >= SETTLED and bool(self.support)

    @property
    def is_remark(self) -> bool:
        """It holds whatever the mechanism is, and no store was seen to show it."""
        is_aside = self.kind is None and self.playbook_hypothesis.alongside
        return is_aside and not any(finding.is_inspected for finding in self.support)

    def say(self, text: str) -> str:
        return fill(text, self.facts)

    @property
    def claim(self) -> str:
        return self.say(self.playbook_hypothesis.claim)

    def with_settled_descendants(self) -> Iterator["Branch"]:
        yield self
        for child in self.children:
            if child.settled:
                yield from child.with_settled_descendants()


def branches(
    suspect: Suspect,
    playbooks: Sequence[Playbook],
    alerts: tuple[str, ...],
    readings: ProbeResults,
    aliases: Sequence[str] = (),
) -> list[Branch]:
    """The top hypotheses of every playbook that applies. Those of one mechanism are rivals, whoever wrote them."""
    identity, onset = suspect.identity, suspect.onset
    checks = {weighted.finding.check for weighted in suspect.weighted_findings if weighted.strength >= _OWN_MAKING}
    facts = {
        "service": str(identity),
        "namespace": identity.namespace,
        "cluster": identity.cluster,
        "onset": f"{onset:%H:%M} UTC" if onset else "the alert",
    }
    found: dict[tuple[object, ...], Branch] = {}
    for playbook in playbooks:
        if playbook.when.matches((identity.name, *aliases), alerts, checks):
            for hypothesis in playbook.hypotheses:
                probes = tuple((rule.question, rule.found, rule.absent, rule.implicates) for rule in hypothesis.probes)
                if (same := (hypothesis.claim, hypothesis.kind, probes)) not in found:
                    found[same] = _branch(hypothesis, playbook, suspect, readings, facts)
    rivals = group_by(found.values(), lambda branch: branch.kind or f"playbook {branch.playbook.name}")
    for group in rivals.values():
        _share_out(group)
    return list(found.values())


def _branch(
    playbook_hypothesis: PlaybookHypothesis,
    playbook: Playbook,
    suspect: Suspect,
    readings: ProbeResults,
    inherited: dict[str, str],
) -> Branch:
    branch = Branch(
        playbook_hypothesis, playbook, {}, score=playbook_hypothesis.prior, added_score=playbook_hypothesis.prior
    )
    for rule in playbook_hypothesis.probes:
        if reading := readings.get(question(suspect.identity, rule)):
            worth = rule.found if reading.found else rule.absent
            branch.score += worth
            branch.added_score += 0 if isinstance(rule, FindingRule) and not rule.is_specific else worth
            branch.facts = {name: value for name, value in reading.facts.items() if value} | branch.facts
            if worth:
                (branch.support if worth > 0 else branch.against).append(reading.finding)
    branch.facts = inherited | branch.facts
    branch.children = [
        _branch(child, playbook, suspect, readings, branch.facts) for child in playbook_hypothesis.children
    ]
    _share_out(branch.children)
    return branch


def _share_out(siblings: Sequence[Branch]) -> None:
    """Rivals compete with each other and with "none of these", whose log-odds are 0."""
    rivals = [sibling for sibling in siblings if not sibling.playbook_hypothesis.alongside]
    for group in (rivals, *([sibling] for sibling in siblings if sibling.playbook_hypothesis.alongside)):
        for branch, share in zip(group, shares([0, *(branch.score for branch in group)])[1:], strict=True):
            branch.share = share
