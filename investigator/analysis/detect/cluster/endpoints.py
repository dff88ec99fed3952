"""Services that lead nowhere."""

from collections.abc import Iterator, Sequence

from connectors.core.telemetry.addresses import service_at
from connectors.core.telemetry.cluster_objects import Endpoints, ObjectRef
from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.view import ClusterView, ObjectAnomaly
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType


def dependency_at(cluster_view: ClusterView, host: str, namespace: str) -> tuple[Identity | None, str]:
    """The service of ours at a host, and a sentence on how its Service stands."""
    if not host:
        return None, ""
    name, _, rest = host.partition(".")
    named = service_at(host) or Identity(name, rest or namespace)
    known = [each for each in cluster_view.cluster.endpoints if each.ref.namespace == named.namespace]
    found = [each for each in cluster_view.cluster.endpoints if each.address == host]
    for each in found or [each for each in known if each.ref.name == named.name]:
        behind = cluster_view.service(_behind(cluster_view, each) or each.ref)
        ready = wording.counted(each.ready, "ready endpoint") if each.ready else "no ready endpoint"
        return behind, f"The Service {each.ref.name} has {ready}"
    listed = any(
        each.origin.source == "kubernetes" and each.ref.namespace == named.namespace
        for each in cluster_view.cluster.pods
    )
    if listed and known:
        return None, f"There is no Service {named.name} in {named.namespace}"
    ours = cluster_view.view.service_index.knows(named) or any(
        cluster_view.service(each).may_be(named) for each in cluster_view.pods
    )
    return (cluster_view.resolve(named) if ours and "." not in named.namespace else None), ""


def without_pods(cluster_view: ClusterView, wanted: set[Identity]) -> Iterator[Finding]:
    """A Service whose pods are merely unwell is told of by those pods."""
    for each in cluster_view.cluster.endpoints:
        if each.ready or each.unready or not each.selector or _selected(cluster_view, each):
            continue
        workload = _behind(cluster_view, each)
        if cluster_view.service(workload or each.ref) not in wanted:
            continue
        selector = ",".join(f"{key}={value}" for key, value in sorted(each.selector.items()))
        idle = (
            workload is not None and workload in cluster_view.workloads and not cluster_view.workloads[workload].wanted
        )
        why = f"{workload} is scaled to zero" if idle else f"its selector {selector} matches no pod"
        facts = {"reason": "ScaledToZero" if idle else "Selector", "object": each.ref.name}
        trouble = ObjectAnomaly(
            FindingType.NO_ENDPOINTS, f"The Service {each.ref.name} has no endpoints: {why}", each.origin, None, facts
        )
        yield cluster_view.finding(workload or each.ref, trouble)


def scaled_to_zero(cluster_view: ClusterView, findings: Sequence[Finding]) -> Iterator[Finding]:
    """Of those that fell silent. One that has long been idle is no news."""
    silent = {each.subject: each for each in findings if each.check == FindingType.SILENT and not each.normal}
    told_of = {each.subject for each in findings if each.check == FindingType.NO_ENDPOINTS}
    for ref, workload in cluster_view.workloads.items():
        if not workload.wanted and (service := cluster_view.service(ref)) in silent.keys() - told_of:
            trouble = ObjectAnomaly(
                FindingType.NO_ENDPOINTS,
                f"{ref} is scaled to zero",
                workload.origin,
                silent[service].onset,
                {"reason": "ScaledToZero"},
            )
            yield cluster_view.finding(ref, trouble)


def _selected(cluster_view: ClusterView, service: Endpoints) -> ObjectRef | None:
    def is_chosen(labels: dict[str, str]) -> bool:
        return bool(service.selector) and service.selector.items() <= labels.items()

    beside = (
        (top, pod) for top, pods in cluster_view.pods.items() for pod in pods if top.namespace == service.ref.namespace
    )
    return next((top for top, pod in beside if is_chosen(pod.labels) and not pod.ending), None)


def _behind(cluster_view: ClusterView, service: Endpoints) -> ObjectRef | None:
    names = {service.ref.name, *service.selector.values()}
    alike = (each for each in cluster_view.workloads if each.namespace == service.ref.namespace and each.name in names)
    return _selected(cluster_view, service) or min(alike, key=lambda each: each.name != service.ref.name, default=None)
