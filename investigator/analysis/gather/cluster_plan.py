"""What to read of a cluster in each round."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Protocol

from connectors.core.errors import SourceError
from connectors.core.grouping import group_by
from connectors.core.telemetry.addresses import is_a_name
from connectors.core.telemetry.cluster import GO_BETWEENS, Cluster, ClusterRead
from connectors.core.telemetry.cluster_objects import Node, ObjectRef, Pod
from connectors.core.telemetry.identity import Identity, IdentityIndex
from connectors.prometheus.cluster import certificates, containers, nodes, owners, pods, targets, volumes, workloads
from connectors.prometheus.cluster.reader import ExporterReader
from investigator.domain.store_engines import engine_of
from investigator.domain.subject import Subject

if TYPE_CHECKING:  # The client takes long to import.
    from connectors.kubernetes.state import ClusterApi

_MOST_NAMESPACES = 6
_MOST_PODS = 12  # To ask the reasons of. A storm has hundreds, with few reasons among them.
_MOST_NODES = 20
_MOST_IDLE = 200
_MOST_SUBJECTS = 10  # Of a kind that takes queries of its own.
_CLAIM, _HPA = "persistentvolumeclaim", "horizontalpodautoscaler"


class ClusterPlan(Protocol):
    source: str
    timeout_seconds: float

    def owners(self, about: Sequence[Subject]) -> Iterator[ClusterRead]: ...

    def state(
        self, about: Sequence[Subject], services: Sequence[Identity], known: Cluster
    ) -> Iterator[ClusterRead]: ...

    def reasons(self, about: Sequence[Subject], known: Cluster) -> Iterator[ClusterRead]: ...


class ApiPlan:
    source = "kubernetes"

    def __init__(self, api: "ClusterApi") -> None:
        self._api, self.timeout_seconds = api, api.settings.timeout_seconds
        self._listed: set[str] = set()

    def owners(self, about: Sequence[Subject]) -> Iterator[ClusterRead]:
        alerting = dict.fromkeys(subject.ref.namespace for subject in about if subject.topic != "requests")
        yield from self._namespaces(list(alerting))
        for name in [name for name in alerting if name and name not in self._listed]:
            cap = f"an investigation reads only {_MOST_NAMESPACES} namespaces"
            reason = cap if self._api.may_read(name) else "kubernetes.namespaces lacks it"
            yield ClusterRead(f"namespace {name}", partial(_refuse, reason))
        yield from self._api.nodes() if _refs(about, "node") else ()

    def state(self, about: Sequence[Subject], services: Sequence[Identity], known: Cluster) -> Iterator[ClusterRead]:
        # Where no name has a namespace, the ones that the settings list are the best guess.
        places = [service.namespace for service in services if service.namespace] or self._api.settings.namespaces
        yield from self._namespaces([*(ref.name for ref in _refs(about, "namespace")), *places])
        yield from () if _refs(about, "node") else self._api.nodes()
        yield from self._api.shared_pods()
        for node in _alerting_nodes(about):
            yield from self._api.pods_on(node)
        managed = {ref.namespace for ref in _refs(about, "certificate")} & self._listed
        yield from map(self._api.certificates, sorted(managed))

    def reasons(self, about: Sequence[Subject], known: Cluster) -> Iterator[ClusterRead]:
        listed = (pod for pod in _unhealthy(known, about) if pod.origin.source == "kubernetes")
        for pod in listed:
            yield from (
                self._api.termination_message(pod, container) for container in pod.containers if container.has_failed
            )
        yield from self._api.scalings([ref for ref in _idle(known) if ref.namespace in self._listed])

    def _namespaces(self, wanted: Sequence[str]) -> Iterator[ClusterRead]:
        for name in dict.fromkeys(filter(None, wanted)):
            if name not in self._listed and self._api.may_read(name) and len(self._listed) < _MOST_NAMESPACES:
                self._listed.add(name)
                yield from self._api.namespace(name)


class ExporterPlan:
    source = "metrics"

    def __init__(self, reader: ExporterReader) -> None:
        self._reader, self.timeout_seconds = reader, reader.prometheus.settings.timeout_seconds

    def owners(self, about: Sequence[Subject]) -> Iterator[ClusterRead]:
        refs = (subject.ref for subject in about)
        if owned := [ref for ref in refs if ref.kind in GO_BETWEENS and ref.kind != "target"]:
            yield self._part("owners", owners.read_owners, owned)
        if jobs := _refs(about, "target"):
            yield self._part("targets", targets.read_targets, jobs[:_MOST_SUBJECTS])
        for address in [ref for ref in _refs(about, "node") if not is_a_name(ref.name)][:_MOST_SUBJECTS]:
            yield self._part("nodes", owners.read_node_at, address.name)

    def state(self, about: Sequence[Subject], services: Sequence[Identity], known: Cluster) -> Iterator[ClusterRead]:
        lines = [ref for subject in about for ref in known.lineage(subject.ref)]
        tops = {ObjectRef("", service.name, service.namespace) for service in services}
        tops |= {line for line in lines if line.namespace and line.kind != "pod"}
        if alerting := _alerting_nodes(about):
            yield self._part("pods", pods.read_pods_on, alerting)
        if tops:
            yield self._part("pods", pods.read_pods, tops, [line for line in lines if line.kind == "pod"])
            yield self._part("workloads", workloads.read_workloads, tops)
        yield self._part("nodes", nodes.read_nodes)
        yield self._part("probes", targets.read_probes, [ref.name for ref in _refs(about, "probe")])
        if jobs := [line for line in lines if line.kind == "job"]:
            yield self._part("jobs", workloads.read_jobs, jobs)
        if autoscalers := _refs(about, _HPA):
            yield self._part("autoscalers", workloads.read_autoscalers, autoscalers)
        expiring = (subject.ref for subject in about if "certificate" in subject.topic or subject.topic == "probe")
        for ref in list(dict.fromkeys(expiring))[:_MOST_SUBJECTS]:
            yield self._part("certificates", certificates.read_certificate, ref)

    def reasons(self, about: Sequence[Subject], known: Cluster) -> Iterator[ClusterRead]:
        unhealthy = _unhealthy(known, about)
        if refs := [pod.ref for pod in unhealthy if pod.node or not pod.unscheduled]:
            yield self._part("containers' memory", containers.read_memory, refs)
            yield self._part("containers' probes", containers.read_failed_probes, refs)
        throttling = (subject.ref for subject in about if subject.topic == "throttling")
        if throttled := [ref for ref in throttling if ref.kind == "pod"]:
            yield self._part("containers' CPU", containers.read_cpu, throttled[:_MOST_PODS])
        if any(pod.unscheduled for pod in unhealthy):
            yield self._part("nodes' room", nodes.read_free_capacity)
        mounted = [ObjectRef(_CLAIM, claim, pod.ref.namespace) for pod in unhealthy for claim in pod.claims]
        if claims := [*_refs(about, _CLAIM), *mounted][: 2 * _MOST_PODS]:
            yield self._part("volumes", volumes.read_volumes, claims)
        for subject in [subject for subject in about if subject.mount and subject.service][:_MOST_SUBJECTS]:
            yield self._part("file systems", volumes.read_file_system, subject.ref, subject.mount)
        if idle := _idle(known):
            yield self._part("scalings", workloads.read_scalings, idle)
        if suspect := _suspect_nodes(known, about):
            yield self._part("nodes' use", nodes.read_node_usage, suspect)

    def _part(self, what: str, read: Callable[..., Cluster], *arguments: object) -> ClusterRead:
        return ClusterRead(what, partial(read, self._reader, *arguments))


def of_interest(known: Cluster, about: Sequence[Subject], services: Sequence[Identity]) -> Callable[[ObjectRef], bool]:
    """Of a namespace, only what is examined, is unhealthy or may be why is kept. A node's pods all are."""
    examined, alerting = IdentityIndex(services), _alerting_nodes(about)
    tops = {known.workload_of(subject.ref) for subject in about}
    tops |= {known.workload_of(pod.ref) for pod in known.pods if pod.is_unhealthy or pod.node in alerting}
    tops |= {workload.ref for workload in known.workloads if workload.ready < workload.wanted or not workload.wanted}
    tops |= {known.workload_of(event.ref) for event in known.events}
    empty = [service for service in known.endpoints if not service.ready and not service.unready]
    meant = {(name, one.ref.namespace) for one in empty for name in (one.ref.name, *one.selector.values())}
    tops |= {workload.ref for workload in known.workloads if (workload.ref.name, workload.ref.namespace) in meant}
    if any(container.is_looping for pod in known.pods for container in pod.containers):  # It may be for a store.
        tops |= {known.workload_of(pod.ref) for pod in known.pods if engine_of(pod)}

    def is_wanted(ref: ObjectRef) -> bool:
        if not ref.namespace or ref.kind in ("service", "target"):
            return True
        return known.workload_of(ref) in tops or bool(examined.matching(known.service_of(ref)))

    return is_wanted


