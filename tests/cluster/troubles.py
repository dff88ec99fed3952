"""Each function sets up one trouble, and says which alert it raises and what its report has to hold."""

from dataclasses import dataclass, field

import numpy as np

from tests.cluster.exporters import EXPORTER
from tests.cluster.stage import KUBELET, MIB, MINUTES, NODE, ONSET, SCHEDULER, counter, during, flat

LOOPING = "KubePodCrashLooping"
TROUBLES = {}


@dataclass(frozen=True)
class Told:
    kind: str
    says: tuple  # In the first line.
    command: str  # `$namespace` stands for the trouble's own.
    service: str = ""  # Where it is not the usual one.


@dataclass(frozen=True)
class Expected:
    alert: str
    service: str
    told: Told  # With both sources.
    api: Told | bool = True  # With the API alone: the same, something else, or nothing to test.
    prometheus: Told | bool = True
    labels: dict = field(default_factory=dict)  # Where the namespace does not pick the alert.


def trouble(stage_it):
    TROUBLES[stage_it.__name__] = stage_it
    return stage_it


def _unexplained_crash(code):
    return Told("crash", (f"exits with code {code}",), "--container=app --previous")


@trouble
def memory_leak(stage):
    for pod in stage.workload("cart", 2):
        stage.crash(pod, "INFO loaded 91000 baskets", restarts=3, code=137, reason="OOMKilled", minutes=6)
        # Each run is a series, which lingers at its last value beside the next one.
        for run, start in enumerate((-26, -19, -12, -3)):
            age = MINUTES - start
            used = np.where((age >= 0) & (age <= 6), 140 * MIB + age * 60 * MIB, np.nan)
            stage.use(pod, "container_memory_working_set_bytes", used, id=f"/kubepods/{pod}/{run}")
    raised = "kubectl set resources deployment/cart --namespace=$namespace --containers=app --limits=memory=1024Mi"
    killed = "OOMKilled at its limit of 512 MiB"
    leak = Told("memory", (killed, "grew steadily from 140 MiB to 500 MiB"), raised)
    return Expected(LOOPING, "cart", leak, api=Told("memory", (killed,), raised))


@trouble
def failing_probe(stage):
    (pod,) = stage.workload("search")
    stage.crash(pod, "INFO warming the index", code=137, minutes=1)
    said = (
        'Liveness probe failed: Get "http://10.1.0.4:8080/healthz": dial tcp 10.1.0.4:8080: connect: connection refused'
    )
    stage.warn("Pod", pod, "Unhealthy", said, 24)
    stage.use(pod, "prober_probe_total", counter(during(0.02, 0)), probe_type="Liveness", result="failed")
    told = Told("crash", ("fails its liveness probe", said), "kubectl edit deployment/search --namespace=$namespace")
    return Expected(LOOPING, "search", told, prometheus=Told("crash", ("fails its liveness probe",), "--previous"))


@trouble
def probe_of_a_wrong_path(stage):
    (pod,) = stage.workload("search")
    stage.crash(pod, "INFO shutting down", code=0, reason="Completed", minutes=1)
    stage.warn("Pod", pod, "Unhealthy", "Liveness probe failed: HTTP probe failed with statuscode: 404", 24)
    return Expected(LOOPING, "search", Told("config", ("statuscode: 404",), "kubectl edit"), prometheus=False)


@trouble
def bad_setting(stage):
    log = [
        "2026-03-01 12:00:00 WARN metrics: connect to statsd:8125: connection refused, carrying on",
        "Traceback (most recent call last):",
        '  File "/app/settings.py", line 12, in <module>',
        '    url = os.environ["PAYMENT_URL"]',
        "KeyError: 'PAYMENT_URL'",
    ]
    stage.crash(stage.workload("checkout")[0], "\n".join(log))
    told = Told("config", ("setting PAYMENT_URL", "KeyError: 'PAYMENT_URL'"), "kubectl edit deployment/checkout")
    return Expected(LOOPING, "checkout", told, prometheus=_unexplained_crash(1))


