"""Workloads that are scaled to zero. Many are so on purpose, so it takes a sign that one is missed."""

from collections.abc import Iterator, Mapping, Sequence, Set
from datetime import datetime, timedelta

from connectors.core.telemetry.cluster_objects import ObjectRef, ScaleToZero
from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.view import ClusterView, ObjectAnomaly
from investigator.domain import wording
from investigator.domain.finding import CLEAR, Finding, FindingType

_SLACK = timedelta(seconds=90)  # An exporter tells of it a scrape or two late.
_SOON = timedelta(minutes=5)
_LONG_IDLE = 0.4  # An alert names it, but nothing shows that it has changed.
_UNMISSED = 0.2  # An autoscaler does this whenever there is no work.


def scaled_to_zero(
    view: ClusterView, findings: Sequence[Finding], wanted: Set[Identity], failing_since: Mapping[Identity, datetime]
) -> Iterator[Finding]:
    scalings = {scaling.ref: scaling for scaling in view.cluster.scalings}
    silent = {
        found.subject: found.onset for found in findings if found.check == FindingType.SILENT and not found.normal
    }
    for ref, workload in view.workloads.items():
        if workload.wanted or ref.kind == "daemonset" or _is_replaced(view, ref):
            continue
        service, scaling = view.service(ref), scalings.get(ref)
        if scaling and scaling.time > view.fired_at + _SLACK:
            continue  # Someone's answer to the alert.
        is_alerting = any(map(service.may_be, view.problem.subjects))
        if service in wanted or service in silent or (scaling and (is_alerting or _hurt(view, scaling, findings))):
            strength = 1.0
        elif not (strength := _LONG_IDLE if is_alerting else _UNMISSED if scaling else 0):
            continue
        summary, facts = f"{ref} is scaled to zero", {"reason": "ScaledToZero"}
        if scaling and scaling.replicas:
            summary += f", from {wording.counted(scaling.replicas, 'replica')}"
            facts["larger"] = str(scaling.replicas)
        since = scaling.time if scaling else failing_since.get(service) or silent.get(service)
        anomaly = ObjectAnomaly(FindingType.NO_ENDPOINTS, summary, (scaling or workload).origin, since, facts)
        yield view.finding(ref, anomaly, strength)


def _is_replaced(view: ClusterView, ref: ObjectRef) -> bool:
    """A blue-green or canary release leaves a workload at zero, while another's pods serve under its name."""
    service = view.service(ref)
    if any(other.ready and view.service(other.ref) == service for other in view.workloads.values()):
        return True
    namesake = ObjectRef("service", ref.name, ref.namespace)
    return any(endpoints.ref == namesake and endpoints.ready for endpoints in view.cluster.endpoints)


def _hurt(view: ClusterView, scaling: ScaleToZero, findings: Sequence[Finding]) -> bool:
    """Whether a caller began to fail with it."""
    callers = view.graph.callers(view.service(scaling.ref))
    failing = (found for found in findings if found.traits.view == "failure" and found.strength >= CLEAR)
    onsets = (found.onset for found in failing if found.subject in callers and found.onset)
    return any(-_SLACK <= onset - scaling.time <= _SOON for onset in onsets)
