"""What any cluster holds, on a real control plane."""

import json
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from connectors.core.telemetry.queries import Window
from connectors.kubernetes.api import KubernetesApi, KubernetesApiError
from connectors.kubernetes.changes import ClusterChanges
from connectors.kubernetes.settings import KubernetesSettings
from investigator.analysis.gather.changes import read_changes
from investigator.domain.alert import Delivery
from investigator.domain.settings import Settings
from investigator.engine.api import investigate_alerts
from tests.support import shop
from tests.support.stand_in import Reply, StandIn

ALWAYS = Window(start=datetime(2000, 1, 1, tzinfo=UTC), end=datetime(2200, 1, 1, tzinfo=UTC))


@pytest.fixture
def namespace(kubernetes):
    return kubernetes.new_namespace()


@pytest.fixture
def proxy(kubernetes):
    """Allows everything, keeps the requests, and turns a marker into bytes that the real server would not store."""

    def forward(request):
        query = request.query
        if request.path.endswith("/nodes"):  # Those of other tests are in no namespace.
            query = query | {"fieldSelector": "metadata.name=none"}
        accept = {"Accept": request.headers["accept"]}
        reply = kubernetes.api.request(request.method, request.path, params=query, headers=accept)
        return Reply(reply.status_code, reply.content.replace(b"LATIN-1", b"caf\xe9 \xff"))

    with StandIn(forward) as proxy:
        yield proxy


@pytest.fixture
def settings(kubernetes, namespace, proxy, tmp_path):
    config = json.loads(kubernetes.kubeconfig.read_text())
    config["clusters"][0]["cluster"] = {"server": proxy.url}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    return KubernetesSettings(kubeconfig=tmp_path / "kubeconfig", namespaces=[namespace])


def test_sidecars_and_init_containers_give_neither_the_service_nor_its_version(kubernetes, namespace, settings):
    def deploy(app, others):
        def named(name, **more):
            env = [{"name": "OTEL_SERVICE_NAME", "value": name}]
            return {"name": name, "image": f"{name}:{others}", "env": env, **more}

        # A mesh puts its proxy first, so that it starts first.
        containers = [named("proxy"), {"name": "payment", "image": f"pay:{app}"}]
        first = [named("wait-for-db"), named("log-shipper", restartPolicy="Always")]
        kubernetes.deploy(namespace, "payment", "", pod={"containers": containers, "initContainers": first})

    deploy("1.0", "7")
    deploy("1.1", "8")
    first, second = ClusterChanges(settings).changes(ALWAYS)
    assert [
        (change.service, change.previous_version, change.version, change.migration) for change in (first, second)
    ] == [
        ("payment", None, "1.0", False),
        ("payment", "1.0", "1.1", False),
    ]
    assert "log-shipper: image log-shipper:7 → log-shipper:8" in second.description


@pytest.mark.parametrize("images", [["1.0"], ["1.0", "1.1"]], ids=["healthy cluster", "routine rollout"])
def test_a_cluster_that_is_well_gives_no_finding(kubernetes, namespace, settings, tmp_path, monkeypatch, images):
    for image in images:
        kubernetes.deploy(namespace, "billing", f"billing:{image}")
    if len(images) > 1:  # A pod that outlasts its grace period ends with the same code as one that ran out of memory.
        pods = f"/api/v1/namespaces/{namespace}/pods"
        kubernetes.wait(lambda: kubernetes.api.get(pods).json()["items"], "a pod")
        name = kubernetes.api.get(pods).json()["items"][0]["metadata"]["name"]
        ended = {"name": "app", "state": {"terminated": {"exitCode": 137, "reason": "Error"}}}
        patch, merge = {"status": {"containerStatuses": [ended]}}, {"Content-Type": "application/merge-patch+json"}
        kubernetes.api.patch(f"{pods}/{name}/status", json=patch, headers=merge).raise_for_status()
    monkeypatch.setattr(shop, "START", datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=shop.ONSET))
    alerts = Delivery.model_validate(shop.alert_body()).alerts
    healthy = shop.Shop().write(tmp_path / "shop")

    report = investigate_alerts("well", alerts, Settings(kubernetes=settings), stand_in=healthy).report

    assert (report.verdict, report.gaps) == ("no_anomaly", [])
    assert all("nothing that we measured points at it" in change.reason for change in report.changes)
    assert images[-1] in [change.version for change in report.changes]
    assert "rollback" not in [action.type for action in report.actions]


def test_bytes_that_are_not_utf8_are_replaced(kubernetes, namespace, settings):
    kubernetes.deploy(namespace, "payment", "pay:1", annotations={"kubernetes.io/change-cause": "LATIN-1"})
    (change,) = ClusterChanges(settings).changes(ALWAYS)
    assert change.description.endswith("change-cause: caf\ufffd \ufffd")


