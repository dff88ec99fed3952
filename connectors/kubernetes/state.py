"""The present state of a cluster, from its API. It only lists, and reads the logs of containers that failed."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from connectors.core.grouping import group_by
from connectors.core.telemetry.cluster import Cluster, ClusterRead
from connectors.core.telemetry.cluster_objects import Container, ObjectRef, Pod, Provenance, TerminationMessage
from connectors.kubernetes import state_resources as resources
from connectors.kubernetes import state_workloads as workloads
from connectors.kubernetes.api import KubernetesApi, KubernetesApiError, path_of
from connectors.kubernetes.settings import KubernetesSettings
from connectors.kubernetes.state_pods import WirePod
from connectors.kubernetes.state_scalings import SCALING_REASONS, scalings_of

_LOG_LINES, _LOG_BYTES = 60, 64_000
_LOST_LOG = "unable to retrieve container logs"  # The kubelet says so with a 200.
_WARNINGS = "type=Warning"
_SHARED_PODS = ("k8s-app=kube-dns", "app.kubernetes.io/name=ingress-nginx")
_IN_A_NAMESPACE: dict[str, Any] = {
    "pods": WirePod,
    "deployments": workloads.WireDeployment,
    "statefulsets": workloads.WireStatefulSet,
    "daemonsets": workloads.WireDaemonSet,
    "jobs": workloads.WireJob,
    "horizontalpodautoscalers": workloads.WireAutoscaler,
    "persistentvolumeclaims": resources.WireClaim,
}


class ClusterApi:
    def __init__(self, api: KubernetesApi, settings: KubernetesSettings) -> None:
        self._api, self.settings = api, settings

    def may_read(self, namespace: str) -> bool:
        return not self.settings.namespaces or namespace in self.settings.namespaces

    def namespace(self, name: str) -> Iterator[ClusterRead]:
        yield from (self._list(kind, model, name) for kind, model in _IN_A_NAMESPACE.items())
        yield self._list("replicasets", workloads.WireReplicaSet, name, metadata_only=True)
        yield self._list("events", resources.WireEvent, name, fieldSelector=_WARNINGS)
        yield self._list("events", resources.WireEvent, name, fieldSelector="reason=Killing")  # It is no warning.
        yield ClusterRead("services and endpointslices", partial(self._endpoints, name))

    def nodes(self) -> Iterator[ClusterRead]:
        yield self._list("nodes", resources.WireNode, None)
        if not self.settings.namespaces:
            yield self._list("events", resources.WireEvent, None, fieldSelector=f"{_WARNINGS},involvedObject.kind=Node")

    def shared_pods(self) -> Iterator[ClusterRead]:
        """Those of DNS and of the ingress, which any service may depend on."""
        return (part for label in _SHARED_PODS for part in self._pods(labelSelector=label))

    def pods_on(self, node: str) -> Iterator[ClusterRead]:
        return self._pods(fieldSelector=f"spec.nodeName={node}")

    def certificates(self, namespace: str) -> ClusterRead:
        listing = self._list("certificates", resources.WireCertificate, namespace)

        def read() -> Cluster:
            try:
                return listing.read()
            except KubernetesApiError as error:
                if error.status != 404:  # cert-manager is not installed.
                    raise
                return Cluster()

        return ClusterRead(listing.what, read)

    def scalings(self, idle: Sequence[ObjectRef]) -> Iterator[ClusterRead]:
        """Of workloads that want no pods."""
        for (namespace, kind), refs in group_by(idle, lambda ref: (ref.namespace, ref.kind)).items():
            yield ClusterRead("events", partial(self._scalings, namespace, SCALING_REASONS[kind], refs))

    def termination_message(self, pod: Pod, container: Container) -> ClusterRead:
        previous = not (container.last_exit and container.last_exit.final)

        def read() -> Cluster:
            # A cap on bytes keeps the first ones, and the last lines matter most.
            log = self._api.text(
                f"{path_of('pods', pod.ref.namespace, pod.ref.name)}/log",
                container=container.name,
                previous=str(previous).lower(),
                tailLines=str(_LOG_LINES),
                limitBytes=str(_LOG_BYTES),
            )
            if len(log.encode()) >= _LOG_BYTES:
                log = log.rpartition("\n")[0]
            command = f"kubectl logs {pod.ref.name} --namespace={pod.ref.namespace} --container={container.name}"
            origin = Provenance(source="kubernetes", query=command + " --previous" * previous)
            message = TerminationMessage(ref=pod.ref, origin=origin, container=container.name, log=log)
            return Cluster(last_words=() if log.startswith(_LOST_LOG) else (message,))

        return ClusterRead("pods/log", read)

    def _pods(self, **selector: str) -> Iterator[ClusterRead]:
        for namespace in self.settings.namespaces or [None]:
            listing = self._list("pods", WirePod, namespace, **selector)
            yield listing if namespace else ClusterRead("pods across namespaces", listing.read)

    def _list(self, kind: str, model: Any, namespace: str | None, **query: Any) -> ClusterRead:
        items = partial(self._api.list_all, model, path_of(kind, namespace), **query)
        return ClusterRead(kind, lambda: Cluster.joined(item.to_domain() for item in items()))

    def _scalings(self, namespace: str, reason: str, idle: Sequence[ObjectRef]) -> Cluster:
        path = path_of("events", namespace)
        return scalings_of(idle, self._api.list_all(resources.WireEvent, path, fieldSelector=f"reason={reason}"))

    def _endpoints(self, namespace: str) -> Cluster:
        return resources.endpoints_of(
            self._api.list_all(resources.WireService, path_of("services", namespace)),
            self._api.list_all(resources.WireSlice, path_of("endpointslices", namespace)),
        )
