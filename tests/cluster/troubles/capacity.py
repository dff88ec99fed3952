"""Volumes, CPU, autoscalers and nodes."""

from tests.cluster.exporters import node_exporter
from tests.cluster.stage import KUBELET, MINUTES, NODE, ONSET, counter, during, flat
from tests.cluster.troubles.expected import Expected, Told, trouble


def _volume(stage, used, inodes):
    stage.healthy("metrics-db", kind="statefulsets", volumes=stage.claim("data"))
    stage.set_status("persistentvolumeclaims", "data", phase="Bound", capacity={"storage": "10Gi"})
    stats = {"capacity_bytes": flat(10 * 2**30), "available_bytes": (1 - used) * 10 * 2**30}
    for name, values in (stats | {"inodes": flat(1e6), "inodes_free": (1 - inodes) * 1e6}).items():
        stage.export(f"kubelet_volume_stats_{name}", values, **KUBELET, node=NODE, persistentvolumeclaim="data")


@trouble
def filling_volume(stage):
    _volume(stage, 0.9 + MINUTES / 600, flat(0.1))
    says = ("data is 90% full (9 GiB of 10 GiB)", "grows by 1 GiB an hour, and will be full in")
    told = Told("disk", says, """--patch='{"spec":{"resources":{"requests":{"storage":"15Gi"}}}}'""")
    return Expected("KubePersistentVolumeFillingUp", "metrics-db", told, api=False)


@trouble
def no_inodes_left(stage):
    _volume(stage, flat(0.3), 0.98 + MINUTES / 1000)
    told = Told("disk", ("98% of its inodes",), "kubectl exec metrics-db-0 --namespace=$namespace -- df -i")
    return Expected("KubePersistentVolumeInodesFillingUp", "metrics-db", told, api=False)


@trouble
def throttled(stage):
    (pod,) = stage.healthy("thumbnails")
    stage.use(pod, "container_cpu_cfs_periods_total", counter(10))
    stage.use(pod, "container_cpu_cfs_throttled_periods_total", counter(6))  # As it always has been.
    stage.use(pod, "container_cpu_usage_seconds_total", counter(0.48))
    says = ("needs more than 500m CPU all the time", "throttled in 60% of its periods")
    command = "kubectl set resources deployment/thumbnails --namespace=$namespace --containers=app --limits=cpu=1000m"
    return Expected("CPUThrottlingHigh", "thumbnails", Told("cpu", says, command), api=False)


@trouble
def autoscaler_at_its_maximum(stage):
    def cpu(side, percent, **more):
        return [{"type": "Resource", "resource": {"name": "cpu", side: {"averageUtilization": percent, **more}}}]

    stage.healthy("api", 2)
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "api"}
    spec = {
        "scaleTargetRef": target,
        "minReplicas": 1,
        "maxReplicas": 2,
        "metrics": cpu("target", 70, type="Utilization"),
    }
    stage.create("horizontalpodautoscalers", "keda-hpa-front", spec=spec)
    replicas = {"currentReplicas": 2, "desiredReplicas": 2, "lastScaleTime": stage.at(ONSET)}
    stage.set_status("horizontalpodautoscalers", "keda-hpa-front", **replicas, currentMetrics=cpu("current", 175))
    command = """horizontalpodautoscaler/keda-hpa-front --namespace=$namespace --patch='{"spec":{"maxReplicas":4}}'"""
    says = ("at its maximum of 2 replicas, with cpu at 175% against a target of 70%",)
    return Expected("KubeHpaMaxedOut", "api", Told("cpu", says, command))


@trouble
def node_gone(stage):
    stage.healthy("tenant", nodeName="stage-gone")
    node_exporter(stage, "10.2.0.2", during(0, 1), flat(0.5))
    said = "Kubelet stopped posting node status."
    told = Told("node", ("machine is off", said, "node-exporter is silent too"), "kubectl taint node/stage-gone")
    api = Told("node", (said,), "kubectl describe node/stage-gone")
    alone = Told("node", ("has stopped reporting", "machine is off"), told.command)
    return Expected("KubeNodeNotReady", "stage-gone", told, api, alone, labels={"node": "stage-gone"})


@trouble
def node_out_of_memory(stage):
    node_exporter(stage, "10.2.0.3", flat(1), during(0.99, 0.6, ONSET - 2))
    told = Told("node", ("ran out of memory", "MemoryPressure"), "kubectl describe node/stage-full")
    return Expected("KubeNodeNotReady", "stage-full", told, labels={"node": "stage-full"})


@trouble
def pods_on_a_node_that_is_gone(stage):
    (pod,) = stage.workload("wallet", nodeName="stage-gone")
    stage.run(pod, ready=False, since=ONSET)
    told = Told("node", ("stage-gone has stopped reporting",), "node/stage-gone", service="stage-gone")
    return Expected("KubeDeploymentReplicasMismatch", "wallet", told)


@trouble
def node_short_of_disk(stage):
    own = {"job": "node-exporter", "instance": "10.2.0.1:9100", "fstype": "ext4"}
    for mount, free in (("/", flat(0.6)), ("/var/lib", 0.04 - MINUTES / 1500)):
        stage.export("node_filesystem_size_bytes", flat(100 * 2**30), **own, mountpoint=mount)
        stage.export("node_filesystem_avail_bytes", free * 100 * 2**30, **own, mountpoint=mount)
    told = Told("disk", ("/var/lib is 96% full (96 GiB of 100 GiB)", "will be full in"), f"kubectl debug node/{NODE}")
    return Expected("NodeFilesystemAlmostOutOfSpace", NODE, told, api=False)