@trouble
def missing_key(stage):
    (pod,) = stage.workload("checkout")
    stage.wait_in(
        pod, "CreateContainerConfigError", f"couldn't find key db-url in ConfigMap {stage.namespace}/settings"
    )
    told = Told("config", ("settings has no key db-url",), "kubectl describe ConfigMap/settings --namespace=$namespace")
    vague = Told("config", ("CreateContainerConfigError",), "kubectl describe pod/checkout-")
    return Expected("KubeContainerWaiting", "checkout", told, prometheus=vague)


@trouble
def missing_dependency(stage):
    said = "dial tcp: lookup orders-db on 10.96.0.10:53: no such host"
    stage.service("orders")
    stage.crash(stage.workload("orders")[0], f'{{"level":"fatal","msg":"cannot start","error":"{said}"}}')
    says = ("cannot reach orders-db", said, "There is no Service orders-db")
    return Expected(
        LOOPING, "orders", Told("dependency", says, "kubectl get services"), prometheus=_unexplained_crash(1)
    )


@trouble
def dependency_that_is_down(stage):
    stage.service("orders-db")
    (store,) = stage.workload("orders-db", kind="statefulsets")
    stage.crash(store, 'FATAL:  could not write to file "pg_wal/xlogtemp.31": No space left on device', restarts=200)
    (pod,) = stage.workload("orders")
    stage.crash(pod, "Error: connect ECONNREFUSED orders-db:5432\nnpm ERR! code ELIFECYCLE")
    told = Told("disk", ("No space left on device",), "kubectl get persistentvolumeclaims", service="orders-db")
    return Expected(LOOPING, "orders", told, prometheus=False, labels={"pod": pod})


@trouble
def dependency_scaled_to_zero(stage):
    stage.service("cache")
    stage.workload("cache", 0)
    stage.crash(stage.workload("orders")[0], "ERROR could not connect to cache:6379: connection refused")
    told = Told("config", ("scaled to zero",), "kubectl scale deployment/cache", service="cache")
    return Expected(LOOPING, "orders", told, prometheus=False)


@trouble
def fault_in_the_code(stage):
    said = "panic: runtime error: invalid memory address or nil pointer dereference"
    log = f"{said}\n\ngoroutine 1 [running]:\nmain.load()\n\t/src/main.go:41 +0x1d\nexit status 2"
    stage.crash(stage.workload("a-name-that-is-so-long-that-kubernetes-cuts-the-pods-name-short")[0], log, code=2)
    name = "a-name-that-is-so-long-that-kubernetes-cuts-the-pods-name-short"
    return Expected(LOOPING, name, Told("code", ("nil pointer",), "--previous"), prometheus=_unexplained_crash(2))


def _cannot_pull(stage, pod, image, said, since=ONSET):
    stage.wait_in(pod, "ImagePullBackOff", f'Back-off pulling image "{image}"', since)
    wrapped = f'rpc error: code = NotFound desc = failed to pull and unpack image "{image}"'
    wrapped += f': failed to resolve reference "{image}"'
    stage.warn("Pod", pod, "Failed", f'Failed to pull image "{image}": {wrapped}: {said}', 4)
    stage.warn("Pod", pod, "Failed", "Error: ImagePullBackOff", 60)


@trouble
def missing_tag(stage):
    image = "registry.example/web:1.O"
    _cannot_pull(stage, stage.workload("web", image=image)[0], image, f"{image}: not found")
    told = Told("config", ("no such image or tag", f'"{image}: not found"'), "kubectl edit deployment/web")
    return Expected(
        "KubePodNotReady", "web", told, prometheus=Told("config", (f"cannot pull {image}",), "kubectl events")
    )


