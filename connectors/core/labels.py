"""How the labels of a series or an alert name a service."""

import re
from collections.abc import Mapping
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field, StringConstraints

from connectors.core.identity import Identity
from connectors.core.workloads import workload_of

LabelName = Annotated[str, StringConstraints(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")]

POD_LABELS = ("pod", "k8s_pod_name", "kubernetes_pod_name", "pod_name")
EXPORTED = "exported_"
# Of a pair of servers that scrape the same targets. A sum over both would count each request twice.
REPLICA_LABELS = ("prometheus_replica",)
# What a scrape says of its target. Where the target only relays another's metrics, these describe the relay.
TARGET_LABELS = (
    *("job", "instance", "service", "app", "app_kubernetes_io_name", "container", "node"),
    *("pod", "kubernetes_pod_name", "namespace", "kubernetes_namespace"),
)
# Stock scrape jobs and exporters that speak of other services, and what a mesh calls a peer that it does not know.
_OF_OTHERS = re.compile(
    r"kubernetes-(pods|service-endpoints|services|nodes|cadvisor).*|(.*-)?(kube-state-metrics|kubelet|cadvisor)|unknown"
)
_RELAY = re.compile(r"(.*-)?((otel|opentelemetry)-?col(lector)?|pushgateway|alloy|grafana-agent)(-.*)?")


class Name(NamedTuple):
    label: str
    service: Identity
    lone_pod: bool = False  # A pod's whole name, which shows no workload.

    @property
    def of_others(self) -> bool:
        return _OF_OTHERS.fullmatch(self.service.name) is not None or is_relay(self.service.name)

    @property
    def is_workload(self) -> bool:
        """A service may have several, such as a canary."""
        return self.label in POD_LABELS or self.label.endswith(("workload", "deployment"))


class NamingLabels(BaseModel, frozen=True, extra="forbid"):
    """The labels that may hold each part of an identity, the preferred one first."""

    service: tuple[LabelName, ...] = Field(
        default=(
            *("service", "service_name", "app", "app_kubernetes_io_name", "application", "deployment", "job"),
            *POD_LABELS,
        ),
        min_length=1,
    )
    namespace: tuple[LabelName, ...] = ("k8s_namespace_name", "namespace", "kubernetes_namespace", "service_namespace")
    cluster: tuple[LabelName, ...] = ("k8s_cluster_name", "cluster")
    instance: tuple[LabelName, ...] = (*POD_LABELS, "instance")
    node: tuple[LabelName, ...] = ("k8s_node_name", "node")
    own_namespace: bool = False  # `namespace` is the service's, though the scraped pod is an exporter.

    def names(self, labels: Mapping[str, str]) -> list[Name]:
        """Each name that the labels give, all in one place."""
        names, prefix = {}, ""
        for label in filter(labels.get, self.service):
            names[label] = name = labels[label]
            if label == "job" and name.strip("/"):  # Prometheus's OTLP intake names a job `namespace/name`.
                prefix, _, names[label] = name.strip("/").rpartition("/")
            elif label in POD_LABELS:
                names[label] = workload_of(name)
        place = (first_of(labels, self.namespace) or prefix, first_of(labels, self.cluster))
        return [
            Name(label, Identity(name, *place), label in POD_LABELS and name == labels[label])
            for label, name in names.items()
        ]


def first_of(labels: Mapping[str, str], wanted: tuple[str, ...]) -> str:
    return next(filter(None, map(labels.get, wanted)), "")


def is_relay(name: str) -> bool:
    return _RELAY.fullmatch(name) is not None


def is_relayed(labels: Mapping[str, str]) -> bool:
    return bool(labels.get(f"{EXPORTED}job") or labels.get(f"{EXPORTED}pod"))


def as_exported(labels: Mapping[str, str]) -> Mapping[str, str]:
    """The labels as they were before a scrape of a relay pushed them aside."""
    if not is_relayed(labels):
        return labels
    kept = {key: value for key, value in labels.items() if key not in TARGET_LABELS and not key.startswith(EXPORTED)}
    return kept | {key.removeprefix(EXPORTED): value for key, value in labels.items() if key.startswith(EXPORTED)}
