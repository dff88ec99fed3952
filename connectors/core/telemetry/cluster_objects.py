"""The objects of a cluster, in one form whether the Kubernetes API or an exporter told of them."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel

_JOINING = timedelta(minutes=2)


@dataclass(frozen=True, order=True, slots=True)
class ObjectRef:
    """The kind is in lower case, as kubectl takes it."""

    kind: str
    name: str
    namespace: str = ""

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"

    def owner(self, kind: str, name: str) -> "ObjectRef":
        """From an owner reference. A static pod is owned by its node, and is named after it."""
        if kind == "Node":
            return ObjectRef("pod", self.name.removesuffix(f"-{name}"), self.namespace)
        return ObjectRef(kind.lower(), name, self.namespace)


class Provenance(BaseModel, frozen=True):
    source: Literal["kubernetes", "metrics"]
    query: str  # For a person to run again.
    link: str | None = None


class ObservedObject(BaseModel, frozen=True):
    ref: ObjectRef
    origin: Provenance

    @property
    def key(self) -> object:
        """Equal for two observations of the same object."""
        return self.ref

    def after(self, earlier: Self) -> Self:
        """This observation, with whatever only the earlier one knows."""
        return self


class Condition(BaseModel, frozen=True):
    """Something that is wrong. Exporters give no message."""

    reason: str
    message: str = ""
    since: AwareDatetime | None = None


class Exit(BaseModel, frozen=True):
    reason: str = ""
    code: int | None = None
    message: str = ""
    started: AwareDatetime | None = None
    finished: AwareDatetime | None = None
    final: bool = False  # It has not been started again.


class Container(BaseModel, frozen=True):
    name: str
    image: str = ""
    init: bool = False
    restarts: int = 0
    first_restart: AwareDatetime | None = None  # Of the latest run of them. Only metrics know.
    waiting: Condition | None = None
    last_exit: Exit | None = None
    limits: dict[str, float] = {}  # In cores and bytes.
    requests: dict[str, float] = {}
    ports: dict[str, int] = {}  # Its TCP ports by name, or by number where they have none. It may listen on others.

    @property
    def is_looping(self) -> bool:
        return self.waiting is not None and self.waiting.reason == "CrashLoopBackOff"

    @property
    def has_failed(self) -> bool:
        """At any time. An init container or a Job's ends well by design."""
        ended = self.last_exit
        return self.is_looping or (ended is not None and ended.reason != "Completed" and ended.code != 0)


class Pod(ObservedObject, frozen=True):
    node: str = ""
    created: AwareDatetime | None = None
    ending: bool = False  # It is being deleted, or has done its work.
    unready: Condition | None = None
    unscheduled: Condition | None = None
    failure: Condition | None = None  # Of the pod as a whole, such as an eviction.
    containers: tuple[Container, ...] = ()
    claims: tuple[str, ...] = ()
    labels: dict[str, str] = {}

    def after(self, earlier: Self) -> Self:
        firsts = {container.name: container.first_restart for container in earlier.containers}
        dated = (later.model_copy(update={"first_restart": firsts.get(later.name)}) for later in self.containers)
        return self.model_copy(update={"containers": tuple(dated)}) if self.containers else earlier

    @property
    def mounts(self) -> list[tuple[ObjectRef, ObjectRef]]:
        """Each volume, with this pod as its owner. A backup that once mounted one is not."""
        claims = () if self.ending else self.claims
        return [(ObjectRef("persistentvolumeclaim", claim, self.ref.namespace), self.ref) for claim in claims]

    @property
    def has_run(self) -> bool:
        started = any(container.restarts or not container.waiting for container in self.containers)
        return self.unready is None or (self.unready.reason != "Pending" and (started or not self.containers))

    @property
    def is_unhealthy(self) -> bool:
        """Or once was."""
        has_failed = any(container.has_failed for container in self.containers)
        return not self.ending and bool(self.unready or self.failure or has_failed)


class TerminationMessage(ObservedObject, frozen=True):
    """The end of a container's log."""

    container: str
    log: str

    @property
    def key(self) -> object:
        return self.ref, self.container