@trouble
def refused_pull(stage):
    image, said = "registry.example/web:2", "failed to authorize: failed to fetch anonymous token, 401 Unauthorized"
    _cannot_pull(stage, stage.workload("web", image=image)[0], image, said)
    told = Told("config", ("refuses its credentials", "401 Unauthorized"), "imagePullSecrets")
    return Expected("KubeContainerWaiting", "web", told, prometheus=False)


def _pending(stage, name, **template):
    (pod,) = stage.workload(name, schedulerName=SCHEDULER, **template)
    stage.until_condition("pods", pod, "PodScheduled")


@trouble
def too_large_to_place(stage):
    _pending(stage, "render", container={"resources": {"requests": {"cpu": "300"}}})
    told = Told("cpu", ("no node has 300 CPU free", "Insufficient cpu"), "kubectl get nodes")
    by_sums = Told("cpu", ("asks for 300 CPU, and the most that any node has left is",), "kubectl get nodes")
    return Expected("KubePodNotReady", "render", told, prometheus=by_sums)


@trouble
def selector_that_no_node_has(stage):
    _pending(stage, "render", nodeSelector={"disk": "ssd"})
    told = Told("config", ("didn't match Pod's node affinity/selector",), "kubectl get nodes --show-labels")
    return Expected("KubePodNotReady", "render", told, prometheus=Told("unknown", ("is pending",), "kubectl events"))


def _claim(stage, name):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "fast",
        "resources": {"requests": {"storage": "10Gi"}},
    }
    stage.create("persistentvolumeclaims", name, spec=spec)
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


@trouble
def unbound_volume(stage):
    _pending(stage, "ledger", kind="statefulsets", volumes=_claim(stage, "books"))
    told = Told("disk", ("its volume books is not bound",), "kubectl describe persistentvolumeclaims")
    return Expected("KubeStatefulSetReplicasMismatch", "ledger", told)


@trouble
def stuck_rollout(stage):
    old = stage.healthy("web", 2, spec={"progressDeadlineSeconds": 1})
    stage.until("deployments", "web", lambda status: status.get("availableReplicas") == 2)
    pod = stage.roll_out("web", "registry.example/app:2.0", old)
    _cannot_pull(stage, pod, "registry.example/app:2.0", "not found", since=0)
    stage.until("deployments", "web", lambda status: any(each["status"] == "False" for each in status["conditions"]))
    says = ("cannot pull registry.example/app:2.0", "holds up its rollout, with 1 of 2 pods updated")
    told = Told("config", says, "kubectl edit deployment/web")
    return Expected("KubeDeploymentRolloutStuck", "web", told, prometheus=Told("config", says, "kubectl events"))


@trouble
def quota_used_up(stage):
    stage.create("resourcequotas", "team", spec={"hard": {"pods": "0"}})
    stage.until("resourcequotas", "team", bool)
    stage.workload("web", wait=False)
    stage.until_condition("deployments", "web", "ReplicaFailure")
    told = Told("config", ("exceeded quota: team",), "kubectl describe resourcequota/team --namespace=$namespace")
    vague = Told("config", ("refuses to create the pods",), "reason=FailedCreate")
    return Expected("KubeDeploymentReplicasMismatch", "web", told, prometheus=vague)


@trouble
def failed_job(stage):
    spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": stage.template("x", restartPolicy="Never")}}}
    uid = stage.create("cronjobs", "invoices", spec=spec)["metadata"]["uid"]
    stage.job("catch-up", {"name": "invoices", "uid": uid}, backoffLimit=0)
    (pod,) = stage.pods("catch-up", 1)
    stage.run(pod, False, "Failed", state=stage.ended())
    said = 'FATAL: password authentication failed for user "billing"'
    stage.logs[stage.namespace, pod, "app", False] = f"INFO starting\npsql: error: {said}"
    stage.until_condition("jobs", "catch-up", "Failed")
    told = Told("config", ("credentials are refused", said), "kubectl describe pod/catch-up-")
    return Expected("KubeJobFailed", "invoices", told, prometheus=Told("crash", ("catch-up-",), "kubectl logs"))


