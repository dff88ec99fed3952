"""Workloads that are scaled to zero. Many are so on purpose, so it takes a sign that one is missed."""

from collections.abc import Iterator, Mapping, Sequence, Set
from datetime import datetime, timedelta

from connectors.core.telemetry.cluster_objects import ScaleToZero
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import to_nanoseconds
from investigator.analysis.detect.cluster.view import ClusterView, ObjectAnomaly
from investigator.analysis.detect.series import total
from investigator.domain import wording
from investigator.domain.finding import CLEAR, Finding, FindingType

_SLACK = timedelta(seconds=90)  # An exporter tells of it a scrape or two late.
_SOON = timedelta(minutes=5)
_LONG_IDLE = 0.4  # An alert names it, but nothing shows that it has changed.
_MUCH = 0.5  # Of the requests that newly fail.
_UNMISSED = 0.2  # It may have been meant.


def scaled_to_zero(
    view: ClusterView, findings: Sequence[Finding], wanted: Set[Identity], failing_since: Mapping[Identity, datetime]
) -> Iterator[Finding]:
    scalings = {scaling.ref: scaling for scaling in view.cluster.scalings}
    abnormal = [found for found in findings if not found.normal]
    silent = {found.subject: found.onset for found in abnormal if found.check == FindingType.SILENT}
    with_work = {*failing_since, *(found.subject for found in abnormal if _is_waiting_work(found))}
    for ref, workload in view.workloads.items():
        if workload.wanted or ref.kind == "daemonset" or view.cluster.is_replaced(ref):
            continue
        service, scaling = view.service(ref), scalings.get(ref)
        if scaling and scaling.time > view.fired_at + _SLACK:
            continue  # Someone's answer to the alert.
        is_alerting = any(map(service.may_be, view.problem.subjects))
        if view.cluster.rests_when_idle(ref):  # It then falls silent and cannot be scraped, with no harm done.
            strength = 1.0 if service in with_work else _UNMISSED * is_alerting
        elif service in wanted or service in silent or (scaling and (is_alerting or _hurt(view, scaling, findings))):
            strength = 1.0
        else:
            strength = _LONG_IDLE if is_alerting else _UNMISSED if scaling else 0
        if not strength:
            continue
        summary, facts = f"{ref} is scaled to zero", {"reason": "ScaledToZero"}
        if scaling and scaling.replicas:
            summary += f", from {wording.counted(scaling.replicas, 'replica')}"
            facts["larger"] = str(scaling.replicas)
        since = scaling.time if scaling else failing_since.get(service) or silent.get(service)
        anomaly = ObjectAnomaly(FindingType.NO_ENDPOINTS, summary, (scaling or workload).origin, since, facts)
        yield view.finding(ref, anomaly, strength)


def _is_waiting_work(found: Finding) -> bool:
    is_queued = found.check in (FindingType.BACKLOG, FindingType.STALLED_CONSUMER)
    return found.strength >= CLEAR and (is_queued or found.traits.call_to == "service")


def _hurt(view: ClusterView, scaling: ScaleToZero, findings: Sequence[Finding]) -> bool:
    """Whether a caller began to fail with it."""
    service = view.service(scaling.ref)
    callers = view.graph.callers(service)
    failing = (found for found in findings if found.traits.view == "failure" and found.strength >= CLEAR)
    after = [found for found in failing if found.onset and -_SLACK <= found.onset - scaling.time <= _SOON]
    if callers:
        return any(found.subject in callers for found in after)
    # Nothing shows who called it. It may have been one that alerts, if it served enough to account for the failures.
    rates = view.telemetry_view.series_of(service, "request_rate")
    served = (total(rates).level_between(0, to_nanoseconds(scaling.time)) or 0) if rates else 0
    unplaced = (found for found in after if not view.graph.callees(found.subject))
    alerting = (found for found in unplaced if any(map(found.subject.may_be, view.problem.subjects)))
    return any(found.impact and served >= _MUCH * found.impact for found in alerting)
