"""Ports and scalings, as a real control plane tells of them to a user who may only list."""

from datetime import UTC, datetime

from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import ObjectRef
from connectors.kubernetes.api import connect
from connectors.kubernetes.settings import KubernetesSettings
from connectors.kubernetes.state import ClusterApi
from tests.cluster.stage import Stage

MAY_LIST = {
    "apiGroups": ["", "discovery.k8s.io"],
    "resources": ["events", "pods", "services", "endpointslices"],
    "verbs": ["list"],
}
UNPLACED = {"schedulerName": "none"}  # With no kubelet, only a pod that is on no node ever goes away.


def read(stage, parts_of):
    settings = KubernetesSettings(kubeconfig=stage.kubernetes.kubeconfig_for([MAY_LIST], stage.namespace))
    with connect(settings) as api:
        return Cluster.joined(part.read() for part in parts_of(ClusterApi(api, settings)))


def new_stage(kubernetes):
    return Stage(kubernetes, kubernetes.new_namespace(), datetime.now(UTC).replace(microsecond=0), {}, "", "")


def test_the_ports_of_a_service_and_of_its_pods_are_read(kubernetes):
    stage = new_stage(kubernetes)
    declared = [
        {"name": "http", "containerPort": 8080},
        {"containerPort": 9090},
        {"containerPort": 53, "protocol": "UDP"},
    ]
    stage.workload("cart", container={"ports": declared}, **UNPLACED)
    ports = [{"name": "a", "port": 80, "targetPort": "http"}, {"name": "b", "port": 53, "protocol": "UDP"}]
    stage.create("services", "cart", spec={"selector": {"app": "cart"}, "ports": ports})

    wanted = ("pods", "services and endpointslices")
    cluster = read(stage, lambda api: (part for part in api.namespace(stage.namespace) if part.what in wanted))

    (service,), (pod,) = cluster.endpoints, cluster.pods
    assert [(port.port, port.target, port.protocol) for port in service.ports] == [(80, "http", "TCP"), (53, 53, "UDP")]
    assert [container.ports for container in pod.containers] == [{}, {"http": 8080, "9090": 9090}]
    assert service.is_proxied and service.selects(pod)


def test_a_scaling_to_zero_is_dated_and_counted_by_its_events(kubernetes):
    stage = new_stage(kubernetes)
    stage.workload("idle", 0, **UNPLACED)
    stage.workload("cart", 3, **UNPLACED)
    stage.workload("db", 2, kind="statefulsets", spec={"podManagementPolicy": "Parallel"}, **UNPLACED)
    for kind, name in (("deployments", "cart"), ("statefulsets", "db")):
        kubernetes.merge(f"{stage.path(kind, name)}/scale", {"spec": {"replicas": 0}})

    def were_told():
        said = [event["message"].lower() for event in kubernetes.items(stage.path("events"))]
        return sum(message.startswith(("scaled down", "delete pod")) for message in said) >= 3

    kubernetes.wait(were_told, "the events of the scalings")
    names = (("deployment", "idle"), ("deployment", "cart"), ("statefulset", "db"))
    cluster = read(stage, lambda api: api.scalings([ObjectRef(*name, stage.namespace) for name in names]))

    assert [(change.service, change.type, change.description) for change in cluster.changes] == [
        ("cart", "scale", "scaled down from 3 to 0 replicas"),
        ("db", "scale", "scaled down from 2 to 0 replicas"),
    ]
    assert all(stage.now <= change.time <= datetime.now(UTC) for change in cluster.changes)