def test_secrets_are_never_read_even_where_they_may_be(kubernetes, namespace, settings, proxy):
    secret = {"metadata": {"name": "db"}, "stringData": {"password": "hunter2"}}
    kubernetes.api.post(f"/api/v1/namespaces/{namespace}/secrets", json=secret).raise_for_status()
    from_secret = {"name": "OTEL_SERVICE_NAME", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}
    uses = {"env": [from_secret, {"name": "KEY", "value": "hunter2"}], "envFrom": [{"secretRef": {"name": "db"}}]}
    for container in ({}, uses, {}):  # Going back makes it read events too.
        kubernetes.deploy(namespace, "payment", "pay:1", container=container)

    changes = ClusterChanges(settings).changes(ALWAYS)

    asked = {(request.method, request.path.rpartition("/")[2]) for request in proxy.requests}
    workloads = ("deployments", "replicasets", "statefulsets", "daemonsets", "controllerrevisions")
    assert asked == {("GET", kind) for kind in (*workloads, "events", "configmaps", "nodes", "applications")}
    assert [change.service for change in changes] == ["payment"] * 3
    assert not any("hunter2" in change.model_dump_json() for change in changes)


def test_no_value_of_a_config_map_is_shown(kubernetes, namespace, settings, proxy, tmp_path):
    def apply(name, **data):
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
        (tmp_path / "map.json").write_text(json.dumps(manifest))
        kubernetes.kubectl("-n", namespace, "apply", "--validate=false", "-f", str(tmp_path / "map.json"))

    kubernetes.create(f"/api/v1/namespaces/{namespace}/secrets", {"metadata": {"name": "db"}})
    apply("plain", url="hunter2-a")
    for name, data in (("env-7bk2m9f4hc", {"old": "hunter2-b"}), ("env-g5t8d6c2km", {"new": "hunter2-c"})):
        apply(name, same="hunter2", url=f"hunter2-{name}", **data)
        sources = [{"configMapRef": {"name": name}}, {"configMapRef": {"name": "plain"}}, {"secretRef": {"name": "db"}}]
        kubernetes.deploy(namespace, "payment", "pay:1", container={"envFrom": sources})
    time.sleep(1.02 - time.time() % 1)
    apply("plain", url="hunter2-d")

    changes = _, switch, edit = ClusterChanges(settings).changes(ALWAYS)

    assert switch.description.startswith(
        "ConfigMap env-7bk2m9f4hc → env-g5t8d6c2km (key url changed; key new added; key old removed); "
    )
    assert edit.description.startswith("ConfigMap plain was edited: key url changed, or a key was removed")
    assert not any("hunter2" in change.model_dump_json() for change in changes)
    paths = [request.path for request in proxy.requests]
    assert len(paths) == len(set(paths))
    assert not any("secrets" in path for path in paths)
    of_maps = {request.path.rpartition("/")[2]: request for request in proxy.requests if "/configmaps" in request.path}
    assert set(of_maps) == {"configmaps", "env-7bk2m9f4hc", "env-g5t8d6c2km"}
    assert "PartialObjectMetadataList" in of_maps["configmaps"].headers["accept"]


def test_an_edit_just_before_a_fault_is_blamed(kubernetes, namespace, settings, tmp_path, monkeypatch):
    maps = f"/api/v1/namespaces/{namespace}/configmaps"
    kubernetes.create(maps, {"metadata": {"name": "taxes"}, "data": {"rate": "19", "url": "http://tax"}})
    kubernetes.deploy(
        namespace, "billing", "billing:1", pod={"volumes": [{"name": "t", "configMap": {"name": "taxes"}}]}
    )
    time.sleep(1.02 - time.time() % 1)
    kubernetes.kubectl("-n", namespace, "patch", "configmap", "taxes", "-p", '{"data": {"url": "http://typo"}}')
    monkeypatch.setattr(shop, "START", datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=shop.ONSET))
    alerts = Delivery.model_validate(shop.alert_body()).alerts
    broken = shop.Shop([shop.during("billing", 0.6, error="KeyError")], signals=("traces",)).write(tmp_path / "shop")

    report = investigate_alerts("edit", alerts, Settings(kubernetes=settings), stand_in=broken).report

    blamed, (rollback,) = report.changes[0], [action for action in report.actions if action.type == "rollback"]
    assert (blamed.service, blamed.type, blamed.role) == ("billing", "config", "began")
    assert blamed.description == "ConfigMap taxes was edited: key url changed"
    assert (rollback.command, rollback.target) == (f"kubectl edit configmap/taxes --namespace={namespace}", None)
    assert rollback.description.startswith("Put back the key url in ConfigMap taxes")
    assert "typo" not in report.model_dump_json()


@pytest.mark.parametrize("status", [500, None], ids=["fails", "hangs"])
def test_a_kind_that_cannot_be_read_costs_only_itself(kubernetes, namespace, settings, monkeypatch, status):
    list_all, over = KubernetesApi.list_all, threading.Event()

    def unless_nodes(api, model, path, **query):
        if not path.endswith("/nodes"):
            return list_all(api, model, path, **query)
        if status is None:
            over.wait(30)
        raise KubernetesApiError(500, "etcd is away")

    kubernetes.deploy(namespace, "payment", "pay:1")
    monkeypatch.setattr(KubernetesApi, "list_all", unless_nodes)
    monkeypatch.setattr("connectors.kubernetes.changes._LIST_SECONDS", 1)
    changes, missing = read_changes(ClusterChanges(settings), ALWAYS)
    over.set()

    reason = "answered (HTTP 500): etcd is away" if status else "timed out after 1 s"
    assert ([change.version for change in changes], missing) == (["1"], f"some changes may be missing: nodes: {reason}")
