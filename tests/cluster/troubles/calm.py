"""Namespaces in which there is no cause to find."""

import numpy as np

from tests.cluster.exporters import EXPORTER, node_exporter
from tests.cluster.stage import MINUTES, NODE, ONSET, during, flat


def healthy(stage):
    stage.healthy("web", 2)
    (pod,) = stage.healthy("veteran")
    blip = np.where(MINUTES == -8, 1, np.nan)  # It lingers for five minutes, and was over before the alert.
    own = EXPORTER | {"namespace": stage.namespace, "pod": pod, "container": "app", "reason": "ErrImagePull"}
    stage.export("kube_pod_container_status_waiting_reason", blip, **own)
    long_ago = {"exitCode": 137, "reason": "OOMKilled", "startedAt": stage.at(-9000), "finishedAt": stage.at(-8000)}
    stage.run(pod, lastState={"terminated": long_ago})
    for name, replicas in (("stopped", during(0, 3)), ("idle", flat(0))):
        own = EXPORTER | {"namespace": stage.namespace, "statefulset": name}
        stage.export("kube_statefulset_replicas", replicas, **own)
        stage.export("kube_statefulset_status_replicas_ready", replicas, **own)


def routine_rollout(stage):
    old = stage.healthy("web", 2)
    stage.until("deployments", "web", lambda status: status.get("availableReplicas") == 2)
    new = stage.roll_out("web", "registry.example/app:1.1", old)
    stage.warn("Pod", new, "FailedMount", "MountVolume.SetUp failed: failed to sync configmap cache: timed out")
    stage.warn("Pod", new, "Unhealthy", "Readiness probe failed: connect: connection refused", 2)
    stage.run(new)

    def ending():
        return [item for item in stage.kubernetes.items(stage.path("pods")) if "deletionTimestamp" in item["metadata"]]

    stage.kubernetes.wait(ending, "the end of an old pod")
    # It outlasts its grace period, and ends with the same code as one that ran out of memory.
    stage.run(ending()[0]["metadata"]["name"], False, since=0, state=stage.ended(137))
    stage.run(next(pod for pod in stage.pods("web", 4) if pod not in (*old, new)))


def no_playbook(stage):
    """Beside a neighbour that is far louder, and has nothing to do with it."""
    stage.crash(stage.workload("neighbour")[0], code=137, reason="OOMKilled")
    (pod,) = stage.healthy("mailer")
    stage.warn("Pod", pod, "DNSConfigForming", "Nameserver limits were exceeded", 7)
    own = {"job": "mailer", "service": "mailer", "pod": pod, "instance": "10.1.0.3:8080"}
    stage.export("up", flat(1), **own)
    stage.export("mail_queue_oldest_seconds", np.maximum(30, (MINUTES - ONSET) * 60.0), **own)
    quota = EXPORTER | {"namespace": stage.namespace, "resourcequota": "team", "resource": "pods"}
    stage.export("kube_resourcequota", flat(20), **quota, type="hard")
    stage.export("kube_resourcequota", during(19, 12), **quota, type="used")
    exporter = node_exporter(stage, "10.2.0.1", flat(1), flat(0.4))
    stage.export("node_timex_offset_seconds", during(0.4, 0.001), **exporter)
    stage.export("node_uname_info", flat(1), **exporter, nodename=NODE)
