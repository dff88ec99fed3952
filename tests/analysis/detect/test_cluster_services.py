"""Services that lead nowhere, young pods, scalings to zero and stores, with what their callers log."""

import polars as pl
import pytest

from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import (
    Condition,
    Container,
    Endpoints,
    Exit,
    Node,
    ObjectRef,
    Pod,
    ScaleToZero,
    ServicePort,
    TerminationMessage,
    WarningEvent,
    Workload,
)
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import LOGS, Severity, Telemetry, calls_table, to_nanoseconds
from tests.analysis.detect.clusters import ORIGIN, ago, crashing, report_on
from tests.support.shop import top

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


def report(*parts, said=None, during=range(25, 0, -1), calls=(("web", "cart"),), labels=WEB):
    """`said` is a warning of web's, at each of the seconds before the alert in `during`."""
    lines = [(seconds, "served", Severity.INFO) for seconds in range(3000, 0, -100)]
    lines += [(seconds, said, Severity.WARN) for seconds in during if said]
    blank = {name: "" if kind == pl.Categorical else None for name, kind in LOGS.items()}
    own = blank | {"service": "web", "namespace": "shop"}
    rows = [own | {"time": to_nanoseconds(ago(at)), "body": body, "severity": int(level)} for at, body, level in lines]
    edges = calls_table(tuple(Identity(name, "shop") for name in call) for call in calls)
    telemetry = Telemetry(logs=pl.DataFrame(rows, schema=LOGS), calls=edges)
    return report_on(Cluster.joined([app("web", {}), *parts]), labels, telemetry)


def suspects(found):
    return [cause.service for cause in found.causes if cause.service != "web"]


@pytest.mark.parametrize(
    "said",
    [
        "RoundRobinLoadBalancer : No servers available for service: cart",
        "Load balancer does not contain an instance for the service CART",
        "Load balancer does not have available server for client: cart",
        'Service "shop/cart" does not have any active Endpoint.',
        "503 from the mesh: no healthy upstream",
        "getaddrinfo ENOTFOUND cart.shop.svc.cluster.local",
        "dial tcp: lookup cart on 10.96.0.10:53: no such host",
        "HTTPConnectionPool(host='cart.shop', port=80): Failed to establish a new connection: Connection refused",
        f"Connection refused: cart/{ADDRESS}:80",
        REFUSED,
    ],
)
def test_what_a_caller_logs_leads_to_the_workload_that_has_no_pods(said):
    found = report(app("cart"), app("idle"), said=said)
    assert (top(found), suspects(found)) == (("root_cause", "cart", "config"), ["cart"])
    assert "scaled to zero" in found.summary.what
    assert any("web cannot reach cart" in evidence.summary for evidence in found.evidence)


def test_the_line_itself_shows_who_calls_whom():
    assert top(report(app("cart"), said=REFUSED, calls=())) == ("root_cause", "cart", "config")


@pytest.mark.parametrize(
    ("said", "during"),
    [
        (None, ()),
        (REFUSED, (20, 10)),
        (REFUSED, range(3000, 0, -30)),
        (REFUSED, range(900, 800, -5)),
        ("the cart of user 7 timed out", range(25)),
        ("otlp export to cart:4317 failed: connection refused", range(25)),
    ],
    ids=["nobody calls", "two calls", "always so", "over", "only a word", "telemetry"],
)
def test_a_workload_that_has_long_been_at_zero_is_no_suspect(said, during):
    assert suspects(report(app("cart"), said=said, during=during)) == []


def scaled(seconds):
    return Cluster(scalings=[ScaleToZero(ref=ref("deployment", "cart"), origin=ORIGIN, time=ago(seconds), replicas=3)])


def test_an_alerting_workload_that_was_scaled_to_zero_gets_its_replicas_back():
    found = report(app("cart"), scaled(200), labels=WEB | {"service": "cart"})
    assert top(found) == ("root_cause", "cart", "config")
    assert found.actions[0].command == "kubectl scale deployment/cart --namespace=shop --replicas=3"


def test_a_scaling_to_zero_that_nobody_misses_is_no_verdict():
    assert report(app("cart"), scaled(200)).verdict != "root_cause"


@pytest.mark.parametrize("more", [[scaled(-600)], [scaled(200), Cluster(endpoints=app("cart", {}).endpoints)]])
def test_neither_a_scaling_after_the_alert_nor_one_that_other_pods_make_up_for_is_a_suspect(more):
    assert suspects(report(app("cart"), *more, labels=WEB | {"service": "cart"})) == []


@pytest.mark.parametrize(
    ("parts", "said", "says"),
    [
        ([app("cart", PENDING)], None, "cannot be scheduled"),
        ([app("cart", {}, PENDING, PENDING)], REFUSED, "cannot be scheduled"),
        ([app("cart", STARTING), warning("cart-0", "Readiness probe failed: statuscode: 404", 4)], None, "404"),
        ([app("cart", STARTING)], REFUSED, "has not been ready"),
    ],
)
def test_a_young_pod_counts_at_once_if_it_leaves_no_endpoint_or_callers_fail(parts, said, says):
    found = report(*parts, said=said)
    assert top(found)[:2] == ("root_cause", "cart")
    assert any(says in evidence.summary for evidence in found.evidence)


@pytest.mark.parametrize(
    "parts",
    [
        [app("cart", {}, PENDING)],
        [app("cart", {}, STARTING), warning("cart-1", "Readiness probe failed: statuscode: 503", 5)],
        [app("cart", STARTING), warning("cart-0", "Readiness probe failed: connect: connection refused", 5)],
    ],
    ids=["a scale-up waits for a node", "a rollout", "a lone pod starts"],
)
def test_an_ordinary_start_stays_quiet(parts):
    assert suspects(report(*parts)) == []


