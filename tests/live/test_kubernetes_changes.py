"""Changes other than a Deployment's rollouts, on a real control plane."""

import secrets
import time
from datetime import UTC, datetime, timedelta

import pytest

from connectors.core.telemetry.queries import Window
from connectors.kubernetes.changes import ClusterChanges
from connectors.kubernetes.settings import KubernetesSettings
from investigator.analysis.doctor.examine import examine
from investigator.analysis.gather.changes import read_changes
from investigator.analysis.gather.conventions import shipped_conventions
from investigator.domain.settings import Settings

ALWAYS = Window(start=datetime(2000, 1, 1, tzinfo=UTC), end=datetime(2200, 1, 1, tzinfo=UTC))
ROLLOUTS = {"apiGroups": ["apps"], "resources": ["deployments", "replicasets"], "verbs": ["list"]}
OLD, NEW, NEWER = "a" * 40, "b" * 40, "c" * 40


class Place:
    """One namespace."""

    def __init__(self, kubernetes):
        self.kubernetes, self.name = kubernetes, kubernetes.new_namespace()
        self.maps = f"/api/v1/namespaces/{self.name}/configmaps"
        self.apps = f"/apis/apps/v1/namespaces/{self.name}"

    def settings(self, **more):
        return KubernetesSettings(**{"kubeconfig": self.kubernetes.kubeconfig, "namespaces": [self.name]} | more)

    def changes(self, **settings):
        """Without nodes, which other tests have too."""
        return [change for change in ClusterChanges(self.settings(**settings)).changes(ALWAYS) if change.type != "node"]

    def apply(self, path, body, manager="tests"):
        self.kubernetes.api.patch(
            f"{path}/{body['metadata']['name']}",
            params={"fieldManager": manager, "force": "true"},
            json=body,
            headers={"Content-Type": "application/apply-patch+yaml"},
        ).raise_for_status()

    def apply_map(self, name, labels=None, **data):
        metadata = {"name": name, "labels": labels or {}}
        self.apply(self.maps, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})

    def patch_map(self, name, manager="kubectl-edit", **patch):
        self.kubernetes.merge(f"{self.maps}/{name}?fieldManager={manager}", patch)

    def roll_out(self, kind, name, image, pod=None, **metadata):
        spec = {"containers": [{"name": "app", "image": image}]} | (pod or {})
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        body = {"metadata": {"name": name, **metadata}, "spec": {"selector": {"matchLabels": {"app": name}}}}
        body["spec"]["template"] = template
        self.apply(f"{self.apps}/{kind.lower()}s", body | {"apiVersion": "apps/v1", "kind": kind})
        self.settle(kind, name)

    def settle(self, kind, name):
        def is_observed():
            found = self.kubernetes.api.get(f"{self.apps}/{kind.lower()}s/{name}").json()
            return found["status"].get("observedGeneration") == found["metadata"]["generation"]

        self.kubernetes.wait(is_observed, f"the rollout of {name}")

    def deploy(self, name, image="app:1", **more):
        self.kubernetes.deploy(self.name, name, image, **more)


@pytest.fixture
def place(kubernetes):
    return Place(kubernetes)


def next_second():
    """Kubernetes keeps whole seconds, so steps that must be told apart need one each."""
    time.sleep(1.02 - time.time() % 1)
    return datetime.now(UTC).replace(microsecond=0)


def mounting(name, **more):
    return {"volumes": [{"name": "settings", "configMap": {"name": name, **more}}]}


