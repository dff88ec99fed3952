"""Pods that never start, rollouts and Jobs."""

from tests.cluster.stage import SCHEDULER
from tests.cluster.troubles.expected import Expected, Told, trouble


def _cannot_pull(stage, pod, image, said):
    stage.wait_in(pod, "ImagePullBackOff", f'Back-off pulling image "{image}"')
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


@trouble
def unbound_volume(stage):
    _pending(stage, "ledger", kind="statefulsets", volumes=stage.claim("books"))
    told = Told("disk", ("its volume books is not bound",), "kubectl describe persistentvolumeclaims")
    return Expected("KubeStatefulSetReplicasMismatch", "ledger", told)


@trouble
def stuck_rollout(stage):
    old = stage.healthy("web", 2, spec={"progressDeadlineSeconds": 1})
    stage.until("deployments", "web", lambda status: status.get("availableReplicas") == 2)
    pod = stage.roll_out("web", "registry.example/app:2.0", old)
    _cannot_pull(stage, pod, "registry.example/app:2.0", "not found")  # Staged as older than the rollout itself.
    stage.until(
        "deployments", "web", lambda status: any(condition["status"] == "False" for condition in status["conditions"])
    )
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
