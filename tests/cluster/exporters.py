"""The series that kube-state-metrics would give of the objects on the control plane, from its documentation.

Whatever is wrong with an object now has been so since ONSET, and was well before.
"""

import numpy as np
from kubernetes.utils.quantity import parse_quantity

from tests.cluster.stage import MINUTES, ONSET, during, flat
from tests.servers.remote_write import Series

# Its own labels stay on every series that does not have the same ones.
EXPORTER = {
    "job": "kube-state-metrics",
    "service": "kube-prometheus-stack-kube-state-metrics",
    "instance": "10.1.0.7:8080",
    "namespace": "monitoring",
    "pod": "kube-prometheus-stack-kube-state-metrics-6f664bc8c4-5lwq6",
    "container": "kube-state-metrics",
}
_HPA, _CLAIM = "horizontalpodautoscaler", "persistentvolumeclaim"


def of_namespace(stage):
    kinds = {"pod": _pod, "replicaset": _owner, "deployment": _deployment, "statefulset": _statefulset}
    kinds |= {"job": _job, _HPA: _autoscaler, _CLAIM: _claim}
    for kind, export in kinds.items():
        for found in stage.kubernetes.items(stage.path(f"{kind}s")):
            own = {"namespace": stage.namespace, "job_name" if kind == "job" else kind: found["metadata"]["name"]}
            for metric, labels, values in export(found):
                yield Series(f"kube_{kind}_{metric}", EXPORTER | own | labels, values)


def of_node(node):
    own, status = EXPORTER | {"node": node["metadata"]["name"]}, node["status"]
    addresses = {address["type"]: address["address"] for address in status["addresses"]}
    yield Series("kube_node_info", own | {"internal_ip": addresses["InternalIP"]}, flat(1))
    for resource, amount in status["allocatable"].items():
        yield Series("kube_node_status_allocatable", own | {"resource": resource}, flat(parse_quantity(amount)))
    for condition in status["conditions"]:
        usual = "true" if condition["type"] == "Ready" else "false"
        for labels, values in _states("status", ("true", "false", "unknown"), condition["status"].lower(), usual):
            yield Series("kube_node_status_condition", own | labels | {"condition": condition["type"]}, values)


def node_exporter(stage, address, up, memory):
    own = {
        "job": "node-exporter",
        "instance": f"{address}:9100",
        "pod": "node-exporter-x2k4p",
        "service": "node-exporter",
    }
    stage.export("up", up, **own)
    stage.export("node_memory_MemTotal_bytes", flat(16e9), **own)
    stage.export("node_memory_MemAvailable_bytes", (1 - memory) * 16e9, **own)
    return own


def _states(label, possible, now, usual):
    return [({label: option}, during(option == now, option == usual)) for option in possible]


def _conditions(found):
    return {condition["type"]: condition for condition in found["status"].get("conditions", ())}


def _owner(found):
    owner = next(iter(found["metadata"].get("ownerReferences", ())), {"kind": "<none>", "name": "<none>"})
    yield "owner", {"owner_kind": owner["kind"], "owner_name": owner["name"]}, flat(1)


def _pod(pod):
    spec, status, conditions = pod["spec"], pod["status"], _conditions(pod)
    uid = {"uid": pod["metadata"]["uid"]}
    ((_, owner, _),) = _owner(pod)
    creator = {"created_by_kind": owner["owner_kind"], "created_by_name": owner["owner_name"]}
    yield "owner", owner | uid, flat(1)
    yield "info", creator | uid | {"node": spec.get("nodeName", "")}, flat(1)
    phases = ("Pending", "Running", "Succeeded", "Failed", "Unknown")
    yield from (
        ("status_phase", labels | uid, values)
        for labels, values in _states("phase", phases, status["phase"], "Running")
    )
    ready = conditions.get("Ready", {}).get("status", "False").lower()
    yield from (
        ("status_ready", labels | uid, values)
        for labels, values in _states("condition", ("true", "false"), ready, "true")
    )
    if conditions.get("PodScheduled", {}).get("status") == "False":
        yield "status_unschedulable", uid, during(1)
    if "deletionTimestamp" in pod["metadata"]:
        yield "deletion_timestamp", uid, during(1.8e9)
    yield "status_reason", uid | {"reason": "Evicted"}, during(status.get("reason") == "Evicted", 0)
    for volume in spec.get("volumes", ()):
        if claim := volume.get("persistentVolumeClaim"):
            yield f"spec_volumes_{_CLAIM}s_info", uid | {_CLAIM: claim["claimName"]}, flat(1)
    statuses = {container["name"]: container for container in status.get("containerStatuses", ())}
    for container in spec["containers"]:
        own = uid | {"container": container["name"]}
        for metric, labels, values in _container(container, statuses.get(container["name"]), spec.get("nodeName", "")):
            yield f"container_{metric}", own | labels, values


