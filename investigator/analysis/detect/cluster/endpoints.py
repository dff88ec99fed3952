"""Services that lead nowhere."""

from collections.abc import Iterator, Sequence

from connectors.core.telemetry.addresses import service_at
from connectors.core.telemetry.cluster_objects import Endpoints, ObjectRef
from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.view import ClusterView, ObjectAnomaly
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType


def dependency_at(view: ClusterView, host: str, namespace: str) -> tuple[Identity | None, str]:
    """The service of ours at a host, and a sentence on how its Service stands."""
    if not host:
        return None, ""
    name, _, rest = host.partition(".")
    named = service_at(host) or Identity(name, rest or namespace)
    known = [endpoint for endpoint in view.cluster.endpoints if endpoint.ref.namespace == named.namespace]
    found = [endpoint for endpoint in view.cluster.endpoints if endpoint.address == host]
    found = found or [endpoint for endpoint in known if endpoint.ref.name == named.name]
    if found:
        endpoint = found[0]
        behind = view.service(_behind(view, endpoint) or endpoint.ref)
        ready = wording.counted(endpoint.ready, "ready endpoint") if endpoint.ready else "no ready endpoint"
        return behind, f"The Service {endpoint.ref.name} has {ready}"
    listed = any(
        pod.origin.source == "kubernetes" and pod.ref.namespace == named.namespace for pod in view.cluster.pods
    )
    if listed and known:
        return None, f"There is no Service {named.name} in {named.namespace}"
    ours = view.service_index.knows(named) or any(view.service(pod).may_be(named) for pod in view.pods)
    return (view.resolve(named) if ours and "." not in named.namespace else None), ""


def without_pods(view: ClusterView, wanted: set[Identity]) -> Iterator[Finding]:
    """A Service whose pods are merely unhealthy is reported through those pods."""
    for endpoint in view.cluster.endpoints:
        if endpoint.ready or endpoint.unready or not endpoint.selector or _selected(view, endpoint):
            continue
        workload = _behind(view, endpoint)
        if view.service(workload or endpoint.ref) not in wanted:
            continue
        selector = ",".join(f"{key}={value}" for key, value in sorted(endpoint.selector.items()))
        idle = workload is not None and workload in view.workloads and not view.workloads[workload].wanted
        why = f"{workload} is scaled to zero" if idle else f"its selector {selector} matches no pod"
        facts = {"reason": "ScaledToZero" if idle else "Selector", "object": endpoint.ref.name}
        anomaly = ObjectAnomaly(
            FindingType.NO_ENDPOINTS,
            f"The Service {endpoint.ref.name} has no endpoints: {why}",
            endpoint.origin,
            None,
            facts,
        )
        yield view.finding(workload or endpoint.ref, anomaly)


def scaled_to_zero(view: ClusterView, findings: Sequence[Finding]) -> Iterator[Finding]:
    """Of those that fell silent. One that has long been idle is not a change."""
    silent = {
        finding.subject: finding for finding in findings if finding.check == FindingType.SILENT and not finding.normal
    }
    reported = {finding.subject for finding in findings if finding.check == FindingType.NO_ENDPOINTS}
    for ref, workload in view.workloads.items():
        if not workload.wanted and (service := view.service(ref)) in silent.keys() - reported:
            summary, facts = f"{ref} is scaled to zero", {"reason": "ScaledToZero"}
            anomaly = ObjectAnomaly(FindingType.NO_ENDPOINTS, summary, workload.origin, silent[service].onset, facts)
            yield view.finding(ref, anomaly)


def _selected(view: ClusterView, service: Endpoints) -> ObjectRef | None:
    for top, pods in view.pods.items():
        matching = (pod for pod in pods if service.selector.items() <= pod.labels.items())
        if service.selector and top.namespace == service.ref.namespace and any(not pod.ending for pod in matching):
            return top
    return None


def _behind(view: ClusterView, service: Endpoints) -> ObjectRef | None:
    names = {service.ref.name, *service.selector.values()}
    alike = (ref for ref in view.workloads if ref.namespace == service.ref.namespace and ref.name in names)
    return _selected(view, service) or min(alike, key=lambda ref: ref.name != service.ref.name, default=None)
