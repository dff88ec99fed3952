"""Services that lead nowhere."""

from collections.abc import Iterator, Mapping, Sequence, Set
from datetime import datetime

from connectors.core.telemetry.addresses import service_at
from connectors.core.telemetry.cluster_objects import Endpoints, ObjectRef, Pod
from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.view import ClusterView, ObjectAnomaly
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType

_UNNOTICED = 0.35  # The alerting service is known to call it, but no call is seen to fail.


def named_by(host: str, namespace: str) -> Identity:
    """The Service that cluster DNS would take a host for, in a pod of this namespace."""
    name, _, rest = host.partition(".")
    return service_at(host) or Identity(name, rest or namespace)


def endpoints_at(view: ClusterView, host: str, namespace: str) -> Endpoints | None:
    named, known = named_by(host, namespace), view.cluster.endpoints
    found = [service for service in known if service.address == host]
    found = found or [service for service in known if named.may_be(Identity(service.ref.name, service.ref.namespace))]
    return found[0] if len(found) == 1 else None


def state_of(service: Endpoints) -> str:
    if service.is_external:
        return f"The Service {service.ref.name} is only a name for another host"
    ready = wording.counted(service.ready, "ready endpoint") if service.ready else "no ready endpoint"
    return f"The Service {service.ref.name} has {ready}"


def lists_services_in(view: ClusterView, namespace: str) -> bool:
    """Only then does a Service that is not known not exist."""
    listed = any(pod.origin.source == "kubernetes" and pod.ref.namespace == namespace for pod in view.cluster.pods)
    return listed and any(service.ref.namespace == namespace for service in view.cluster.endpoints)


def dependency_at(view: ClusterView, host: str, namespace: str) -> tuple[Identity | None, str]:
    """The service of ours at a host, and a sentence on how its Service stands."""
    if not host:
        return None, ""
    if service := endpoints_at(view, host, namespace):
        return view.behind(service), state_of(service)
    named = named_by(host, namespace)
    if lists_services_in(view, named.namespace):
        return None, f"There is no Service {named.name} in {named.namespace}"
    ours = view.service_index.knows(named) or any(view.service(pod).may_be(named) for pod in view.pods)
    return (view.resolve(named) if ours and "." not in named.namespace else None), ""


def selecting_no_pod(
    view: ClusterView, wanted: Set[Identity], dialled: Mapping[ObjectRef, datetime]
) -> Iterator[Finding]:
    """A Service whose pods are unhealthy, cannot be created or are not wanted is reported through its workload.

    `dialled` has the Services that callers fail to reach, and since when.
    """
    for service in view.cluster.endpoints:
        if service.ready or service.unready or not service.selector or view.selected_by(service):
            continue
        ref = view.workload_behind(service) or service.ref
        if (workload := view.workloads.get(ref)) and (workload.refused or not workload.wanted):
            continue
        pods = [pod for pod in view.pods.get(ref, ()) if not pod.ending]
        if strength := 1 if service.ref in dialled else _strength(view, service, pods, wanted):
            selector = ",".join(f"{key}={value}" for key, value in sorted(service.selector.items()))
            summary = f"The Service {service.ref.name} has no endpoints: its selector {selector} matches no pod"
            summary += f". The pods of {ref} have {_difference(service, pods[0])}" if pods else ""
            facts = {"reason": "Selector", "object": service.ref.name}
            anomaly = ObjectAnomaly(FindingType.NO_ENDPOINTS, summary, service.origin, dialled.get(service.ref), facts)
            yield view.finding(ref, anomaly, strength)


def _strength(view: ClusterView, service: Endpoints, pods: Sequence[Pod], wanted: Set[Identity]) -> float:
    subject = view.behind(service)
    is_served = any(other.ready and other.selects(pod) for other in view.cluster.endpoints for pod in pods)
    if is_served and service.ref.name != subject.name:
        return 0  # One for a canary or for a role is often empty, beside the one that callers use.
    if subject in wanted:
        return 1
    is_called = any(view.graph.reaches(view.resolve(alerting), subject) for alerting in view.problem.subjects)
    return _UNNOTICED if is_called and pods and not is_served else 0


def _difference(service: Endpoints, pod: Pod) -> str:
    unmet = sorted(key for key, value in service.selector.items() if pod.labels.get(key) != value)
    return wording.listed([f"{key}={pod.labels[key]}" if key in pod.labels else f"no label {key}" for key in unmet])
