"""All that one investigation reads to find changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from connectors.core.grouping import group_by
from connectors.core.telemetry.queries import Window
from connectors.kubernetes.applications import Application
from connectors.kubernetes.config_maps import ConfigMap, MapContent, MapName
from connectors.kubernetes.generated_maps import maps_to_compare
from connectors.kubernetes.history import RevisionHistory, of_replica_sets
from connectors.kubernetes.nodes import JoinedNode
from connectors.kubernetes.objects import (
    ControllerRevision,
    DaemonSet,
    Deployment,
    EventObject,
    ReplicaSet,
    StatefulSet,
)
from connectors.kubernetes.reader import Namespaces, ObjectReader
from connectors.kubernetes.renumbering import of_controller_revisions
from connectors.kubernetes.settings import KubernetesSettings

_SCALING = "involvedObject.kind=Deployment,reason=ScalingReplicaSet"
_REMOVAL = "involvedObject.kind=Node,reason=RemovingNode"
_NODE_NAMESPACE = "default"  # Where events about nodes are kept.


@dataclass(frozen=True)
class Inventory:
    deployments: Sequence[Deployment]
    replica_sets: Sequence[ReplicaSet]
    other_workloads: Sequence[StatefulSet | DaemonSet]
    controller_revisions: Sequence[ControllerRevision]
    config_maps: Mapping[MapName, ConfigMap]
    nodes: Sequence[JoinedNode]
    applications: Sequence[Application]
    scalings: Sequence[EventObject] = ()
    node_removals: Sequence[EventObject] = ()
    map_contents: Mapping[MapName, MapContent] = field(default_factory=dict)

    @cached_property
    def histories(self) -> list[RevisionHistory]:
        replica_sets = group_by(self.replica_sets, lambda replica_set: replica_set.metadata.owner_uid)
        revisions = group_by(self.controller_revisions, lambda revision: revision.metadata.owner_uid)
        scalings = group_by(self.scalings, lambda event: event.about_uid)
        return [
            *(
                of_replica_sets(deployment, replica_sets[deployment.metadata.uid], scalings[deployment.metadata.uid])
                for deployment in self.deployments
            ),
            *(of_controller_revisions(workload, revisions[workload.metadata.uid]) for workload in self.other_workloads),
        ]


def read_inventory(reader: ObjectReader, settings: KubernetesSettings) -> Inventory:
    namespaces = _namespaces(settings)
    deployments = reader.list_all(Deployment, "deployments", namespaces)
    replica_sets = reader.list_all(ReplicaSet, "replicasets", namespaces)
    stateful_sets = reader.list_all(StatefulSet, "statefulsets", namespaces)
    daemon_sets = reader.list_all(DaemonSet, "daemonsets", namespaces)
    revisions = reader.list_all(ControllerRevision, "controllerrevisions", namespaces)
    config_maps = reader.list_all(ConfigMap, "configmaps", namespaces, metadata_only=True)
    nodes = reader.list_all(JoinedNode, "nodes", [None])
    argo_cd = settings.argocd_namespace or ("argocd" if settings.namespaces else None)
    applications = reader.list_if_installed(Application, "applications", argo_cd)
    return Inventory(
        deployments=deployments.result(),
        replica_sets=replica_sets.result(),
        other_workloads=[*stateful_sets.result(), *daemon_sets.result()],
        controller_revisions=revisions.result(),
        config_maps={(item.metadata.namespace, item.metadata.name): item for item in config_maps.result()},
        nodes=nodes.result(),
        applications=applications.result(),
    )


def read_details(reader: ObjectReader, inventory: Inventory, window: Window, settings: KubernetesSettings) -> Inventory:
    """What is only worth reading for some of what the lists hold."""
    reused_in = {item.metadata.namespace for item in inventory.replica_sets if len(item.revisions) > 1}
    namespaces = [name for name in _namespaces(settings) if name in reused_in or (name is None and reused_in)]
    any_new_node = any(node.metadata.creation_timestamp in window for node in inventory.nodes)
    scalings = reader.list_all(EventObject, "events", namespaces, selector=_SCALING)
    removals = reader.list_all(EventObject, "events", [_NODE_NAMESPACE] if any_new_node else [], selector=_REMOVAL)
    compared = maps_to_compare(inventory.histories, inventory.config_maps, window)
    contents = reader.named(MapContent, "configmaps", compared)
    return replace(
        inventory,
        scalings=scalings.result(),
        node_removals=removals.result(),
        map_contents={(content.namespace, content.name): content for content in contents.result()},
    )


def _namespaces(settings: KubernetesSettings) -> Namespaces:
    return list(dict.fromkeys(settings.namespaces)) or [None]
