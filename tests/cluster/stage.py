"""One namespace on the real control plane. There is no kubelet, so this writes what one would."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from tests.servers.remote_write import Series

STEP = 60
MINUTES = np.arange(-120, 1)  # From the alert.
ONSET = -20
SCHEDULER = "real"
NODE = "stage-1"
MIB = 2**20
KUBELET = {"job": "kubelet", "service": "prometheus-kubelet", "instance": "10.2.0.1:10250", "metrics_path": "/metrics"}


def during(value, usual=np.nan, since=ONSET):
    return np.where(since <= MINUTES, value, usual).astype(float)


def flat(value):
    return np.full(len(MINUTES), float(value))


def counter(per_second):
    return np.cumsum(np.broadcast_to(per_second, MINUTES.shape) * STEP).astype(float)


@dataclass
class Stage:
    kubernetes: object
    namespace: str
    now: datetime
    logs: dict  # The kubelet's, by namespace, pod, container and whether it is the previous run's.
    closed_port: str  # Addresses on loopback that Prometheus can scrape in vain.
    wrong_path: str
    series: list = field(default_factory=list)  # Those that no object shows.

    def at(self, minute):
        return f"{self.now + timedelta(minutes=minute):%Y-%m-%dT%H:%M:%SZ}"

    def path(self, kind, name=""):
        groups = {"jobs": "batch/v1", "cronjobs": "batch/v1", "horizontalpodautoscalers": "autoscaling/v2"}
        groups |= dict.fromkeys(("deployments", "statefulsets", "daemonsets", "replicasets"), "apps/v1")
        groups["certificates"] = "cert-manager.io/v1"
        root = f"/apis/{groups[kind]}" if kind in groups else "/api/v1"
        return f"{root}/namespaces/{self.namespace}/{kind}/{name}".rstrip("/")

    def create(self, kind, name, metadata=None, /, **body):
        return self.kubernetes.create(self.path(kind), {"metadata": {"name": name, **(metadata or {})}, **body})

    def set_status(self, kind, name, **status):
        self.kubernetes.merge(f"{self.path(kind, name)}/status", {"status": status})

    def export(self, metric, values, **labels):
        self.series.append(Series(metric, {"namespace": self.namespace, **labels}, values))

    def template(self, name, image="registry.example/app:1.0", container=None, **spec):
        limits = {"resources": {"limits": {"memory": "512Mi", "cpu": "500m"}, "requests": {"cpu": "100m"}}}
        app = {"name": "app", "image": image, **limits, **(container or {})}
        proxy = {"name": "proxy", "image": "registry.example/proxy:7"}
        placed = {} if "schedulerName" in spec else {"nodeName": NODE}
        metadata = {"labels": {"app": name}, "annotations": {"kubectl.kubernetes.io/default-container": "app"}}
        return {"metadata": metadata, "spec": {"containers": [proxy, app], **placed, **spec}}

    def workload(self, name, replicas=1, kind="deployments", spec=None, wait=True, **template):
        """Returns the names of its pods."""
        body = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, **(spec or {})}
        self.create(kind, name, spec=body | {"template": self.template(name, **template)})
        return self.pods(name, replicas) if wait else []

    def healthy(self, name, replicas=1, **options):
        pods = self.workload(name, replicas, **options)
        for pod in pods:
            self.run(pod)
        return pods

    def roll_out(self, name, image, old):
        self.kubernetes.merge(self.path("deployments", name), {"spec": {"template": self.template(name, image)}})
        return next(pod for pod in self.pods(name, len(old) + 1) if pod not in old)

    def job(self, name, owner=None, **spec):
        owners = [{"apiVersion": "batch/v1", "kind": "CronJob", "controller": True, **owner}] if owner else []
        template = self.template(name, restartPolicy="Never")
        self.create("jobs", name, {"ownerReferences": owners}, spec={"template": template, **spec})

    def service(self, name, app=None):
        self.create("services", name, spec={"selector": {"app": app or name}, "ports": [{"port": 80}]})

    def claim(self, name):
        """Returns the volumes of a pod that mounts it."""
        size = {"requests": {"storage": "10Gi"}}
        spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": "fast", "resources": size}
        self.create("persistentvolumeclaims", name, spec=spec)
        return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]

    def pods(self, name, count):
        def names():
            return [
                pod["metadata"]["name"]
                for pod in self.kubernetes.items(f"{self.path('pods')}?labelSelector=app={name}")
            ]

        self.kubernetes.wait(lambda: len(names()) >= count, f"the pods of {name}")
        return names()

    def until(self, kind, name, is_so):
        self.kubernetes.wait(
            lambda: is_so(self.kubernetes.api.get(self.path(kind, name)).json()["status"]), f"{kind} {name}"
        )

    def until_condition(self, kind, name, type):
        self.until(
            kind, name, lambda status: any(condition["type"] == type for condition in status.get("conditions", ()))
        )

    def run(self, pod, ready=True, phase="Running", since=ONSET, **app):
        """`app` is the status of the application's container."""
        running = {"state": {"running": {"startedAt": self.at(-600)}}, "restartCount": 0, "image": "", "imageID": ""}
        statuses = [running | {"name": "proxy", "ready": True}, running | {"name": "app", "ready": ready} | app]
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": self.at(-600 if ready else since)}
        address = f"10.1.{sum(self.namespace.encode()) % 250}.{sum(pod.encode()) % 250 + 1}"
        addresses = {"podIP": address, "podIPs": [{"ip": address}]}
        self.set_status("pods", pod, phase=phase, conditions=[condition], containerStatuses=statuses, **addresses)

    def wait_in(self, pod, reason, message=""):
        self.run(pod, False, "Pending", state={"waiting": {"reason": reason, "message": message}})

    def ended(self, code=1, reason="Error", minutes=0.1):
        times = {"startedAt": self.at(-2 - minutes), "finishedAt": self.at(-2)}
        return {"terminated": {"exitCode": code, "reason": reason, **times}}

    def crash(self, pod, log="", restarts=8, **ended):
        waiting = {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 5m0s restarting failed container"}}
        self.run(pod, False, state=waiting, lastState=self.ended(**ended), restartCount=restarts)
        self.logs[self.namespace, pod, "app", True] = log
        self.warn("Pod", pod, "BackOff", "Back-off restarting failed container app", 60)

    def warn(self, kind, name, reason, message, count=1):
        about = {"kind": kind, "name": name, "namespace": self.namespace}
        about |= {"fieldPath": "spec.containers{app}"} if kind == "Pod" else {}
        times = {"firstTimestamp": self.at(ONSET), "lastTimestamp": self.at(-1), "count": count}
        event = {"involvedObject": about, "type": "Warning", "reason": reason, "message": message, **times}
        self.kubernetes.create(self.path("events"), {"metadata": {"generateName": "event-"}, **event})

    def use(self, pod, metric, values, **labels):
        self.export(metric, values, **KUBELET, pod=pod, container="app", node=NODE, **labels)