def stamp(moment):
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def test_stateful_sets_and_daemon_sets_keep_their_history_through_rollbacks(place):
    kinds = {"StatefulSet": "db", "DaemonSet": "agent"}
    flux = {"kustomize.toolkit.fluxcd.io/name": "shop"}

    def roll_out(version):
        for kind, name in kinds.items():
            place.roll_out(kind, name, f"app:{version}", labels=flux, annotations={"commit": f"c{version}"})

    for version in (1, 2, 3):
        roll_out(version)
    undone = next_second()
    for kind, name in kinds.items():
        place.kubernetes.kubectl("-n", place.name, "rollout", "undo", f"{kind.lower()}/{name}", "--to-revision=2")
        place.settle(kind, name)
    after_one = place.changes()
    next_second()
    roll_out(4)
    roll_out(2)

    for kind, name in kinds.items():
        changes = [change for change in after_one if change.service == name]
        assert [(change.previous_version, change.version, change.commit) for change in changes] == [
            (None, "1", "c1"),
            ("1", "2", "c2"),
            ("2", "3", "c3"),
            ("3", "2", None),
        ]
        # What was revision 2 is now known to kubectl as 4.
        assert [(change.rollout.previous_revision, change.rollout.restores) for change in changes] == [
            (None, None),
            (1, None),
            (4, None),
            (3, 2),
        ]
        assert changes[2].time < undone <= changes[3].time
        assert changes[3].description == "back to revision 2; image app:3 → app:2"
        assert {(change.rollout.kind, change.rollout.managed_by) for change in changes} == {(kind, "Flux")}
        again = {change.rollout.revision: change for change in place.changes() if change.service == name}
        assert [again[number].version for number in sorted(again)] == ["1", "2", "3", "2", "4", "2"]
        assert "may have been rolled out later" in again[4].description
        assert [number for number, change in again.items() if change.rollout.is_current] == [6]


def test_a_stateful_set_that_is_made_again_over_its_orphans_is_no_rollback(kubernetes, place):
    revisions = f"{place.apps}/controllerrevisions"
    for version in (1, 2):
        place.roll_out("StatefulSet", "db", f"app:{version}")
    first = min(kubernetes.items(revisions), key=lambda item: item["revision"])
    kubernetes.kubectl("-n", place.name, "delete", "statefulset/db", "--cascade=orphan")
    kubernetes.api.delete(f"{revisions}/{first['metadata']['name']}").raise_for_status()
    again = next_second()
    place.roll_out("StatefulSet", "db", "app:2")

    (change,) = place.changes()
    assert change.time < again
    assert change.description == "the previous revision is no longer kept; image app:2"


def test_an_edit_is_a_change_of_each_workload_that_uses_those_keys(place):
    def variable(key):
        return {"env": [{"name": "X", "valueFrom": {"configMapKeyRef": {"name": "shared", "key": key}}}]}

    for name in ("shared", "leader"):
        place.apply_map(name, a="1", b="1")
    place.apply_map("coredns", Corefile=".:53 {}")
    place.deploy("coredns", pod=mounting("coredns", items=[{"key": "Corefile", "path": "Corefile"}]))
    place.deploy("env-from", container={"envFrom": [{"configMapRef": {"name": "shared"}}]})
    place.deploy("key-a", container=variable("a"))
    place.deploy("key-b", container=variable("b"))
    place.deploy("later")
    projected = {"volumes": [{"name": "all", "projected": {"sources": [{"configMap": {"name": "shared"}}]}}]}
    place.roll_out("StatefulSet", "db", "db:1", projected)
    place.roll_out("DaemonSet", "agent", "agent:1", mounting("shared"))
    assert all(change.rollout for change in place.changes())
    edited = next_second()
    for name, key in (("shared", "a"), ("leader", "a"), ("coredns", "Corefile")):
        place.patch_map(name, data={key: "2"})
    place.deploy("later", pod=mounting("shared"))

    edits = [change for change in place.changes() if change.edit]

    shared = "ConfigMap shared was edited: key a changed"
    assert {edit.service: edit.description for edit in edits} == {
        "coredns": "ConfigMap coredns was edited: key Corefile changed",
        "db": shared,
        "agent": shared,
        "env-from": f"{shared}; pods read it only when they start",
        "key-a": f"{shared}; pods read it only when they start",
    }
    assert all(edit.type == "config" and edit.time >= edited for edit in edits)


def test_an_edit_says_only_what_its_record_can_tell(place):
    names = ("twice", "applied", "relabelled", "labelled", "removed")
    for name in names:
        place.apply_map(name, a="1", b="1", c="1")
        place.deploy(name, pod=mounting(name))
    next_second()
    place.patch_map("twice", data={"a": "2"})
    place.patch_map("twice", data={"b": "2"})
    place.apply_map("applied", a="1", b="1")
    place.apply_map("relabelled", {"chart": "2"}, a="1", b="1", c="1")
    place.patch_map("labelled", "kubectl-label", metadata={"labels": {"team": "pay"}})
    place.patch_map("removed", data={"c": None})

    told = {change.service: change.description.partition(": ")[2] for change in place.changes() if change.edit}

    assert told == {
        "twice": "one or more of a, b changed",
        "applied": "one or more of a, b changed, or a key was removed",
        "relabelled": "one or more of a, b, c changed, or only a label or annotation did, or a key was removed",
    }


