"""What any cluster holds, on a real control plane."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from connectors.core.queries import Window
from connectors.kubernetes.rollouts import Rollouts
from connectors.kubernetes.settings import KubernetesSettings
from investigator.api import investigate_alerts
from investigator.domain.alert import Delivery
from investigator.settings import Settings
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
        reply = kubernetes.api.request(request.method, request.path, params=request.query)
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
    first, second = Rollouts(settings).changes(ALWAYS)
    assert [(each.service, each.previous_version, each.version, each.migration) for each in (first, second)] == [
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

    report = investigate_alerts("well", alerts, Settings(kubernetes=settings), lambda *_: None, healthy)

    assert (report.verdict, report.gaps) == ("no_anomaly", [])
    assert all("nothing that we measured points at it" in each.reason for each in report.changes)
    assert images[-1] in [each.version for each in report.changes]
    assert "rollback" not in [action.type for action in report.actions]


def test_bytes_that_are_not_utf8_are_replaced(kubernetes, namespace, settings):
    kubernetes.deploy(namespace, "payment", "pay:1", annotations={"kubernetes.io/change-cause": "LATIN-1"})
    (change,) = Rollouts(settings).changes(ALWAYS)
    assert change.description.endswith("change-cause: caf\ufffd \ufffd")


def test_secrets_are_never_read_even_where_they_may_be(kubernetes, namespace, settings, proxy):
    secret = {"metadata": {"name": "db"}, "stringData": {"password": "hunter2"}}
    kubernetes.api.post(f"/api/v1/namespaces/{namespace}/secrets", json=secret).raise_for_status()
    from_secret = {"name": "OTEL_SERVICE_NAME", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}
    uses = {"env": [from_secret, {"name": "KEY", "value": "hunter2"}], "envFrom": [{"secretRef": {"name": "db"}}]}
    for container in ({}, uses, {}):  # Going back makes it read events too.
        kubernetes.deploy(namespace, "payment", "pay:1", container=container)

    changes = Rollouts(settings).changes(ALWAYS)

    asked = {(request.method, request.path.rpartition("/")[2]) for request in proxy.requests}
    assert asked == {("GET", "deployments"), ("GET", "replicasets"), ("GET", "events")}
    assert [each.service for each in changes] == ["payment"] * 3
    assert not any("hunter2" in each.model_dump_json() for each in changes)
