"""A Service's ports, against those that its pods listen on and those that its callers dial."""

import re
from collections.abc import Iterator, Sequence, Set
from datetime import datetime

import numpy as np

from connectors.core.grouping import group_by
from connectors.core.telemetry.cluster_objects import Endpoints, ObjectRef, Pod, ServicePort
from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.failed_calls import FailedCalls
from investigator.analysis.detect.cluster.pods import SETTLING
from investigator.analysis.detect.cluster.view import RECENT, ClusterView, ObjectAnomaly
from investigator.domain import wording
from investigator.domain.error_words import ErrorClass
from investigator.domain.finding import Finding, FindingType

_LISTENING = (
    r"(?i)\b(?:listening|started|running|serving) (?:on|at):? "
    r'(?:port(?:\(s\))?:? |(?:\w+://[^\s/]*|\d+(?:\.\d+){3}|\[[\da-f:]*\]|localhost|\*)?:)"?(\d{2,5})\b'
)
# A mesh or a chart declares these whether or not the pod declares the port on which it serves.
_ASIDE = r"(?i)metric|prom|admin|health|debug|pprof|management|jmx|envoy|linkerd"
_UNDECLARED = 0.35  # A process may listen on a port that its pod does not declare.


def listening_ports(view: ClusterView, service: Endpoints) -> set[int]:
    """Those for serving that its pods declare, and those that they logged as they started."""
    declared = (port for pod in view.selected_by(service) for port in _declared(pod).items())
    return {port for name, port in declared if not re.search(_ASIDE, name)} | _logged_ports(view, service)


def _logged_ports(view: ClusterView, service: Endpoints) -> set[int]:
    lines, subject = view.telemetry_view.lines, view.behind(service)
    if not (len(lines) and view.service_index.knows(subject)):
        return set()
    own = lines.table["body"].gather(np.flatnonzero(lines.service == view.service_index.number(subject)))
    return set(map(int, own.filter(~own.str.contains(_ASIDE)).str.extract(_LISTENING).drop_nulls()))


def wrong_port(
    view: ClusterView, service: Endpoints, ongoing: Sequence[FailedCalls], lately: Sequence[FailedCalls]
) -> Finding | None:
    """Why calls to a Service fail though it has ready pods, if its ports tell."""
    if not (service.ready and service.is_proxied and service.ports):
        return None
    for calls in (calls for calls in ongoing if calls.how != ErrorClass.DNS):
        dialled = [port for port in _tcp(service) if calls.port in (None, port.port)]
        if calls.port and not dialled:
            return _not_offered(view, service, [one for one in lately if one.port == calls.port])
        # A closed port refuses. It does not time out.
        if calls.how == ErrorClass.REFUSED and (found := _misdirected(view, service, dialled, calls.first, 1)):
            return found
    return None


def misdirected_services(view: ClusterView, refusing: Set[Identity], alerting: Set[Identity]) -> Iterator[Finding]:
    """Where no line names a port. An alert alone is no reason to doubt a number that the pods leave undeclared."""
    for service in view.cluster.endpoints:
        if (
            service.ready
            and service.is_proxied
            and service.ports
            and (subject := view.behind(service)) in {*refusing, *alerting}
        ):
            found = _misdirected(view, service, _tcp(service), None, _UNDECLARED * (subject in refusing))
            yield from [found] if found and not found.normal else ()


def _tcp(service: Endpoints) -> list[ServicePort]:
    return [port for port in service.ports if port.protocol == "TCP"]


def _declared(pod: Pod) -> dict[str, int]:
    return {name: port for container in pod.containers for name, port in container.ports.items()}


def _misdirected(
    view: ClusterView, service: Endpoints, ports: Sequence[ServicePort], since: datetime | None, strength: float
) -> Finding | None:
    """Only if none of these ports leads anywhere. `strength` is for a number, since a name must be declared."""
    if not ports or not (pods := view.selected_by(service)):
        return None
    open_ports = listening_ports(view, service)
    targets = {*open_ports, *(part for pod in pods for port in _declared(pod).items() for part in port)}
    # A pod with no readiness probe refuses calls while it starts, whatever it declares.
    is_starting = any(pod.created and view.fired_at - pod.created < SETTLING for pod in pods)
    are_known = _logged_ports(view, service) if is_starting else open_ports
    if any(port.target in targets or (isinstance(port.target, int) and not are_known) for port in ports):
        return None
    port, ref = ports[0], view.cluster.workload_of(pods[0].ref)
    summary = f"The Service {service.ref.name} sends port {port.port} to the port {port.target} of its pods, which "
    summary += (
        f"are known to listen only on {wording.listed(sorted(open_ports))}"
        if open_ports
        else "declare no port of that name"
    )
    facts = {"reason": "TargetPort", "object": service.ref.name}
    anomaly = ObjectAnomaly(FindingType.WRONG_PORT, summary, service.origin, since, facts)
    return view.finding(ref, anomaly, 1 if isinstance(port.target, str) else strength)


def _not_offered(view: ClusterView, service: Endpoints, failed: Sequence[FailedCalls]) -> Finding:
    """Either end may be wrong. A caller reads its addresses as it starts, so it is one that started and fails alone."""
    reaches, since = view.graph.reaches, min(calls.first for calls in failed)
    everyone = {calls.caller for calls in failed}
    # A service logs the errors that its callees pass up.
    callers = sorted(one for one in everyone if not any(reaches(one, other) for other in everyone)) or sorted(everyone)
    offered = wording.listed(
        [port.port if port.protocol == "TCP" else f"{port.port}/{port.protocol}" for port in service.ports]
    )
    summary = f"The Service {service.ref.name} has no TCP port {failed[0].port}, only {offered}"
    summary += f", and {wording.listed(callers)} {'call' if callers[1:] else 'calls'} it there"
    started = None if callers[1:] else _started_at(view, callers[0], since)
    facts = {"reason": "Caller" if started else "Port", "object": service.ref.name}
    facts["address"] = f"{service.ref.name}:{failed[0].port}"
    anomaly = ObjectAnomaly(FindingType.WRONG_PORT, summary, service.origin, since, facts)
    return view.finding(started or view.workload_behind(service) or service.ref, anomaly)


def _started_at(view: ClusterView, caller: Identity, moment: datetime) -> ObjectRef | None:
    """Its workload, if that got the first pod of a template shortly before. A further replica changes nothing."""
    for ref, pods in view.pods.items():
        if view.service(ref) == caller:
            for alike in group_by(pods, lambda pod: tuple(view.cluster.lineage(pod.ref)[1:2])).values():
                first = min((pod.created for pod in alike if pod.created), default=None)
                if first and moment - RECENT <= first <= moment:
                    return ref
    return None