class Workload(ObservedObject, frozen=True):
    wanted: int
    ready: int
    updated: int
    paused: bool = False
    stalled: Condition | None = None
    refused: Condition | None = None  # The API server will not create its pods.


class ScaleToZero(ObservedObject, frozen=True):
    """When a workload that now wants no pods was scaled down."""

    time: AwareDatetime
    replicas: int | None = None  # Before it.


class Job(ObservedObject, frozen=True):
    started: AwareDatetime | None = None
    active: bool = False
    failure: Condition | None = None


class Autoscaler(ObservedObject, frozen=True):
    least: int
    most: int
    current: int
    at_most_since: AwareDatetime | None = None
    metric: str = ""  # The one that is farthest above its target.
    value: float | None = None
    target: float | None = None
    unit: str = ""
    blind: Condition | None = None  # It cannot read its metric, or cannot scale.


class Volume(ObservedObject, frozen=True):
    bound: bool = True
    storage_class: str = ""
    capacity: float | None = None
    mount: str = ""  # Set for a file system of a node.

    @property
    def key(self) -> object:
        return self.ref, self.mount


class Node(ObservedObject, frozen=True):
    address: str = ""
    pool: str = ""
    zone: str = ""
    conditions: dict[str, Condition] = {}  # By type, and only the bad ones. `Ready` is NotReady or Unreachable.
    created: AwareDatetime | None = None

    @property
    def is_joining(self) -> bool:
        """Every new node is not ready at first, and nothing has served from it yet."""
        since = self.conditions["Ready"].since if "Ready" in self.conditions else None
        return bool(since and self.created and abs(since - self.created) <= _JOINING)


class ServicePort(BaseModel, frozen=True):
    port: int
    target: int | str  # A name stands for the port that each pod declares under it.
    protocol: str = "TCP"


class Endpoints(ObservedObject, frozen=True):
    """Of a Service."""

    address: str = ""
    selector: dict[str, str] = {}
    ready: int = 0
    unready: int = 0
    ports: tuple[ServicePort, ...] = ()  # Empty where they are not known.
    is_external: bool = False  # An ExternalName, which counts as one ready endpoint.

    @property
    def is_proxied(self) -> bool:
        """The name of a headless Service leads straight to its pods, whatever its ports say."""
        return self.address not in ("", "None")

    def selects(self, pod: Pod) -> bool:
        beside = pod.ref.namespace == self.ref.namespace and not pod.ending
        return beside and bool(self.selector) and self.selector.items() <= pod.labels.items()


class WarningEvent(ObservedObject, frozen=True):
    reason: str
    message: str
    container: str = ""
    count: int = 1
    first: AwareDatetime
    last: AwareDatetime

    @property
    def key(self) -> object:
        return self.ref, self.container, self.reason, self.message


class ScrapeTarget(ObservedObject, frozen=True):
    """One address that Prometheus scrapes, by the name of its job. With no address, the job has no target at all."""

    instance: str = ""
    pod: str = ""
    down: Condition | None = None
    ever_up: bool = True

    @property
    def key(self) -> object:
        return self.ref, self.instance


class BlackboxProbe(ObservedObject, frozen=True):
    """A check by the blackbox exporter, named by its address."""

    failure: Condition | None = None
    status: int = 0
    backends: tuple[ObjectRef, ...] = ()  # The Services that the ingress sends its host's requests to.


class Certificate(ObservedObject, frozen=True):
    keeper: Literal["cert-manager", "ingress", "kubelet", "client", "server"]
    expires: AwareDatetime | None = None
    failure: Condition | None = None  # Of its renewal.


Measure = Literal["memory", "cpu", "throttled", "disk", "inodes", "up"]


class UsageSeries(ObservedObject, frozen=True):
    """A measure over time. A container's memory is in bytes and its CPU in cores. All others are shares."""

    measure: Measure
    container: str = ""  # Or a file system's mount point.
    times: tuple[float, ...]  # In seconds.
    values: tuple[float, ...]

    @property
    def key(self) -> object:
        return self.ref, self.container, self.measure, self.times[0], self.values[0]
