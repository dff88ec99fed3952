"""Containers that do not stay up."""

import numpy as np

from tests.cluster.stage import MIB, MINUTES, counter, during
from tests.cluster.troubles.expected import LOOPING, Expected, Told, trouble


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
