"""Reading rollouts from a real control plane."""

import json
import socket
import time
from datetime import UTC, datetime, timedelta

import pytest

from connectors.core.errors import SourceError
from connectors.core.telemetry.queries import Window
from connectors.kubernetes import api
from connectors.kubernetes.changes import ClusterChanges
from connectors.kubernetes.settings import KubernetesSettings
from investigator.analysis.gather.changes import read_changes
from tests.servers.network import HOST, free_address

WORKLOADS = {"apiGroups": ["apps"], "resources": ["deployments", "replicasets"], "verbs": ["list"]}
EVENTS = {"apiGroups": [""], "resources": ["events"], "verbs": ["list"]}
ALWAYS = Window(start=datetime(2000, 1, 1, tzinfo=UTC), end=datetime(2200, 1, 1, tzinfo=UTC))
VERSION = "app.kubernetes.io/version"
CAUSE = "kubernetes.io/change-cause"


@pytest.fixture
def namespace(kubernetes):
    return kubernetes.new_namespace()


@pytest.fixture
def deploy(kubernetes, namespace):
    return lambda image, **more: kubernetes.deploy(namespace, "payment", image, **more)


@pytest.fixture
def read(kubernetes, namespace):
    def read(window=ALWAYS, rules=(WORKLOADS, EVENTS)):
        kubeconfig = kubernetes.kubeconfig_for(rules, namespace)
        settings = KubernetesSettings(kubeconfig=kubeconfig, namespaces=[namespace], cluster="eu")
        return read_changes(ClusterChanges(settings), window)[0]

    return read


def next_second():
    """Kubernetes keeps whole seconds, so steps that must be told apart need one each."""
    time.sleep(1.02 - time.time() % 1)
    return datetime.now(UTC).replace(microsecond=0)


def test_each_revision_says_what_it_changed(kubernetes, namespace, deploy, read):
    deploy("registry:5000/pay:1.9", env={"POOL": "value-a", "OLD": "value-b"})
    deploy("registry:5000/pay:1.10", env={"POOL": "value-a", "OLD": "value-b"}, annotations={CAUSE: "release 7"})
    limited = {"args": ["--key=value-c"], "resources": {"limits": {"memory": "64Mi"}}}
    recorded = {CAUSE: "kubectl set env deployment/payment POOL=value-d --record"}
    deploy("registry:5000/pay:1.10", env={"POOL": "value-d", "NEW": "value-e"}, container=limited, annotations=recorded)
    kubernetes.kubectl("-n", namespace, "rollout", "restart", "deployment/payment")
    kubernetes.revision(namespace, "payment")

    changes = first, release, setting, _ = read()

    assert [(item.type, item.previous_version, item.version) for item in changes] == [
        ("deploy", None, "1.9"),
        ("deploy", "1.9", "1.10"),
        ("config", "1.10", "1.10"),
        ("restart", "1.10", "1.10"),
    ]
    assert [(item.rollout.previous_revision, item.rollout.revision, item.rollout.is_current) for item in changes] == [
        (None, 1, False),
        (1, 2, False),
        (2, 3, False),
        (3, 4, True),
    ]
    assert str(first.subject) == f"eu/{namespace}/payment"
    assert first.rollout.uid == kubernetes.deployment(namespace, "payment")["metadata"]["uid"]
    assert release.description == "image registry:5000/pay:1.9 → registry:5000/pay:1.10; change-cause: release 7"
    assert setting.description == (
        "env POOL changed; env NEW added; env OLD removed; memory limit none → 64Mi; args changed; "
        "change-cause: kubectl set env …"
    )
    assert not any("value-" in item.model_dump_json() or item.migration for item in changes)
    assert read(Window(start=ALWAYS.start, end=first.time - timedelta(seconds=1))) == []


def test_versions_come_from_the_label_or_the_image_that_changed(deploy, read):
    def containers(app, proxy):
        return {"containers": [{"name": "app", "image": app}, {"name": "proxy", "image": proxy}]}

    deploy("", pod=containers("pay:a", "envoy:1"), pod_labels={VERSION: "1.0"})
    deploy("", pod=containers("pay:b", "envoy:1"), pod_labels={VERSION: "1.1"})
    deploy("", pod=containers("pay:b", "envoy:2"), pod_labels={VERSION: "1.1"})
    deploy("", pod=containers(f"pay:b@sha256:{'c' * 64}", "envoy:2"))

    assert [(item.previous_version, item.version) for item in read()] == [
        (None, "1.0"),
        ("1.0", "1.1"),
        ("1", "2"),
        ("b", "sha256:cccccccccccc"),
    ]


