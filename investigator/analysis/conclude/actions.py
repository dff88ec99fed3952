"""What to do about a report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC

from connectors.core.telemetry.identity import Identity
from investigator.analysis.conclude.kinds import PHRASES
from investigator.analysis.conclude.kubectl import Destination, kubectl
from investigator.analysis.conclude.outcome import Outcome
from investigator.analysis.conclude.rollback import change_to_confirm, rollback_for
from investigator.analysis.reason.branches import Branch
from investigator.analysis.reason.diagnosis import Diagnosis
from investigator.domain import wording
from investigator.domain.hypothesis import Hypothesis
from investigator.domain.placeholders import fill_command
from investigator.domain.report import SURE_OF_KIND, Action, Cause, Evidence, NearbyChange, NearbyEvent

_WORTH_CHECKING = 0.1
_MAX_CHECKS = 4
_AFTER_A_BLACKOUT = (
    "Try the service from outside, to see whether users are hurt. "
    "Then check Prometheus, the collector, and the network between them and the services."
)


def actions_for(cause: Cause, diagnosis: Diagnosis, outcome: Outcome) -> Iterator[Action]:
    """For a confirmed cause. The most pressing comes first."""
    verdicts = outcome.verdicts.get(diagnosis.suspect.identity, ())
    rollback = rollback_for(cause, verdicts, outcome)
    if first := rollback or change_to_confirm(cause, verdicts, outcome):
        yield first
    advice = _advice(cause, diagnosis, changes_known=bool(outcome.changes), version_is_bad=rollback is not None)
    check = Action(type="check", service=cause.service, description=wording.one_line(advice, 400))
    advised = _with_playbook_command(check, diagnosis, outcome)
    is_alerting = any(map(diagnosis.suspect.identity.may_be, outcome.manifest.problem.subjects[:1]))
    yield _with_describe_command(advised, outcome) if is_alerting and not advised.command else advised
    links = (answer.playbook_hypothesis.runbook or answer.playbook.runbook for answer in diagnosis.answers)
    if link := next(filter(None, links), None):
        yield Action(type="runbook", service=cause.service, description=f"Runbook: {link}")


def escalation(
    causes: Sequence[Cause],
    outcome: Outcome,
    tree: Sequence[Hypothesis],
    changes: Sequence[NearbyChange],
    events: Sequence[NearbyEvent],
) -> Iterator[Action]:
    """For a report with no confirmed cause: what a person should check, and what they need not."""
    assessment, problem = outcome.assessment, outcome.manifest.problem
    checks = [_AFTER_A_BLACKOUT] if outcome.coverage.blackout else []
    for cause, suspect in zip(causes[:2], assessment.candidates, strict=False):
        if cause.confidence >= _WORTH_CHECKING:
            diagnosis = outcome.diagnosis(suspect)
            checks.append(f"Confirm the lead on {suspect.identity} ({', '.join(cause.evidence[:2])}) before you act.")
            checks[-1] += f" Then: {_advice(cause, diagnosis, changes_known=False)}"
            by_chance = (branch for branch, _ in sorted(diagnosis.reachable(), key=lambda pair: -pair[1]))
            for branch in [branch for branch in by_chance if branch.support and not branch.settled][:1]:
                if branch.playbook_hypothesis.check:
                    checks.append(branch.say(branch.playbook_hypothesis.check))
    for change in changes[:2]:
        if change.role != "unrelated":
            description = wording.one_line(change.description, 80)
            checks.append(f"Check the {change.type} of {change.service} at {change.time:%H:%M} UTC ({description}).")
    for event in events[:1]:
        checks.append(f"Check the warning {event.reason} on {event.object}: {wording.one_line(event.message, 200)}")
    if not checks and not problem.subjects and outcome.course:
        checks.append("Open the alert's expression, and split it by its labels to see where it moved.")
    if not checks:
        named = [subject.description for subject in problem.about] if problem.is_local else problem.subjects
        look_at = wording.listed(named, 2) or "the alert's subject"
        checks.append(f"Look at {look_at} and at recent changes by hand.")
    eliminated = (node for node in tree if node.parent is None and node.status == "eliminated")
    cleared = [node.service for node in eliminated if node.kind != "crash"]  # One that runs may still be at fault.
    ruled_out = f" Ruled out: {wording.listed(cleared)}." if cleared else ""
    description = f"This needs a person. {wording.one_line(checks[0], 380)}{ruled_out}"
    escalate = Action(type="escalate", description=description)
    yield escalate if outcome.coverage.blackout else _with_describe_command(escalate, outcome)
    for check in checks[1:_MAX_CHECKS]:
        yield Action(type="check", description=wording.one_line(check, 400))


def with_cluster(evidence: Sequence[Evidence], outcome: Outcome) -> list[Evidence]:
    """Evidence from the Kubernetes API has a kubectl command as its query, which needs the cluster's context too."""
    state = Destination.of([Identity("", cluster=outcome.cluster.name)], outcome.manifest.settings.kubectl_contexts)
    return [
        piece.model_copy(update={"query": state.command(piece.query)}) if piece.source == "kubernetes" else piece
        for piece in evidence
    ]


