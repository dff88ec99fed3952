"""The changes near an incident."""

from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.identity import Identity
from investigator.analysis.conclude.all_clear import anomalies_near
from investigator.analysis.conclude.outcome import Outcome
from investigator.analysis.reason.measured import not_cleared
from investigator.domain import wording
from investigator.domain.change_verdict import LOOKBACK, ChangeVerdict, variant_of
from investigator.domain.report import WORTH_NAMING, NearbyChange, Verdict

MAX_LISTED = 30
_MAX_NODES = 3  # An autoscaler adds hundreds in two days.
_SUSPICIOUS_SECONDS = 1800
_ROLES = ("began", "worsened", "restart", "possible", "unrelated")


def changes_near(outcome: Outcome, conclusion: Verdict) -> list[NearbyChange]:
    """Those that played a part first, then those on the alert's call paths, and each of these newest first."""
    judged = {
        verdict.change: verdict if _is_claimed(service, outcome) else _of_a_lead(verdict, service, conclusion)
        for service, of_suspect in outcome.verdicts.items()
        for verdict in of_suspect
    }
    problem, elsewhere = outcome.manifest.problem, outcome.changes_elsewhere
    graph, subjects = outcome.assessment.graph, outcome.assessment.subjects
    findings = (finding for suspect in outcome.assessment.suspects for finding in suspect.findings)
    counted = {(found.subject.name, found.variant): found for found in findings if found.source == "changes"}

    def is_near(service: Identity) -> bool:
        linked = (graph.connects(subject, service) for subject in subjects)
        if problem.is_local:  # Only what is tied to the subject can have changed its state.
            places = {subject.ref.name for subject in problem.about if subject.ref.kind == "namespace"}
            places |= {subject.ref.namespace for subject in problem.about if subject.ref.kind == "resourcequota"}
            return any(map(service.may_be, subjects)) or service.namespace in places or any(linked)
        return service in subjects or service not in graph or any(linked)

    def rank(verdict: ChangeVerdict) -> tuple[int, bool, bool, bool]:
        change = verdict.change
        any_node = change.type == "node" and change not in judged and not any(map(change.subject.may_be, subjects))
        return _ROLES.index(verdict.role), change in elsewhere, any_node, not is_near(change.subject)

    def unjudged(change: Change) -> ChangeVerdict:
        if change in elsewhere:
            return ChangeVerdict(change=change, role="unrelated", reason=elsewhere[change])
        if found := counted.get((change.service, variant_of(change))):
            reason = f"it came shortly before the trouble in {found.measured or found.subject}"
            return ChangeVerdict(
                change=change, role="possible", reason=reason + ", which calls it" * bool(found.measured)
            )
        lead = (problem.fired_at - change.time).total_seconds()
        if conclusion != "root_cause" and 0 <= lead <= _SUSPICIOUS_SECONDS and is_near(change.subject):
            reason = f"it came {wording.duration(lead)} before the alert, but nothing that we measured points at it"
            is_harmless = conclusion == "no_anomaly" or _did_no_harm(change, outcome)
            return ChangeVerdict(change=change, role="unrelated" if is_harmless else "possible", reason=reason)
        return ChangeVerdict(change=change, role="unrelated", reason=f"the evidence does not lead to {change.subject}")

    recent = (change for change in reversed(outcome.changes) if change.time >= problem.fired_at - LOOKBACK)
    listed = [judged.get(change) or unjudged(change) for change in recent]
    return _with_few_nodes([_entry(verdict, verdict.change in elsewhere) for verdict in sorted(listed, key=rank)])


def _is_claimed(service: Identity, outcome: Outcome) -> bool:
    suspect = outcome.assessment.suspect(service)
    return suspect is not None and round(suspect.confidence, 3) >= outcome.manifest.settings.confidence_threshold


def _of_a_lead(verdict: ChangeVerdict, service: Identity, conclusion: Verdict) -> ChangeVerdict:
    """A change is judged as if its service were the cause, so it is no surer than that."""
    if verdict.role != "unrelated" and conclusion == "no_anomaly":
        return verdict.model_copy(update={"role": "unrelated", "reason": "nothing wrong was found"})
    if verdict.role in ("possible", "unrelated"):
        return verdict
    reason = f"{verdict.reason}, but {service} is not shown to be the cause"
    return verdict.model_copy(update={"role": "possible", "reason": reason})


def _did_no_harm(change: Change, outcome: Outcome) -> bool:
    """Its service was measured and is well. One that looks well can still break others, so nothing else is amiss."""
    problem = outcome.manifest.problem
    has_a_lead = any(suspect.confidence >= WORTH_NAMING for suspect in outcome.assessment.candidates)
    if has_a_lead or problem.is_local or (problem.rule and problem.rule.holds) or anomalies_near(outcome):
        return False
    normal = [finding for finding in outcome.findings if finding.normal]
    return all(
        not not_cleared([finding for finding in normal if finding.subject.may_be(service)], problem.symptom)
        for service in (change.subject, *outcome.assessment.subjects)
    )


def _with_few_nodes(entries: list[NearbyChange]) -> list[NearbyChange]:
    """The last node that is listed counts the rest."""
    nodes = [index for index, entry in enumerate(entries) if entry.type == "node"]
    if left_out := set(nodes[_MAX_NODES:]):
        last = entries[nodes[_MAX_NODES - 1]]
        description = f"{last.description} (not listed: {wording.counted(len(left_out), 'more new node')})"
        entries[nodes[_MAX_NODES - 1]] = last.model_copy(update={"description": description})
    return [entry for index, entry in enumerate(entries) if index not in left_out]


def described(change: Change) -> str:
    versions = " to ".join(filter(None, dict.fromkeys((change.previous_version, change.version))))
    parts = (versions, change.commit and f"commit {change.commit[:12]}", change.description)
    return wording.one_line("; ".join(filter(None, parts)) or "what changed is not known", 400)


def _entry(verdict: ChangeVerdict, is_elsewhere: bool) -> NearbyChange:
    change = verdict.change
    return NearbyChange(
        **change.model_dump(include={"time", "service", "type", "version", "previous_version", "commit", "url"}),
        namespace=change.namespace or None,
        cluster=change.cluster or None,
        environment=change.environment or None,
        is_elsewhere=is_elsewhere and verdict.role == "unrelated",
        description=described(change),
        role=verdict.role,
        reason=wording.one_line(verdict.reason, 300),
    )
