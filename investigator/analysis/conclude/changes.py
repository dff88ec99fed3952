"""The changes near an incident."""

from collections.abc import Mapping, Sequence

from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.identity import Identity
from investigator.analysis.reason.assessment import Assessment
from investigator.domain import wording
from investigator.domain.change_verdict import LOOKBACK, ChangeVerdict
from investigator.domain.problem import Problem
from investigator.domain.report import NearbyChange

Verdicts = Mapping[Identity, Sequence[ChangeVerdict]]

MAX_LISTED = 30
_MAX_NODES = 3  # An autoscaler adds hundreds in two days.
_SUSPICIOUS_SECONDS = 1800
_ROLES = ("began", "worsened", "restart", "possible", "unrelated")


def nearby(
    changes: Sequence[Change],
    verdicts: Verdicts,
    elsewhere: Mapping[Change, str],
    assessment: Assessment,
    problem: Problem,
    explained: bool,
) -> list[NearbyChange]:
    """Those that played a part first, then those on the alert's call paths, and each of these newest first."""
    judged = {verdict.change: verdict for of_suspect in verdicts.values() for verdict in of_suspect}
    graph, subjects = assessment.graph, assessment.subjects

    def is_near(service: Identity) -> bool:
        linked = (graph.reaches(subject, service) or graph.reaches(service, subject) for subject in subjects)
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
        lead = (problem.fired_at - change.time).total_seconds()
        if not explained and 0 <= lead <= _SUSPICIOUS_SECONDS and is_near(change.subject):
            reason = f"it came {wording.duration(lead)} before the alert, but nothing that we measured points at it"
            return ChangeVerdict(change=change, role="possible", reason=reason)
        return ChangeVerdict(change=change, role="unrelated", reason=f"the evidence does not lead to {change.subject}")

    listed = [
        judged.get(change) or unjudged(change) for change in reversed(changes) if change.time >= problem.fired_at - LOOKBACK
    ]
    return _with_few_nodes([_entry(verdict, verdict.change in elsewhere) for verdict in sorted(listed, key=rank)])


def _with_few_nodes(entries: list[NearbyChange]) -> list[NearbyChange]:
    """The last node that is listed counts the rest."""
    nodes = [index for index, entry in enumerate(entries) if entry.type == "node"]
    if left_out := set(nodes[_MAX_NODES:]):
        last = entries[nodes[_MAX_NODES - 1]]
        told = f"{last.description} (not listed: {wording.counted(len(left_out), 'more new node')})"
        entries[nodes[_MAX_NODES - 1]] = last.model_copy(update={"description": told})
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
