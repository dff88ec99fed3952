"""Nodes, volume claims, certificates, events and Services, as the API gives them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from pydantic import AwareDatetime

from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import (
    Certificate,
    Endpoints,
    Node,
    ObjectRef,
    Provenance,
    ServicePort,
    Volume,
    WarningEvent,
)
from connectors.core.telemetry.labels import POOL_LABELS, ZONE_LABELS, first_of
from connectors.kubernetes.objects import ApiModel, EventObject, at
from connectors.kubernetes.state_wire import WireObject, amount, shortened

# Add-ons bring conditions of their own, and some of those are good when true.
_BAD_WHEN_TRUE = re.compile(r"Pressure$|Unavailable$|Deadlock|Readonly|Problem$|Unhealthy$|^Frequent|^Corrupt")
_CONTAINER = re.compile(r"ontainers\{(.+)\}")


class _Address(ApiModel, frozen=True):
    type: str = ""
    address: str = ""


class WireNode(WireObject, frozen=True):
    addresses: Sequence[_Address] = at("status", "addresses", default=())

    def to_domain(self) -> Cluster:
        bad = {
            condition.type: condition.to_domain()
            for condition in self.conditions or ()
            if condition.status == "True" and _BAD_WHEN_TRUE.search(condition.type)
        }
        for status, reason in (("False", "NotReady"), ("Unknown", "Unreachable")):
            if unready := self.condition("Ready", status):
                bad["Ready"] = unready.model_copy(update={"reason": reason})
        node = Node(
            **self.base_fields("node"),
            address=next((address.address for address in self.addresses if address.type == "InternalIP"), ""),
            pool=first_of(self.labels, POOL_LABELS),
            zone=first_of(self.labels, ZONE_LABELS),
            conditions=bad,
            created=self.created,
        )
        return Cluster(nodes=(node,))


class WireClaim(WireObject, frozen=True):
    phase: str = at("status", "phase", default="")
    storage_class: str | None = at("spec", "storageClassName")
    capacity: str | None = at("status", "capacity", "storage")

    def to_domain(self) -> Cluster:
        facts = {"bound": self.phase == "Bound", "storage_class": self.storage_class or ""}
        volume = Volume(**self.base_fields("persistentvolumeclaim"), **facts, capacity=amount(self.capacity))
        return Cluster(volumes=(volume,))


class WireCertificate(WireObject, frozen=True):
    expires: AwareDatetime | None = at("status", "notAfter")

    def to_domain(self) -> Cluster:
        failure = self.condition("Issuing", "False") or self.condition("Ready", "False")
        certificate = Certificate(
            **self.base_fields("certificate"), keeper="cert-manager", expires=self.expires, failure=failure
        )
        return Cluster(certificates=(certificate,))


class WireEvent(WireObject, EventObject, frozen=True):
    about_kind: str = at("involvedObject", "kind", default="")
    about_namespace: str = at("involvedObject", "namespace", default="")
    field_path: str = at("involvedObject", "fieldPath", default="")
    reason: str = ""
    count: int | None = None
    series_count: int | None = at("series", "count")

    def to_domain(self) -> Cluster:
        times = list(filter(None, (self.first_timestamp, self.event_time, self.last_timestamp, self.last_observed)))
        routine = self.reason == "Killing" and "probe" not in self.message
        if routine or not (times := times or ([self.created] if self.created else [])):
            return Cluster()
        ref = ObjectRef(self.about_kind.lower(), self.about_name, self.about_namespace)
        container = _CONTAINER.search(self.field_path)
        event = WarningEvent(
            ref=ref,
            origin=Provenance(source="kubernetes", query=f"kubectl events --for={ref} --namespace={self.namespace}"),
            reason=self.reason,
            message=shortened(self.message),
            container=container[1] if container else "",
            count=self.series_count or self.count or 1,
            first=min(times),
            last=max(times),
        )
        return Cluster(events=(event,))


class _ServicePort(ApiModel, frozen=True):
    port: int
    target_port: int | str = 0
    protocol: str = "TCP"

    def to_domain(self) -> ServicePort:
        return ServicePort(port=self.port, target=self.target_port or self.port, protocol=self.protocol)


class WireService(WireObject, frozen=True):
    selector: dict[str, str] | None = at("spec", "selector")
    address: str = at("spec", "clusterIP", default="")
    external_name: str = at("spec", "externalName", default="")
    ports: Sequence[_ServicePort] = at("spec", "ports", default=())


class _Endpoint(ApiModel, frozen=True):
    ready: bool | None = at("conditions", "ready")  # Unknown counts as ready.


class WireSlice(WireObject, frozen=True):
    endpoints: Sequence[_Endpoint] | None = None


def endpoints_of(services: Iterable[WireService], slices: Iterable[WireSlice]) -> Cluster:
    counts = Counter(
        (endpoint_slice.labels.get("kubernetes.io/service-name"), endpoint.ready is not False)
        for endpoint_slice in slices
        for endpoint in endpoint_slice.endpoints or ()
    )
    return Cluster(
        endpoints=tuple(
            Endpoints(
                **service.base_fields("service"),
                address=service.address,
                selector=service.selector or {},
                ready=counts[service.name, True] + bool(service.external_name),
                unready=counts[service.name, False],
                ports=tuple(port.to_domain() for port in service.ports),
                is_external=bool(service.external_name),
            )
            for service in services
        )
    )