def _with_playbook_command(action: Action, diagnosis: Diagnosis, outcome: Outcome) -> Action:
    suspect, branch = diagnosis.suspect, _advising_branch(diagnosis)
    candidates = outcome.locate(suspect.identity).candidates
    destination = Destination.of(candidates, outcome.manifest.settings.kubectl_contexts)
    is_of_state = any(finding.traits.is_state for finding in suspect.findings)
    if outcome.cluster.name and (is_of_state or not destination.clusters):
        destination = replace(destination, clusters=(outcome.cluster.name,))
    if branch is None or branch.playbook_hypothesis.command is None:
        return destination.action(action)
    if namespace := branch.facts.get("namespace"):
        destination = replace(destination, namespaces=(namespace,))
    command = fill_command(branch.playbook_hypothesis.command, branch.facts | destination.facts)
    return destination.action(action.model_copy(update={"command": command}))


def _with_describe_command(action: Action, outcome: Outcome) -> Action:
    subject = next(iter(outcome.manifest.problem.about), None)
    if subject is None or not subject.is_in_kubernetes:
        return action
    ref = subject.ref
    name = subject.service.name if subject.service and ref.kind == "node" else ref.name
    place = Identity(name, ref.namespace, subject.located.cluster or outcome.cluster.name)
    command = kubectl("describe", ref.kind, name, ref.namespace)
    destination = Destination.of([place], outcome.manifest.settings.kubectl_contexts)
    return destination.action(action.model_copy(update={"command": command}))


def _advising_branch(diagnosis: Diagnosis) -> Branch | None:
    """The deepest confirmed hypothesis knows best, and one that has a command is the more use."""
    advising = [answer for answer in reversed(diagnosis.answers) if answer.playbook_hypothesis.advice]
    return max(advising, key=lambda answer: answer.playbook_hypothesis.command is not None, default=None)


def _advice(cause: Cause, diagnosis: Diagnosis, changes_known: bool, version_is_bad: bool = False) -> str:
    onset = f"{cause.onset.astimezone(UTC):%H:%M} UTC" if cause.onset else "the alert"
    phrases = PHRASES[cause.kind if cause.kind_confidence >= SURE_OF_KIND else "unknown"]
    general = phrases.once_changes_are_known if changes_known and phrases.once_changes_are_known else phrases.advice
    if branch := _advising_branch(diagnosis):
        advice = branch.say(branch.playbook_hypothesis.advice or "")
    else:
        advice = general.format(service=diagnosis.suspect.identity, onset=onset, evidence=cause.evidence[0])
    if cause.instance and not version_is_bad:
        return f"Take {cause.instance} out of service: the other instances are well. {advice}"
    return advice