def test_a_release_that_writes_both_a_map_and_its_workload(place, monkeypatch):
    def release(number):
        for name in ("image", "checksum"):
            place.apply_map(name, {"helm.sh/chart": f"shop-{number}"}, a=str(number) if name == "checksum" else "1")
        place.deploy("image", f"app:{number}", pod=mounting("image"))
        place.deploy("checksum", pod=mounting("checksum"), pod_annotations={"checksum/config": str(number)})

    release(1)
    place.deploy("waiting", pod=mounting("late"))
    began = next_second()
    release(2)
    place.apply_map("late", a="1")
    assert not any(change.edit for change in place.changes() if change.service == "waiting")
    monkeypatch.setattr("connectors.kubernetes.map_edits._MADE_TOGETHER", timedelta())

    changes = [change for change in place.changes() if change.time >= began]

    assert sorted(
        (change.service, change.type, bool(change.rollout), bool(change.config_map)) for change in changes
    ) == [
        ("checksum", "config", False, True),
        ("checksum", "restart", True, False),
        ("image", "deploy", True, True),
        ("waiting", "config", False, True),
    ]


def test_a_generated_map_that_cannot_be_compared(place):
    for name, data in (("env-7bk2m9f4hc", {"a": "1"}), ("env-g5t8d6c2km", {"a": "2", "b": "1"})):
        place.apply_map(name, **data)
        place.deploy("payment", pod=mounting(name))
    maps = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}
    settings = place.settings(kubeconfig=place.kubernetes.kubeconfig_for([ROLLOUTS, maps], place.name))

    (_, switch), missing = read_changes(ClusterChanges(settings), ALWAYS)
    assert "(key b added; values were not compared)" in switch.description
    assert missing.endswith("; may not get configmaps")

    place.kubernetes.api.delete(f"{place.maps}/env-7bk2m9f4hc").raise_for_status()
    assert "(the old one no longer exists)" in place.changes()[1].description


