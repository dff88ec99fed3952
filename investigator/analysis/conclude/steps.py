"""Each step of the loop: the probe, its result, and how it moved a confidence."""

from collections.abc import Iterator, Mapping

from investigator.analysis.conclude.citations import Citations
from investigator.analysis.conclude.outcome import Outcome
from investigator.analysis.conclude.tree import Place
from investigator.analysis.reason.suspects import Suspect
from investigator.domain import wording
from investigator.domain.playbook_probes import Rule
from investigator.domain.report import ProbeStep

_FAILED = "failed; see the gaps"


def probe_steps(outcome: Outcome, citations: Citations, nodes: Mapping[Place, str]) -> Iterator[ProbeStep]:
    answered = {probe.key: probe.answered for probe in outcome.manifest.probes}
    for index, step in enumerate(outcome.steps):
        if step.rule is None:
            found = [finding for finding in outcome.findings if finding.probe == step.fetch]
            found.sort(key=lambda finding: -finding.strength)
            # The probes of a round are asked together, so their effect on the service is one.
            around = outcome.assessments[step.round : step.round + 2]
            suspects = [assessment.suspect(step.subject) for assessment in around]
            before, after = (suspect.confidence if suspect else 0 for suspect in suspects)
            node = nodes.get((step.subject, None))
        else:
            found = [step.reading.finding] if step.reading else []
            node, before, after = _effect(outcome, index, step.rule, nodes)
        result = found[0].summary if found else "nothing new" if answered.get(step.fetch or "", True) else _FAILED
        yield ProbeStep(
            name=step.name,
            service=step.subject.name,
            result=wording.one_line(result, 400),
            evidence=citations.cite(found[:1]),
            round=step.round + 1,
            hypothesis=node,
            before=round(before, 3),
            after=round(after, 3),
        )


def _effect(outcome: Outcome, index: int, rule: Rule, nodes: Mapping[Place, str]) -> tuple[str | None, float, float]:
    """On the first hypothesis that asked, with the steps up to this one and with those before it."""
    step = outcome.steps[index]
    suspect = outcome.assessments[step.round].suspect(step.subject) or Suspect(step.subject)
    before, after = (
        {
            id(branch.playbook_hypothesis): (branch, confidence)
            for branch, confidence in diagnosis.reachable(settled_only=False)
        }
        for diagnosis in (outcome.diagnoser.diagnose(suspect, outcome.steps[:stop]) for stop in (index, index + 1))
    )
    probes = {key: branch.playbook_hypothesis.probes for key, (branch, _) in before.items()}
    asking = [key for key, rules in probes.items() if any(own.question == rule.question for own in rules)]
    key = next((asker for asker in asking if (step.subject, asker) in nodes), next(iter(asking), None))
    return (None, 0, 0) if key is None else (nodes.get((step.subject, key)), before[key][1], after[key][1])