def test_a_pod_that_has_nowhere_to_go_since_a_node_was_lost_is_the_nodes_doing():
    message = "0/2 nodes are available: 1 node(s) had untolerated taint {node.kubernetes.io/unreachable: }."
    pending = PENDING | {"unscheduled": NO_ROOM.model_copy(update={"message": message})}
    lost = {"Ready": Condition(reason="Unreachable", since=ago(60))}
    node = Cluster(nodes=[Node(ref=ObjectRef("node", "n1"), origin=ORIGIN, conditions=lost)])
    assert top(report(app("cart", pending), node)) == ("root_cause", "n1", "node")


def test_a_cordoned_node_does_not_hide_that_the_others_do_not_fit():
    message = "0/4 nodes are available: 1 node(s) were unschedulable, 3 node(s) didn't match Pod's node affinity."
    found = report(app("cart", PENDING | {"unscheduled": NO_ROOM.model_copy(update={"message": message})}))
    assert "its own rules fit none of the nodes that are in service" in found.summary.what


def test_a_pod_that_exited_once_as_it_started_and_has_been_ready_since_is_no_verdict():
    container = Container(name="app", restarts=1, last_exit=Exit(code=1, started=ago(268), finished=ago(266)))
    assert report(app("cart", {"created": ago(270), "containers": (container,)})).verdict != "root_cause"


@pytest.mark.parametrize(
    ("cart", "says"),
    [
        (app("cart", {}, selector={"app": "cart", "env": "prod"}, ready=0), "deployment/cart have no label env"),
        (app("cart", {}, selector={"app": "basket"}, ready=0), "deployment/cart have app=cart"),
        (app("cart", {}, listens=9090), "to the port 8080 of its pods, which are known to listen only on 9090"),
        (app("cart", {}, ports=[ServicePort(port=80, target="grpc")]), "to the port grpc"),
        (app("cart", {}, ports=[ServicePort(port=81, target=8080)]), "has no TCP port 80, only 81"),
        (app("cart", {}, ports=[ServicePort(port=80, target=8080, protocol="UDP")]), "only 80/UDP"),
    ],
)
def test_a_service_that_does_not_fit_its_pods_is_named_with_what_differs(cart, says):
    found = report(cart, said=REFUSED)
    assert top(found) == ("root_cause", "cart", "config")
    assert says in found.summary.what


def test_a_caller_that_has_just_started_and_dials_another_port_is_itself_the_cause():
    found = report(app("cart", {}), app("web", {"created": ago(40)}), said=REFUSED.replace(":80", ":81"))
    assert top(found) == ("root_cause", "web", "config")
    assert "calls cart:81" in found.summary.what


def test_a_workload_whose_service_is_gone_is_the_cause_of_failed_lookups():
    found = report(app("cart", {}).model_copy(update={"endpoints": ()}), said="lookup cart: no such host")
    assert top(found) == ("root_cause", "cart", "config")
    assert "There is no Service cart" in found.summary.what


@pytest.mark.parametrize(
    ("said", "during"),
    [(None, ()), (REFUSED, range(60, 40, -1)), (REFUSED.replace("refused", "reset by peer"), range(25))],
)
def test_a_port_that_is_only_undeclared_is_no_fault(said, during):
    assert suspects(report(app("cart", {}, listens=9090), app("web", {}, listens=9090), said=said, during=during)) == []


def test_ready_pods_that_refuse_calls_are_a_lead():
    found = report(app("cart", {}), said=REFUSED)
    assert (found.verdict, suspects(found)) == ("inconclusive", ["cart"])


def crashes(*logs):
    parts = []
    for name, log in zip(("cart", "orders", "stock"), logs, strict=True):
        pod = crashing(ref("pod", f"{name}-0"), restarts=3)
        parts.append(app(name, {"containers": pod.containers, "unready": pod.unready}))
        parts.append(Cluster(last_words=[TerminationMessage(ref=pod.ref, origin=ORIGIN, container="app", log=log)]))
    return parts


FULL = "psycopg2.OperationalError: FATAL: sorry, too many clients already"
STORES = [app("main-db", {}, image="postgres:16"), app("cache", {}, image="redis:7")]
OTHER = [app("reports-db", {}, image="bitnami/postgresql:16")]


@pytest.mark.parametrize(
    ("log", "more", "store"),
    [
        (FULL, [], "main-db"),
        (FULL, [*OTHER, warning("reports-db-0", "Readiness probe failed: too many clients already", 3)], "reports-db"),
        (FULL, OTHER, "postgres"),
        ("FATAL redis: ERR max number of clients reached", [], "cache"),
        ('FATAL could not connect to server at "db.example.com", port 5432: database is down', [], "db.example.com"),
    ],
)
def test_workloads_that_crash_with_one_error_from_a_store_point_at_it(log, more, store):
    assert top(report(*crashes(log, log, log), *STORES, *more)) == ("root_cause", store, "database")


@pytest.mark.parametrize(
    "logs",
    [
        ["FATAL the environment variable DATABASE_URL is not set"] * 3,
        ["TypeError: x is not a function"] * 3,
        [FULL, "TypeError: x is not a function", "psycopg2.OperationalError: deadlock detected"],
    ],
)
def test_other_crashes_do_not(logs):
    assert not {"main-db", "cache", "postgres"} & set(suspects(report(*crashes(*logs), *STORES)))


def test_a_crash_on_a_refused_connection_that_names_no_host_is_not_blamed_on_the_code():
    logs = ["java.net.ConnectException: Connection refused", "", ""]
    assert top(report(*crashes(*logs)[:2])) == ("root_cause", "cart", "dependency")
