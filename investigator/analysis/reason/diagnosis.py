"""All that is known of how one suspect is failing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from investigator.analysis.reason.branches import Branch, branches
from investigator.analysis.reason.mechanisms import Mechanism, mechanisms
from investigator.analysis.reason.suspects import Suspect
from investigator.domain.playbook import Playbook
from investigator.domain.policy import Priors
from investigator.domain.probe_result import LoopStep, ProbeResults, question


@dataclass(frozen=True)
class Diagnosis:
    suspect: Suspect
    mechanisms: list[Mechanism]  # Likeliest first.
    branches: list[Branch]

    @property
    def answers(self) -> list[Branch]:
        """The settled hypotheses, each before its children: first those of the leading mechanism."""
        tops = [branch for kind in (self.mechanisms[0].kind, None) for branch in self.branches if branch.kind == kind]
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