def test_a_commit_or_cause_that_was_only_carried_on_is_ignored(kubernetes, namespace, deploy, read):
    told = {CAUSE: "Migrate orders", "git-commit": "abc1"}
    deploy("pay:1", annotations=told)
    deploy("pay:1", annotations=told, env={"POOL": "2"})
    deploy("pay:2", annotations=told, env={"POOL": "2"})
    deploy("pay:2", annotations=told, env={"POOL": "3"})
    deploy("pay:3", annotations=told, pod_annotations={"commit": "def2"})
    deploy("pay:4", annotations=told | {"git-commit": "0a3f"}, pod_annotations={"commit": "def2"})

    assert [(item.commit, "change-cause" in item.description, item.migration) for item in read()] == [
        ("abc1", True, True),
        ("abc1", False, False),
        (None, False, False),
        (None, False, False),
        ("def2", False, False),
        ("0a3f", False, False),
    ]
    kubernetes.kubectl("-n", namespace, "rollout", "undo", "deployment/payment", "--to-revision=2")
    kubernetes.revision(namespace, "payment")
    assert [item.commit for item in read() if item.rollout.revision == 3] == [None]


def test_the_service_commit_and_migration_are_found(deploy, read):
    migrating = {"initContainers": [{"name": "db", "image": "tools:1", "command": ["alembic", "upgrade", "head"]}]}
    from_label = {"name": "OTEL_SERVICE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['part']"}}}
    deploy("pay:1", env={"OTEL_SERVICE_NAME": "pay-a"}, pod_annotations={"org.opencontainers.image.revision": "abc1"})
    deploy("pay:2", pod=migrating, pod_annotations={"resource.opentelemetry.io/service.name": "pay-b"})
    deploy("pay:2", pod=migrating, pod_labels={"part": "pay-c"}, container={"env": [from_label]})
    deploy("pay:3", env={"OTEL_SERVICE_NAME": "$(APP)"}, annotations={CAUSE: "Migrate orders", "git-commit": "def2"})

    assert [(item.service, item.commit, item.migration) for item in read()] == [
        ("pay-a", "abc1", False),
        ("pay-b", None, True),
        ("pay-c", None, False),
        ("payment", "def2", True),
    ]


@pytest.mark.parametrize(
    ("metadata", "tool"),
    [
        ({"labels": {"app.kubernetes.io/instance": "shop"}}, None),
        ({"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/payment"}}, "Argo CD"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}}, "Flux"),
    ],
)
def test_gitops_is_recognised(deploy, read, metadata, tool):
    deploy("pay:1", **metadata)
    assert [item.rollout.managed_by for item in read()] == [tool]


def test_a_reused_replica_set_has_the_time_of_its_rollout(kubernetes, namespace, deploy, read):
    def kubectl(*args):
        kubernetes.kubectl("-n", namespace, *args, "deployment/payment")
        kubernetes.revision(namespace, "payment")

    deploy("pay:1")
    deploy("pay:2")
    began = next_second()
    kubectl("rollout", "undo")
    scaled = next_second()
    before = read()
    for replicas in (3, 0, 2):
        kubectl("scale", f"--replicas={replicas}")

    first, second, undo = before
    assert first.time <= second.time < began <= undo.time < scaled
    assert (undo.rollout.revision, undo.previous_version, undo.version) == (3, "2", "1")
    assert undo.description.startswith("back to revision 1; ")
    assert read() == read(rules=[WORKLOADS]) == before