@trouble
def job_past_its_deadline(stage):
    stage.job("import", activeDeadlineSeconds=1)
    stage.until_condition("jobs", "import", "FailureTarget")
    return Expected("KubeJobFailed", "import", Told("config", ("DeadlineExceeded",), "kubectl describe job/import"))


def _volume(stage, used, inodes):
    stage.healthy("metrics-db", kind="statefulsets", volumes=_claim(stage, "data"))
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
    command = """horizontalpodautoscaler/keda-hpa-front --namespace=$namespace --patch='{"spec":{"maxReplicas":5}}'"""
    says = ("at its maximum of 2 replicas, with cpu at 175% against a target of 70%",)
    return Expected("KubeHpaMaxedOut", "api", Told("cpu", says, command))


def _node_exporter(stage, address, up, memory):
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


@trouble
def node_gone(stage):
    stage.healthy("tenant", nodeName="stage-gone")
    _node_exporter(stage, "10.2.0.2", during(0, 1), flat(0.5))
    said = "Kubelet stopped posting node status."
    told = Told("node", ("machine is off", said, "node-exporter is silent too"), "kubectl taint node/stage-gone")
    api = Told("node", (said,), "kubectl describe node/stage-gone")
    alone = Told("node", ("has stopped reporting", "machine is off"), told.command)
    return Expected("KubeNodeNotReady", "stage-gone", told, api, alone, labels={"node": "stage-gone"})


@trouble
def node_out_of_memory(stage):
    _node_exporter(stage, "10.2.0.3", flat(1), during(0.99, 0.6, ONSET - 2))
    told = Told("node", ("ran out of memory", "MemoryPressure"), "kubectl describe node/stage-full")
    return Expected("KubeNodeNotReady", "stage-full", told, labels={"node": "stage-full"})


@trouble
def pods_on_a_node_that_is_gone(stage):
    (pod,) = stage.workload("wallet", nodeName="stage-gone")
    stage.run(pod, ready=False, since=ONSET)
    told = Told("node", ("stage-gone has stopped reporting",), "node/stage-gone", service="stage-gone")
    return Expected("KubeDeploymentReplicasMismatch", "wallet", told)


def _target(stage, address, pod=""):
    labels = {"job": stage.namespace, "service": "stock-metrics", "instance": address, "pod": pod}
    stage.export("up", during(0, 1), **labels)
    return labels


@trouble
def target_on_a_closed_port(stage):
    _target(stage, stage.closed_port, stage.healthy("stock")[0])
    told = Told("config", ("does not listen on the port", "connection refused"), "kubectl describe pod/stock-")
    return Expected("TargetDown", "stock", told, api=False, labels={"job": stage.namespace})


@trouble
def target_with_a_wrong_path(stage):
    _target(stage, stage.wrong_path, stage.healthy("stock")[0])
    told = Told("config", ("set up wrongly", "server returned HTTP status 404 Not Found"), "curl")
    return Expected("TargetDown", "stock", told, api=False, labels={"job": stage.namespace})


@trouble
def target_that_crashes(stage):
    (pod,) = stage.workload("stock")
    stage.crash(pod, code=137, reason="OOMKilled")
    _target(stage, stage.closed_port, pod)
    told = Told("memory", ("OOMKilled",), "kubectl set resources deployment/stock")
    return Expected("TargetDown", "stock", told, api=False, labels={"job": stage.namespace})


@trouble
def hidden_scheduler(stage):
    told = Told("config", ("never been scraped",), "kubectl get servicemonitors")
    return Expected("KubeSchedulerDown", "kube-scheduler", told, api=False, labels={"alertname": "KubeSchedulerDown"})