def test_nodes_that_were_added_or_replaced(kubernetes, place):
    run = secrets.token_hex(3)
    pools = {f"gke-{run}-web-1a2b-new": "web", f"gke-{run}-db-3c4d-new": "db", f"ip-{run}-1": "a", f"{run}same": ""}
    try:
        for name, pool in pools.items():
            labels = {"cloud.google.com/gke-nodepool": pool, "topology.kubernetes.io/zone": "eu-b"}
            status = {"nodeInfo": {"kubeletVersion": "v1.34.3"}}
            kubernetes.create("/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "status": status})
        for name in (f"gke-{run}-web-9z8y-old", f"ip-{run}-2", f"{run}same"):
            event = {"metadata": {"name": name}, "involvedObject": {"kind": "Node", "name": name}}
            when = {"reason": "RemovingNode", "lastTimestamp": stamp(datetime.now(UTC) - timedelta(minutes=3))}
            kubernetes.create("/api/v1/namespaces/default/events", event | when)
        changes = [
            change for change in ClusterChanges(place.settings(cluster="eu")).changes(ALWAYS) if run in change.service
        ]
    finally:
        for name in pools:
            kubernetes.api.delete(f"/api/v1/nodes/{name}")

    rest = "zone eu-b; kubelet v1.34.3"
    assert {change.service: change.description for change in changes} == {
        f"gke-{run}-web-1a2b-new": f"node replaced gke-{run}-web-9z8y-old; pool web; {rest}",
        f"gke-{run}-db-3c4d-new": f"node added; pool db; {rest}",
        f"ip-{run}-1": f"node added; pool a; {rest}",
        f"{run}same": f"node replaced; {rest}",
    }
    assert {(change.type, change.namespace, change.cluster) for change in changes} == {("node", "", "eu")}


def test_the_rights_for_rollouts_alone_keep_them_and_give_one_gap(kubernetes, place):
    place.deploy("payment")
    settings = place.settings(kubeconfig=kubernetes.kubeconfig_for([ROLLOUTS], place.name))

    changes, missing = read_changes(ClusterChanges(settings), ALWAYS)
    checkup = examine(Settings(kubernetes=settings), shipped_conventions(), ALWAYS)

    assert [change.service for change in changes] == ["payment"]
    kinds = "statefulsets, daemonsets, controllerrevisions, configmaps, nodes"  # Argo CD is not installed.
    assert missing == f"some changes may be missing: may not list {kinds}"
    assert [(source.ok, source.detail) for source in checkup.sources] == [(True, "1 change")]
    assert checkup.holes[0].problem == f"In Kubernetes, {missing}"

    elsewhere = settings.model_copy(update={"namespaces": ("default", place.name)})
    assert read_changes(ClusterChanges(elsewhere), ALWAYS) == (
        changes,
        f"some changes may be missing: may not list deployments in default, replicasets in default, {kinds}",
    )


@pytest.fixture
def argo_cd(kubernetes):
    """The namespace of its Applications."""
    with kubernetes.custom_kind("argoproj.io", "v1alpha1", "Application"):
        yield kubernetes.new_namespace()


def test_a_sync_gives_its_commit_to_what_it_brought_or_is_a_change_itself(kubernetes, place, argo_cd):
    def application(name, resources, history, server="https://kubernetes.default.svc", **status):
        listed = [{"kind": kind, "namespace": place.name, "name": plural} for kind, plural in resources]
        entries = [
            {"id": number, "revision": commit, "deployStartedAt": stamp(start), "deployedAt": stamp(end)}
            for number, (commit, start, end) in enumerate(history)
        ]
        body = {
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": name},
            "spec": {"destination": {"server": server, "namespace": place.name}},
            "status": {"resources": listed, "history": entries, **status},
        }
        kubernetes.create(f"/apis/argoproj.io/v1alpha1/namespaces/{argo_cd}/applications", body)

    start = datetime.now(UTC).replace(microsecond=0)
    for name in ("taxes", "by-hand"):
        place.apply_map(name, a="1")
        place.deploy(name, pod=mounting(name), annotations={"commit": "of-the-code"})
    next_second()
    place.apply_map("taxes", a="2")
    place.patch_map("by-hand", data={"a": "2"})
    now, earlier = datetime.now(UTC), start - timedelta(hours=1)
    own = [("Deployment", "taxes"), ("ConfigMap", "taxes"), ("ConfigMap", "by-hand")]
    again = earlier + timedelta(minutes=5)
    application("shop", own, [(OLD, earlier, earlier), (OLD, again, again), (NEW, start, now)])
    application("remote", [("Deployment", "by-hand")], [(NEWER, start, now)], server="https://other.invalid")
    results = [
        {"kind": "Service", "name": "edge", "status": "Synced", "message": "service/edge configured"},
        {"kind": "Service", "name": "well", "status": "Synced", "message": "service/well unchanged"},
        {"kind": "Ingress", "name": "edge", "status": "SyncFailed", "message": "invalid value hunter2"},
    ]
    failed = {"phase": "Failed", "startedAt": stamp(start), "finishedAt": stamp(now)}
    failed["syncResult"] = {"revisions": ["1.2.3", NEWER], "resources": results}
    application("network", [("Service", "edge")], [], operationState=failed)

    changes = place.changes(argocd_namespace=argo_cd)

    def what(change):
        return "rollout" if change.rollout else "edit" if change.edit else change.description

    assert len(changes) == 7
    assert {(change.service, what(change), change.commit, change.came_through) for change in changes} == {
        ("taxes", "Argo CD sync of shop", OLD, "Argo CD"),
        ("taxes", "Argo CD sync of shop (to a revision that it had before)", None, "Argo CD"),
        ("taxes", "rollout", NEW, "Argo CD"),
        ("taxes", "edit", NEW, "Argo CD"),
        ("by-hand", "rollout", "of-the-code", None),
        ("by-hand", "edit", None, None),
        ("network", "Argo CD sync of network (it failed); changed Service edge", NEWER, "Argo CD"),
    }
    confined = place.settings(kubeconfig=kubernetes.kubeconfig_for([ROLLOUTS], place.name))
    assert read_changes(ClusterChanges(confined), ALWAYS)[1].endswith("nodes, applications")