def _container(container, status, node):
    for kind, amounts in container["resources"].items():
        for resource, amount in amounts.items():
            yield f"resource_{kind}", {"resource": resource, "node": node}, flat(parse_quantity(amount))
    if status is None:
        return
    yield "info", {"image_spec": container["image"]}, flat(1)
    restarts = np.ceil(np.clip((MINUTES - ONSET + 1) / (-1 - ONSET), 0, 1) * status["restartCount"])
    yield "status_restarts_total", {}, restarts
    if waiting := status["state"].get("waiting"):
        # A container in a loop is running at some scrapes.
        running = (MINUTES % 4 == 1) & (waiting["reason"] == "CrashLoopBackOff")
        yield "status_waiting_reason", {"reason": waiting["reason"]}, np.where(running, np.nan, during(1))
    if ended := status["state"].get("terminated"):
        yield "status_terminated_reason", {"reason": ended["reason"]}, during(1)
    if ended := status["lastState"].get("terminated"):
        yield "status_last_terminated_reason", {"reason": ended["reason"]}, during(1)
        yield "status_last_terminated_exitcode", {}, during(ended["exitCode"])


def _counts(found, names):
    wanted = found["spec"]["replicas"]
    yield names[0], {}, flat(wanted)
    for name, field in zip(names[1:], ("readyReplicas", "updatedReplicas"), strict=True):
        yield name, {}, during(found["status"].get(field, 0), wanted)


def _deployment(found):
    yield from _counts(found, ("spec_replicas", "status_replicas_available", "status_replicas_updated"))
    yield "spec_paused", {}, during(found["spec"].get("paused", False), 0)
    for type, condition in _conditions(found).items():
        usual = "false" if type == "ReplicaFailure" else "true"
        for labels, values in _states("status", ("true", "false", "unknown"), condition["status"].lower(), usual):
            yield "status_condition", labels | {"condition": type}, values


def _statefulset(found):
    yield from _counts(found, ("replicas", "status_replicas_ready", "status_replicas_updated"))


def _job(job):
    yield from _owner(job)
    conditions = _conditions(job)
    yield "status_active", {}, during(job["status"].get("active", 0), 1)
    if failed := conditions.get("Failed") or conditions.get("FailureTarget"):
        yield from (("failed", {"condition": flag}, during(flag == "true")) for flag in ("true", "false"))
        yield "status_failed", {"reason": failed["reason"]}, during(1)


def _autoscaler(found):
    spec, status = found["spec"], found["status"]
    target = spec["scaleTargetRef"]
    yield "info", {"scaletargetref_kind": target["kind"], "scaletargetref_name": target["name"]}, flat(1)
    yield "spec_min_replicas", {}, flat(spec["minReplicas"])
    yield "spec_max_replicas", {}, flat(spec["maxReplicas"])
    yield "status_current_replicas", {}, during(status["currentReplicas"], spec["minReplicas"])
    for side, metrics, field in (("spec", spec["metrics"], "target"), ("status", status["currentMetrics"], "current")):
        for metric in metrics:
            labels = {"metric_name": metric["resource"]["name"], "metric_target_type": "utilization"}
            yield f"{side}_target_metric", labels, flat(metric["resource"][field]["averageUtilization"])


def _claim(found):
    yield "info", {"storageclass": found["spec"].get("storageClassName", "")}, flat(1)
    for phase in ("Bound", "Pending"):
        yield "status_phase", {"phase": phase}, flat(phase == found["status"]["phase"])
