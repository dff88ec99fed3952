"""All that is known of how one suspect is failing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from investigator.analysis.reason.branches import Branch, branches
from investigator.analysis.reason.mechanisms import Mechanism, mechanisms
from investigator.analysis.reason.suspects import Suspect
from investigator.domain.playbook import Playbook
from investigator.domain.policy import Priors
from investigator.domain.probe_result import LoopStep, Readings, question


@dataclass(frozen=True)
class Diagnosis:
    suspect: Suspect
    mechanisms: list[Mechanism]  # Likeliest first.
    branches: list[Branch]

    @property
    def answers(self) -> list[Branch]:
        """The settled hypotheses, each before its children: first those of the leading mechanism."""
        tops = [each for kind in (self.mechanisms[0].kind, None) for each in self.branches if each.kind == kind]
        return [each for top in tops if top.settled for each in top.with_settled_descendants()]

    def reachable(self, max_depth: int = 100, settled_only: bool = True) -> Iterator[tuple[Branch, float]]:
        """The hypotheses whose parents are settled, each with its confidence."""
        of_kind = {None: 1.0} | {each.kind: each.share for each in self.mechanisms}
        level = [(each, self.suspect.confidence * of_kind[each.kind] * each.share) for each in self.branches]
        for _ in range(max_depth):
            if not level:
                return
            yield from level
            level = [
                (child, own * child.share)
                for each, own in level
                if each.settled or not settled_only
                for child in each.children
            ]


@dataclass(frozen=True)
class Diagnoser:
    playbooks: Sequence[Playbook]
    alerts: tuple[str, ...]
    priors: Priors
    aliases: Mapping[str, Sequence[str]]

    def diagnose(self, suspect: Suspect, steps: Sequence[LoopStep]) -> Diagnosis:
        readings: Readings = {
            question(each.subject, each.rule): each.reading for each in steps if each.rule and each.reading
        }
        found = branches(suspect, self.playbooks, self.alerts, readings, self.aliases.get(suspect.identity.name, ()))
        return Diagnosis(suspect, mechanisms(suspect, self.priors, found), found)
