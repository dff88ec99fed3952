"""Made-up Deployments with their Services, and a caller that logs warnings."""

import polars as pl

from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import (
    Condition,
    Container,
    Endpoints,
    ObjectRef,
    Pod,
    ServicePort,
    WarningEvent,
    Workload,
)
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import LOGS, Severity, Telemetry, calls_table, to_nanoseconds
from tests.analysis.detect.clusters import ORIGIN, ago, report_on

WEB = {"alertname": "ShopIsUnhealthy", "service": "web", "namespace": "shop"}
ADDRESS = "10.96.0.7"
REFUSED = f"dial tcp {ADDRESS}:80: connect: connection refused"
NO_ROOM = Condition(reason="Unschedulable", message="0/3 nodes are available: 3 Insufficient cpu.", since=ago(30))
STARTING = {"created": ago(30), "unready": Condition(reason="ContainersNotReady", since=ago(30))}
PENDING = STARTING | {"unready": Condition(reason="Pending", since=ago(30)), "unscheduled": NO_ROOM}


def ref(kind, name):
    return ObjectRef(kind, name, "shop")


def app(name, *pods, image="app:1", listens=8080, **service):
    """A Deployment with its Service. Each of `pods` is how one differs from an old and ready pod."""
    container = Container(name="app", image=image, ports={"http": listens})
    usual = {"origin": ORIGIN, "created": ago(90_000), "labels": {"app": name}, "containers": (container,)}
    made = [Pod(ref=ref("pod", f"{name}-{number}"), **usual | pod) for number, pod in enumerate(pods)]
    ready = sum(not pod.unready for pod in made)
    endpoints = {"selector": {"app": name}, "ready": ready, "ports": (ServicePort(port=80, target=8080),)}
    endpoints["address"] = ADDRESS if name == "cart" else "10.96.0.99"
    owner = ref("deployment", name)
    return Cluster(
        pods=made,
        workloads=[Workload(ref=owner, origin=ORIGIN, wanted=len(made), ready=ready, updated=len(made))],
        owners=[(pod.ref, owner) for pod in made],
        endpoints=[Endpoints(ref=ref("service", name), origin=ORIGIN, **endpoints | service)],
    )


def warning(pod, message, count):
    times = {"first": ago(25), "last": ago(1)}
    event = WarningEvent(ref=ref("pod", pod), origin=ORIGIN, reason="Unhealthy", message=message, count=count, **times)
    return Cluster(events=[event])


def report(*parts, said=None, during=range(25, 0, -1), calls=(("web", "cart"),), labels=WEB, calm=3000, more=()):
    """`said` is a warning of web's, at each of the seconds before the alert in `during`.

    The logs begin `calm` seconds before it. `more` has further lines, each with its service and its seconds.
    """
    lines = [(seconds, "served", Severity.INFO) for seconds in range(calm, 0, -100)]
    lines += [(seconds, said, Severity.WARN) for seconds in during if said]
    blank = {name: "" if kind == pl.Categorical else None for name, kind in LOGS.items()}
    own = blank | {"service": "web", "namespace": "shop"}
    rows = [own | {"time": to_nanoseconds(ago(at)), "body": body, "severity": int(level)} for at, body, level in lines]
    for service, at, body in more:
        rows.append(
            own | {"service": service, "time": to_nanoseconds(ago(at)), "body": body, "severity": int(Severity.INFO)}
        )
    edges = calls_table(tuple(Identity(name, "shop") for name in call) for call in calls)
    telemetry = Telemetry(logs=pl.DataFrame(rows, schema=LOGS), calls=edges)
    return report_on(Cluster.joined([app("web", {}), *parts]), labels, telemetry)


def suspects(found):
    return [cause.service for cause in found.causes if cause.service != "web"]