@trouble
def certificate_that_is_not_renewed(stage):
    said = "The certificate request has failed to complete: order is in invalid state: 403 urn:ietf:params:acme:error"
    failed = {"type": "Issuing", "status": "False", "reason": "Failed", "message": said}
    status = {"notAfter": stage.at(5 * 24 * 60), "conditions": [failed]}
    stage.create("certificates", "shop-tls", apiVersion="cert-manager.io/v1", kind="Certificate", status=status)
    labels = {
        "namespace": "cert-manager",
        "exported_namespace": stage.namespace,
        "job": "cert-manager",
        "name": "shop-tls",
    }
    stage.export(
        "certmanager_certificate_expiration_timestamp_seconds", flat(stage.now.timestamp() + 5 * 86400), **labels
    )
    told = Told("config", ("expires in 5 days", "order is in invalid state"), "--namespace=$namespace")
    alone = Told("config", ("expires in 5 days",), told.command)
    return Expected("CertManagerCertExpirySoon", "shop-tls", told, prometheus=alone, labels={"name": "shop-tls"})


def _probe(stage, address, **metrics):
    for name, values in metrics.items():
        stage.export(f"probe_{name}", values, job="blackbox", instance=address, service="blackbox-exporter")
    return {"instance": address}


@trouble
def served_certificate(stage):
    labels = _probe(
        stage,
        "https://pay.example:8443/health",
        success=flat(1),
        ssl_earliest_cert_expiry=flat(stage.now.timestamp() + 3 * 86400),
    )
    told = Told("config", ("expires in 3 days",), "openssl s_client -connect pay.example:8443")
    return Expected("BlackboxSslCertificateWillExpireSoon", "pay.example", told, api=False, labels=labels)


@trouble
def probe_that_meets_an_expired_certificate(stage):
    expiry = flat(stage.now.timestamp() + ONSET * 60)
    labels = _probe(stage, "https://old.example", success=during(0, 1), ssl_earliest_cert_expiry=expiry)
    told = Told("config", ("expired 20 min before the alert",), "openssl s_client -connect old.example:443")
    return Expected("BlackboxProbeFailed", "old.example", told, api=False, labels=labels)


@trouble
def probe_of_a_service_that_crashes(stage):
    stage.crash(stage.workload("blog")[0], code=137, reason="OOMKilled")
    address = f"http://blog.{stage.namespace}.svc.cluster.local/health"
    labels = _probe(stage, address, success=during(0, 1), http_status_code=during(0, 200), duration_seconds=flat(0.01))
    return Expected(
        "BlackboxProbeFailed", "blog", Told("memory", ("OOMKilled",), "deployment/blog"), api=False, labels=labels
    )


@trouble
def kubelet_certificate(stage):
    stage.export("kubelet_certificate_manager_client_ttl_seconds", 4 * 86400 - MINUTES * 60.0, **KUBELET, node=NODE)
    told = Told("config", ("has not rotated", "expires in 4 days"), "kubectl get certificatesigningrequests")
    return Expected("KubeletClientCertificateExpiration", NODE, told, api=False)


# These have no cause to find.


def healthy(stage):
    stage.healthy("web", 2)
    (pod,) = stage.healthy("veteran")
    long_ago = {"exitCode": 137, "reason": "OOMKilled", "startedAt": stage.at(-9000), "finishedAt": stage.at(-8000)}
    stage.run(pod, lastState={"terminated": long_ago})


def routine_rollout(stage):
    old = stage.healthy("web", 2)
    stage.until("deployments", "web", lambda status: status.get("availableReplicas") == 2)
    new = stage.roll_out("web", "registry.example/app:1.1", old)
    stage.warn("Pod", new, "FailedMount", "MountVolume.SetUp failed: failed to sync configmap cache: timed out")
    stage.warn("Pod", new, "Unhealthy", "Readiness probe failed: connect: connection refused", 2)
    stage.run(new)

    def ending():
        return [each for each in stage.kubernetes.items(stage.path("pods")) if "deletionTimestamp" in each["metadata"]]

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
    exporter = _node_exporter(stage, "10.2.0.1", flat(1), flat(0.4))
    stage.export("node_timex_offset_seconds", during(0.4, 0.001), **exporter)
    stage.export("node_uname_info", flat(1), **exporter, nodename=NODE)