def _refuse(reason: str) -> Cluster:
    raise SourceError(reason)


def _idle(known: Cluster) -> list[ObjectRef]:
    """A DaemonSet is not scaled."""
    refs = [workload.ref for workload in known.workloads if not workload.wanted and workload.ref.kind != "daemonset"]
    return refs[:_MOST_IDLE]


def _unhealthy(known: Cluster, about: Sequence[Subject]) -> list[Pod]:
    """The alerts' own first, and one of each workload before a second of any."""
    named = {ref for subject in about for ref in known.lineage(subject.ref)}

    def rank(pod: Pod) -> tuple[object, ...]:
        return [ref not in named for ref in known.lineage(pod.ref)[::-1]], not pod.unready, pod.ref

    unhealthy = sorted((pod for pod in known.pods if pod.is_unhealthy), key=rank)
    of_workloads = group_by(unhealthy, lambda pod: known.workload_of(pod.ref))
    in_turn = [own[place] for place in range(2) for own in of_workloads.values() if place < len(own)]
    return in_turn[:_MOST_PODS]


def _suspect_nodes(known: Cluster, about: Sequence[Subject]) -> list[Node]:
    alerting, hosts = _alerting_nodes(about), Counter(pod.node for pod in known.pods if pod.node)
    # An alert on requests may come of a node that is ready, and overloaded.
    any_host = len(hosts) > 1 and any(subject.topic == "requests" for subject in about)
    chosen = [
        node
        for node in known.nodes
        if node.ref.name in alerting or (node.ref.name in hosts and (node.conditions or any_host))
    ]
    chosen.sort(key=lambda node: (node.ref.name not in alerting, not node.conditions, -hosts[node.ref.name]))
    return chosen[:_MOST_NODES]


def _alerting_nodes(about: Sequence[Subject]) -> list[str]:
    names = dict.fromkeys(subject.service.name for subject in about if subject.ref.kind == "node" and subject.service)
    return list(names)[:_MOST_SUBJECTS]


def _refs(about: Sequence[Subject], kind: str) -> list[ObjectRef]:
    return list(dict.fromkeys(subject.ref for subject in about if subject.ref.kind == kind))
