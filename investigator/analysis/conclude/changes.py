"""The changes near an incident."""

from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.identity import Identity
from investigator.analysis.conclude.outcome import Outcome
from investigator.domain import wording
from investigator.domain.change_verdict import LOOKBACK, ChangeVerdict, variant_of
from investigator.domain.report import NearbyChange

MAX_LISTED = 30
_MAX_NODES = 3  # An autoscaler adds hundreds in two days.
_SUSPICIOUS_SECONDS = 1800
_ROLES = ("began", "worsened", "restart", "possible", "unrelated")


def changes_near(outcome: Outcome, explained: bool) -> list[NearbyChange]:
    """Those that played a part first, then those on the alert's call paths, and each of these newest first."""
    judged = {verdict.change: verdict for of_suspect in outcome.verdicts.values() for verdict in of_suspect}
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
        if not explained and 0 <= lead <= _SUSPICIOUS_SECONDS and is_near(change.subject):
            reason = f"it came {wording.duration(lead)} before the alert, but nothing that we measured points at it"
            return ChangeVerdict(change=change, role="possible", reason=reason)
        return ChangeVerdict(change=change, role="unrelated", reason=f"the evidence does not lead to {change.subject}")

    recent = (change for change in reversed(outcome.changes) if change.time >= problem.fired_at - LOOKBACK)
    listed = [judged.get(change) or unjudged(change) for change in recent]
    return _with_few_nodes([_entry(verdict, verdict.change in elsewhere) for verdict in sorted(listed, key=rank)])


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
