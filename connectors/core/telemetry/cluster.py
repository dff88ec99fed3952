"""What is known of a cluster around an incident. It is `cluster.json` in a recording."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel

from connectors.core.masking import Masker
from connectors.core.telemetry import cluster_objects as objects
from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.cluster_objects import ObjectRef
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.workloads import deployment_of, workload_of

Role = Literal["dns", "ingress", "postgres", "mysql", "mongodb", "redis", "rabbitmq", "kafka"]

# Each of these only stands for another object. Above a StatefulSet there may be an operator's, which no one means.
GO_BETWEENS = ("pod", "replicaset", "job", "horizontalpodautoscaler", "persistentvolumeclaim", "target")
_TABLES = ("room", "silenced")
_FREE_TEXT = ("message", "log")
# The names that they give by default, to an autoscaler and to the Deployment of a revision.
_OF_KEDA, _OF_KNATIVE = "keda-hpa-", re.compile(r"-\d{5}-deployment$")


class Cluster(BaseModel, frozen=True):
    name: str = ""  # As the alerts or the settings give it.
    pods: tuple[objects.Pod, ...] = ()
    last_words: tuple[objects.TerminationMessage, ...] = ()
    workloads: tuple[objects.Workload, ...] = ()
    scalings: tuple[objects.ScaleToZero, ...] = ()
    jobs: tuple[objects.Job, ...] = ()
    autoscalers: tuple[objects.Autoscaler, ...] = ()
    volumes: tuple[objects.Volume, ...] = ()
    nodes: tuple[objects.Node, ...] = ()
    endpoints: tuple[objects.Endpoints, ...] = ()
    events: tuple[objects.WarningEvent, ...] = ()
    targets: tuple[objects.ScrapeTarget, ...] = ()
    probes: tuple[objects.BlackboxProbe, ...] = ()
    certificates: tuple[objects.Certificate, ...] = ()
    usage: tuple[objects.UsageSeries, ...] = ()
    # A volume's or a target's owner is its pod, and an autoscaler's is what it scales.
    owners: tuple[tuple[ObjectRef, ObjectRef], ...] = ()
    services: tuple[tuple[ObjectRef, Identity], ...] = ()  # Workloads that the telemetry knows by another name.
    roles: tuple[tuple[Identity, Role], ...] = ()  # Services that others share.
    routes: tuple[tuple[Identity, Identity], ...] = ()  # From an ingress to the services behind it.
    room: dict[str, float] = {}  # The most of each resource that any one node has left.
    silenced: dict[str, float] = {}  # For a signal, the share of the whole fleet in which it stopped.

    @classmethod
    def joined(cls, parts: Iterable["Cluster"]) -> Self:
        """Where two parts describe one object, the later wins."""
        fields: dict[str, dict[object, Any]] = {name: {} for name in cls.model_fields if name != "name"}
        cluster = ""
        for part in parts:
            cluster = part.name or cluster
            for name, known in fields.items():
                value = getattr(part, name)
                for key, entry in value.items() if isinstance(value, dict) else ((_key(one), one) for one in value):
                    known[key] = (
                        entry.after(known[key]) if key in known and isinstance(entry, objects.ObservedObject) else entry
                    )
        joined = {name: known if name in _TABLES else tuple(known.values()) for name, known in fields.items()}
        return cls(name=cluster, **joined)

    def keeping(self, wanted: Callable[[ObjectRef], bool]) -> Self:
        def is_kept(entry: object) -> bool:
            about = entry.ref if isinstance(entry, objects.ObservedObject) else _key(entry)
            return not isinstance(about, ObjectRef) or wanted(about)

        return type(self)(
            **{name: tuple(filter(is_kept, value)) if isinstance(value, tuple) else value for name, value in self}
        )

    @cached_property
    def _owners(self) -> dict[ObjectRef, ObjectRef]:
        return dict(self.owners)

    @cached_property
    def _services(self) -> dict[ObjectRef, Identity]:
        return dict(self.services)

    def lineage(self, ref: ObjectRef) -> list[ObjectRef]:
        """The object and its owners, up to its workload."""
        line = [ref]
        while line[-1].kind in GO_BETWEENS and (owner := self._owners.get(line[-1])) and owner not in line:
            line.append(owner)
        if guessed := deployment_of(line[-1].kind, line[-1].name):
            line.append(ObjectRef("deployment", guessed, ref.namespace))
        return line

    def workload_of(self, ref: ObjectRef) -> ObjectRef:
        return self.lineage(ref)[-1]

    def service_of(self, ref: ObjectRef) -> Identity:
        """Where the owners are not known, the names that Kubernetes generates are all there is to go by."""
        top = self.workload_of(ref)
        return self._services.get(top) or Identity(
            workload_of(top.name) if top.kind == "pod" else top.name, top.namespace
        )

    def rests_when_idle(self, workload: ObjectRef) -> bool:
        """Whether an autoscaler takes it to zero whenever it has no work. Most keep at least one pod."""
        own = (scaler for scaler in self.autoscalers if self.workload_of(scaler.ref) == workload)
        by_scaler = any(not scaler.least or scaler.ref.name.startswith(_OF_KEDA) for scaler in own)
        return by_scaler or bool(_OF_KNATIVE.search(workload.name))

    def is_replaced(self, workload: ObjectRef) -> bool:
        """A blue-green or canary release leaves a workload at zero, while another's pods serve under its name."""
        service, namesake = self.service_of(workload), ObjectRef("service", workload.name, workload.namespace)
        if any(other.ready and self.service_of(other.ref) == service for other in self.workloads):
            return True
        return any(endpoints.ref == namesake and endpoints.ready for endpoints in self.endpoints)

    @property
    def changes(self) -> tuple[Change, ...]:
        """Only the scalings that stopped a service. Autoscalers and releases make the others all day."""
        return tuple(
            Change(
                time=scaling.time,
                service=self.service_of(scaling.ref).name,
                namespace=scaling.ref.namespace,
                cluster=self.name,
                type="scale",
                description=f"scaled down {f'from {scaling.replicas} ' if scaling.replicas else ''}to 0 replicas",
            )
            for scaling in self.scalings
            if not (self.rests_when_idle(scaling.ref) or self.is_replaced(scaling.ref))
        )

    def masked(self, masker: Masker) -> Self:
        """Names stay as they are, since they must match the telemetry's."""

        def mask(value: Any, key: str = "") -> Any:
            if isinstance(value, dict):
                return {name: mask(item, name) for name, item in value.items()}
            if isinstance(value, list):
                return [mask(item) for item in value]
            return masker.text(value) if key in _FREE_TEXT and isinstance(value, str) else value

        return self.model_validate(mask(self.model_dump(mode="json", exclude_defaults=True)))


@dataclass(frozen=True)
class ClusterRead:
    """One thing to read of a cluster. If it fails, the others still count."""

    what: str
    read: Callable[[], Cluster]  # Raises SourceError.


def _key(entry: Any) -> object:
    if isinstance(entry, objects.ObservedObject):
        return entry.key
    return entry[0] if isinstance(entry[0], ObjectRef) else entry