@pytest.mark.parametrize("rules", [(WORKLOADS, EVENTS), (WORKLOADS,)], ids=["events", "no events"])
def test_a_reuse_keeps_its_time_when_its_author_scales_or_deploys_again(kubernetes, namespace, deploy, read, rules):
    deploy("pay:1")
    # With no kubelet, only then does a rollout get as far as emptying the old ReplicaSet.
    kubernetes.patch(namespace, "payment", {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": "100%"}}}})
    deploy("pay:2")
    began = next_second()
    deploy("pay:1")
    replica_sets = f"/apis/apps/v1/namespaces/{namespace}/replicasets"

    def replicas():
        items = kubernetes.api.get(replica_sets).json()["items"]
        return {item["spec"]["template"]["spec"]["containers"][0]["image"]: item["spec"]["replicas"] for item in items}

    kubernetes.wait(lambda: replicas() == {"pay:1": 1, "pay:2": 0}, "the end of the rollout")
    later = next_second()
    deploy("pay:1", labels={"touched": "yes"})
    kubernetes.patch(namespace, "payment", {"spec": {"replicas": 2}})
    kubernetes.revision(namespace, "payment")
    assert began <= read(rules=rules)[2].time < later

    next_second()
    deploy("pay:3")
    assert began <= read(rules=rules)[2].time < later


def test_pages_are_followed_up_to_a_cap(kubernetes, namespace, deploy, read, monkeypatch):
    for number in range(1, 12):
        deploy(f"pay:{number}")
    monkeypatch.setattr(api, "PAGE_SIZE", 4)
    assert [(item.rollout.revision, item.rollout.is_current) for item in read()] == [(n, n == 11) for n in range(1, 12)]

    monkeypatch.setattr(api, "MAX_PAGES", 2)
    settings = KubernetesSettings(kubeconfig=kubernetes.kubeconfig, namespaces=[namespace])
    changes, missing = read_changes(ClusterChanges(settings), ALWAYS)
    assert "more than 8 replicasets" in missing
    assert not any(change.rollout for change in changes)


def test_a_revision_whose_predecessor_is_gone_offers_no_way_back(kubernetes, namespace, deploy, read):
    deploy("pay:1", pod_labels={"old": "yes"})
    deploy("pay:2")
    kubernetes.kubectl("-n", namespace, "delete", "replicaset", "--selector=old")

    (change,) = read()
    assert (change.rollout.revision, change.rollout.previous_revision, change.previous_version) == (2, None, None)


def test_all_namespaces_need_a_cluster_role(kubernetes, namespace, deploy):
    deploy("pay:1")
    everywhere = ClusterChanges(KubernetesSettings(kubeconfig=kubernetes.kubeconfig_for([WORKLOADS])))
    assert namespace in {change.namespace for change in read_changes(everywhere, ALWAYS)[0]}

    confined = ClusterChanges(KubernetesSettings(kubeconfig=kubernetes.kubeconfig_for([WORKLOADS], namespace)))
    with pytest.raises(SourceError, match=r"HTTP 403.*cannot list resource"):
        confined.changes(ALWAYS)


def test_trouble_is_told_in_plain_words(kubernetes, tmp_path):
    def failure(cluster=None, token="hunter2", text=None, **settings):
        config = json.loads(kubernetes.kubeconfig.read_text())
        config["users"][0]["user"]["token"] = token
        if cluster is not None:
            config["clusters"][0]["cluster"] = cluster
        (tmp_path / "config").write_text(text or json.dumps(config))
        with pytest.raises(SourceError) as raised:
            ClusterChanges(KubernetesSettings(**{"kubeconfig": tmp_path / "config"} | settings)).changes(ALWAYS)
        assert "hunter2" not in str(raised.value)
        return str(raised.value)

    assert "refused our credentials (HTTP 401)" in failure()
    assert "line break" in failure(token="hunter2\nx")
    assert "certificate verify failed" in failure({"server": str(kubernetes.api.base_url)})
    assert failure({"server": f"https://{free_address()}"}) == "could not be reached: Connection refused"
    with socket.create_server((HOST, 0)) as silent:
        server = {"server": f"https://{HOST}:{silent.getsockname()[1]}"}
        assert failure(server, timeout_seconds=0.2) == "timed out after 0.2 s"
    assert "has no server" in failure({"insecure-skip-tls-verify": False})
    assert "No such file" in failure(kubeconfig=tmp_path / "missing")
    assert "not valid" in failure(text="token: [hunter2")
    assert "context staging" in failure(context="staging")


def test_the_users_own_kubeconfig_is_never_picked_up(kubernetes, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr("kubernetes.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", str(kubernetes.kubeconfig))
    monkeypatch.setenv("KUBECONFIG", str(kubernetes.kubeconfig))

    with pytest.raises(SourceError, match="no kubeconfig is set"):
        ClusterChanges(KubernetesSettings()).changes(ALWAYS)
