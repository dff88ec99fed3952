"""All that is known of how one suspect is failing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from investigator.analysis.reason.branches import Branch, branches
from investigator.analysis.reason.mechanisms import Mechanism, mechanisms
from investigator.analysis.reason.suspects import Suspect
from investigator.domain.hypothesis import Kind
from investigator.domain.playbook import Playbook
from investigator.domain.policy import Priors
from investigator.domain.probe_result import LoopStep, ProbeResults, question
from investigator.domain.report import SURE_OF_KIND


@dataclass(frozen=True)
class Diagnosis:
    suspect: Suspect
    mechanisms: list[Mechanism]  # Likeliest first.
    branches: list[Branch]

    @property
    def sure_kind(self) -> Kind | None:
        """The mechanism, if it is likely enough to act on."""
        leading = self.mechanisms[0]
        return leading.kind if leading.kind != "unknown" and leading.share >= SURE_OF_KIND else None

    @property
    def guesses(self) -> list[Kind]:
        """The mechanisms that the evidence points at and hardly tells apart."""
        close = (rival for rival in self.mechanisms if rival.share >= self.mechanisms[0].share / 2)
        return [rival.kind for rival in close if rival.support and rival.kind != "unknown"]

    @property
    def answers(self) -> list[Branch]:
        """The settled hypotheses, each before its children: first those of the leading mechanism."""
        return self._settled(self.mechanisms[0].kind, None)

    @property
    def advising(self) -> Branch | None:
        """The deepest settled hypothesis knows best, and one that has a command is the more use."""
        leading = self.mechanisms[0]
        own = self._settled(leading.kind) if leading.share >= SURE_OF_KIND else []
        asides = [top for top in self.branches if top.kind is None and top.settled]
        remarks = [branch for top in asides if top.is_remark for branch in top.with_settled_descendants()]
        others = [branch for top in asides if not top.is_remark for branch in top.with_settled_descendants()]
        advising = [branch for branch in reversed([*remarks, *own, *others]) if branch.playbook_hypothesis.advice]
        return max(advising, key=lambda branch: branch.playbook_hypothesis.command is not None, default=None)

    def _settled(self, *kinds: Kind | None) -> list[Branch]:
        tops = [branch for kind in kinds for branch in self.branches if branch.kind == kind]
        return [branch for top in tops if top.settled for branch in top.with_settled_descendants()]

    def reachable(self, max_depth: int = 100, settled_only: bool = True) -> Iterator[tuple[Branch, float]]:
        """The hypotheses whose parents are settled, each with its confidence."""
        of_kind = {None: 1.0} | {mechanism.kind: mechanism.share for mechanism in self.mechanisms}
        level = [(branch, self.suspect.confidence * of_kind[branch.kind] * branch.share) for branch in self.branches]
        for _ in range(max_depth):
            if not level:
                return
            yield from level
            level = [
                (child, own * child.share)
                for branch, own in level
                if branch.settled or not settled_only
                for child in branch.children
            ]


@dataclass(frozen=True)
class Diagnoser:
    playbooks: Sequence[Playbook]
    alerts: tuple[str, ...]
    priors: Priors
    aliases: Mapping[str, Sequence[str]]

    def diagnose(self, suspect: Suspect, steps: Sequence[LoopStep]) -> Diagnosis:
        readings: ProbeResults = {
            question(step.subject, step.rule): step.reading for step in steps if step.rule and step.reading
        }
        found = branches(suspect, self.playbooks, self.alerts, readings, self.aliases.get(suspect.identity.name, ()))
        return Diagnosis(suspect, mechanisms(suspect, self.priors, found), found)
