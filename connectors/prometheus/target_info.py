"""Where metrics that came by OTLP are from. Only `target_info` has their pod, node and namespace."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from connectors.core.grouping import group_by, group_pairs
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.labels import NamingLabels, as_exported
from connectors.core.telemetry.queries import Window
from connectors.core.telemetry.workloads import workload_of
from connectors.prometheus.client import Prometheus
from connectors.prometheus.discovery import both_ends, with_exported

TARGET_INFO = "target_info"

_LABELS = ("job", "instance", "k8s_namespace_name", "k8s_pod_name", "k8s_node_name")
_BY_JOB = NamingLabels(service=("job",), namespace=())


@dataclass(frozen=True)
class Resource:
    job: str
    instance: str
    namespace: str
    pod: str
    node: str


def read_resources(prometheus: Prometheus, window: Window) -> list[Resource]:
    """Those of SDKs. A collector also makes one for each target that it scrapes. Raises SourceError."""
    selector = f'{TARGET_INFO}{{telemetry_sdk_language!="",k8s_pod_name!=""}}'
    matrix = prometheus.range(f"count by ({', '.join(with_exported(_LABELS))}) ({selector})", *both_ends(window))
    rows = (as_exported(series.metric) for series in matrix.series)
    return [Resource(*(labels.get(label, "") for label in _LABELS)) for labels in rows if labels.get("job")]


class Resources:
    def __init__(self, resources: Sequence[Resource]) -> None:
        self._resources = resources
        self._by_target = group_by(resources, lambda resource: (resource.job, resource.instance))

    def behind(self, labels: Mapping[str, str]) -> Resource | None:
        """Pods with no `service.instance.id` cannot be told apart."""
        found = self._by_target.get((labels.get("job", ""), labels.get("instance", "")), [])
        return found[0] if len({resource.pod for resource in found}) == 1 else None

    def aliases(self) -> Iterator[tuple[Identity, Identity]]:
        """A job is in the namespace of its pods, and is their workload, where neither has another."""
        pairs = {
            (name.service, Identity(workload_of(resource.pod), resource.namespace))
            for resource in self._resources
            for name in _BY_JOB.names({"job": resource.job})
            if not name.of_others and not name.service.name.startswith("unknown_service")
        }
        jobs_of = group_pairs((workload, job) for job, workload in sorted(pairs))
        for job, workloads in group_pairs(sorted(pairs)).items():
            if len({workload.namespace for workload in workloads}) == 1:
                meant = Identity(job.name, workloads[0].namespace)
                yield from [(job, meant)] * bool(job.namespace and meant.namespace and job != meant)
                if len(workloads) == len(jobs_of[workloads[0]]) == 1 and workloads[0] != meant:
                    yield workloads[0], meant
