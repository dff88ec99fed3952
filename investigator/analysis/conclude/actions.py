"""What to do about a report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC

from connectors.core.telemetry.identity import Identity
from investigator.analysis.conclude.all_clear import anomalies_near
from investigator.analysis.conclude.deciding_check import DecidingCheck, Lead
from investigator.analysis.conclude.kinds import advice_for
from investigator.analysis.conclude.kubectl import Destination, kubectl
from investigator.analysis.conclude.outcome import Outcome
from investigator.analysis.conclude.rollback import change_to_confirm, rollback_for
from investigator.analysis.conclude.rule_advice import rule_advice
from investigator.analysis.reason.diagnosis import Diagnosis
from investigator.domain import wording
from investigator.domain.hypothesis import Hypothesis
from investigator.domain.placeholders import fill_command
from investigator.domain.report import (
    WORTH_NAMING,
    Action,
    AlertThreshold,
    Cause,
    Evidence,
    NearbyChange,
    NearbyEvent,
)

_WORTH_CHECKING = 0.1
_MAX_CHECKS = 4
_THE_SUBJECT = "the alert's subject"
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
    leads: Sequence[Lead],
    outcome: Outcome,
    tree: Sequence[Hypothesis],
    changes: Sequence[NearbyChange],
    events: Sequence[NearbyEvent],
    threshold: AlertThreshold | None,
) -> Iterator[Action]:
    """For a report with no confirmed cause: the one check that decides, what follows it, and what needs none."""
    problem = outcome.manifest.problem
    has_other_step = outcome.coverage.blackout or any(lead.cause.confidence >= WORTH_NAMING for lead in leads)
    if threshold and not has_other_step and (advice := rule_advice(threshold, problem)):
        yield advice if threshold.blames_the_rule else _with_describe_command(advice, outcome)
        yield from _of_those_set_aside(leads, outcome)
        if not threshold.blames_the_rule:
            yield from (Action(type="check", description=check) for check in _of_surroundings(changes, events))
        return
    worth_checking = [lead for lead in leads if lead.cause.confidence >= _WORTH_CHECKING]
    checks = [_AFTER_A_BLACKOUT] if outcome.coverage.blackout else []
    checks += [*_of_leads(worth_checking, outcome), *_of_surroundings(changes, events)]
    first, *rest = checks or [_with_nothing_to_go_on(leads, outcome)]
    eliminated = (node for node in tree if node.parent is None and node.status == "eliminated")
    cleared = [node.service for node in eliminated if node.kind != "crash"]  # One that runs may still be at fault.
    ruled_out = f" Ruled out: {wording.listed(cleared)}." if cleared else ""
    escalate = Action(type="escalate", description=f"{wording.one_line(first, 500)}{ruled_out}")
    yield escalate if outcome.coverage.blackout else _with_describe_command(escalate, outcome)
    for check in rest[:_MAX_CHECKS]:
        yield Action(type="check", description=wording.one_line(check, 400))


def _of_leads(leads: Sequence[Lead], outcome: Outcome) -> Iterator[str]:
    if leads:
        yield str(DecidingCheck(outcome, leads[0], leads[1] if leads[1:] else None))
    for lead in leads:
        diagnosis = outcome.diagnosis(lead.suspect)
        by_chance = (branch for branch, _ in sorted(diagnosis.reachable(), key=lambda pair: -pair[1]))
        unsettled = next((branch for branch in by_chance if branch.support and not branch.settled), None)
        check = unsettled.say(unsettled.playbook_hypothesis.check or "") if unsettled else ""
        advice = _advice(lead.cause, diagnosis, changes_known=bool(outcome.changes))
        yield f"If it is {lead.identity} ({', '.join(lead.cause.evidence[:2])}): {advice} {check}"


def _of_surroundings(changes: Sequence[NearbyChange], events: Sequence[NearbyEvent]) -> Iterator[str]:
    for change in changes[:2]:
        if change.role != "unrelated":
            description = wording.one_line(change.description, 80)
            yield f"Check the {change.type} of {change.service} at {change.time:%H:%M} UTC ({description})."
    for event in events[:1]:
        message = wording.one_line(event.message, 200).removesuffix(".")
        yield f"Check the warning {event.reason} on {event.object}: {message}."


def _of_those_set_aside(leads: Sequence[Lead], outcome: Outcome) -> Iterator[Action]:
    """It did not set this alert off, but it may be a fault that has no alert."""
    for lead in leads:
        if outcome.rule_review and lead.identity in outcome.rule_review.set_aside:
            seen = f"{wording.one_line(lead.finding.summary, 250)} ({lead.evidence})"
            description = f"Apart from this alert, look at {lead.identity}: {seen}."
            yield Action(type="check", service=lead.cause.service, description=description)


def _with_nothing_to_go_on(leads: Sequence[Lead], outcome: Outcome) -> str:
    problem, anomalous = outcome.manifest.problem, {finding.subject for finding in anomalies_near(outcome)}
    if faint := next((lead for lead in leads if lead.identity in anomalous), None):
        return str(DecidingCheck(outcome, faint, None))
    if not problem.subjects and outcome.course:
        return "Open the alert's expression, and split it by its labels to see where it moved."
    if problem.is_local or not problem.subjects:
        look_at = wording.listed([subject.description for subject in problem.about if problem.is_local], 2)
        return f"Look at {look_at or _THE_SUBJECT} and at recent changes by hand."
    return (
        f"Graph {wording.listed(problem.subjects, 2)}'s {problem.symptom or 'errors and latency'} around "
        f"{problem.fired_at.astimezone(UTC):%H:%M} UTC, by route and by instance. "
        "If one part stands out, follow a request of it; if none does, check what the alert's rule measures."
    )


def with_cluster(evidence: Sequence[Evidence], outcome: Outcome) -> list[Evidence]:
    """Evidence from the Kubernetes API has a kubectl command as its query, which needs the cluster's context too."""
    state = Destination.of([Identity("", cluster=outcome.cluster.name)], outcome.manifest.settings.kubectl_contexts)
    return [
        piece.model_copy(update={"query": state.command(piece.query)}) if piece.source == "kubernetes" else piece
        for piece in evidence
    ]


def _with_playbook_command(action: Action, diagnosis: Diagnosis, outcome: Outcome) -> Action:
    suspect, branch = diagnosis.suspect, diagnosis.advising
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


def _advice(cause: Cause, diagnosis: Diagnosis, changes_known: bool, version_is_bad: bool = False) -> str:
    onset = f"{cause.onset.astimezone(UTC):%H:%M} UTC" if cause.onset else "the alert"
    advice = advice_for(diagnosis, onset, cause.evidence[0], changes_known)
    if cause.instance and not version_is_bad:
        return f"Take {cause.instance} out of service: the other instances are well. {advice}"
    return advice
