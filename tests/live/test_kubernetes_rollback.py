"""Rolling back on a real control plane."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from connectors.core.errors import SourceError
from connectors.kubernetes.api import KubernetesApi
from connectors.kubernetes.objects import ROLLBACK_STAMP
from connectors.kubernetes.rollback import roll_back
from connectors.kubernetes.settings import KubernetesSettings
from connectors.kubernetes.target import RollbackTarget, StaleTarget
from tests.servers import Kubernetes

READ = [
    {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"], "resourceNames": ["payment"]},
    {"apiGroups": ["apps"], "resources": ["replicasets"], "verbs": ["list"]},
]
WRITE = {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["patch"], "resourceNames": ["payment"]}
CAUSE = "kubernetes.io/change-cause"


@dataclass
class Payment:
    cluster: Kubernetes
    settings: KubernetesSettings
    target: RollbackTarget

    def roll_back(self, request_id="first", **target):
        return roll_back(self.settings, self.target.model_copy(update=target), request_id)

    def deploy(self, image, **more):
        return self.cluster.deploy(self.target.namespace, "payment", image, **more)

    def patch(self, patch):
        self.cluster.patch(self.target.namespace, "payment", patch)

    def delete(self):
        path = f"/apis/apps/v1/namespaces/{self.target.namespace}/deployments/payment"
        self.cluster.api.delete(path).raise_for_status()

    def read(self):
        return self.cluster.deployment(self.target.namespace, "payment")

    def state(self):
        revision = self.cluster.revision(self.target.namespace, "payment")
        return revision, self.read()["spec"]["template"]["spec"]["containers"][0]["image"]


def badly_deployed(kubernetes):
    namespace = kubernetes.new_namespace()
    kubernetes.deploy(namespace, "payment", "pay:1", annotations={CAUSE: "good"})
    kubernetes.deploy(namespace, "payment", "pay:2", env={"NEW": "1"}, annotations={CAUSE: "bad", "extra": "x"})
    uid = kubernetes.deployment(namespace, "payment")["metadata"]["uid"]
    return Payment(
        kubernetes,
        KubernetesSettings(kubeconfig=kubernetes.kubeconfig_for([*READ, WRITE], namespace)),
        RollbackTarget(namespace=namespace, deployment="payment", uid=uid, from_revision=2, to_revision=1),
    )


@pytest.fixture
def payment(kubernetes):
    return badly_deployed(kubernetes)


@pytest.fixture
def before_patch(monkeypatch):
    """Do something once, between the read and the patch."""

    def arrange(action):
        patch, pending = KubernetesApi.patch, [action]

        def late_patch(*args):
            if pending:
                pending.pop()()
            patch(*args)

        monkeypatch.setattr(KubernetesApi, "patch", late_patch)

    return arrange


def test_it_does_what_kubectl_does(kubernetes, payment):
    twin = badly_deployed(kubernetes)
    kubernetes.kubectl("-n", twin.target.namespace, "rollout", "undo", "deployment/payment", "--to-revision=1")

    assert payment.roll_back() is True

    assert payment.state() == twin.state() == (3, "pay:1")
    assert payment.read()["spec"] == twin.read()["spec"]
    assert payment.read()["metadata"]["annotations"] == twin.read()["metadata"]["annotations"] | {
        ROLLBACK_STAMP: "first"
    }


def test_a_request_acts_once_however_it_is_repeated(payment):
    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(payment.roll_back, ["first"] * 6)) == [False] * 5 + [True]
    assert payment.state() == (3, "pay:1")
    assert payment.roll_back() is False

    payment.patch({"metadata": {"annotations": {ROLLBACK_STAMP: None}}})
    payment.deploy("pay:3")
    assert payment.roll_back() is False
    assert payment.state() == (4, "pay:3")


def test_an_old_stamp_does_not_mislead_a_later_rollback(payment):
    payment.roll_back()
    payment.state()
    payment.deploy("pay:3")

    assert payment.roll_back("second", from_revision=4, to_revision=3) is True

    assert payment.read()["metadata"]["annotations"][ROLLBACK_STAMP] == "second"
    assert payment.roll_back("second", from_revision=4, to_revision=3) is False
    assert payment.state() == (5, "pay:1")


def test_a_write_that_is_no_rollout_is_retried(kubernetes, payment, before_patch):
    path = f"/apis/apps/v1/namespaces/{payment.target.namespace}/deployments/payment/status"
    status = {"status": {"conditions": [{"type": "Watched", "status": "True"}]}}
    headers = {"Content-Type": "application/strategic-merge-patch+json"}
    before_patch(lambda: kubernetes.api.patch(path, json=status, headers=headers).raise_for_status())

    assert payment.roll_back() is True
    assert payment.state() == (3, "pay:1")


def test_a_deploy_at_the_last_moment_is_not_overwritten(payment, before_patch):
    before_patch(lambda: payment.deploy("pay:3"))

    with pytest.raises(StaleTarget, match="now at revision 3, not 2"):
        payment.roll_back()
    assert payment.state() == (3, "pay:3")


@pytest.mark.parametrize(
    ("patch", "target", "reason"),
    [
        ({"spec": {"paused": True}}, {}, "is paused"),
        ({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop"}}}, {}, "managed by Argo CD"),
        ({"metadata": {"labels": {"helm.toolkit.fluxcd.io/name": "shop"}}}, {}, "managed by Flux"),
        ({}, {"to_revision": 7}, "no longer has revision 7"),
        ({}, {"to_revision": 2}, "already runs revision 2"),
    ],
)
def test_what_may_not_be_rolled_back_is_left_alone(payment, patch, target, reason):
    payment.patch(patch)

    with pytest.raises(StaleTarget, match=reason):
        payment.roll_back(**target)
    assert payment.state() == (2, "pay:2")


def test_a_deleted_deployment_and_its_successor_are_left_alone(payment):
    payment.delete()
    with pytest.raises(StaleTarget, match="no longer exists"):
        payment.roll_back()

    payment.deploy("pay:5")
    payment.deploy("pay:6")
    with pytest.raises(StaleTarget, match="created again"):
        payment.roll_back()


def test_a_change_that_has_no_revision_yet_is_not_overwritten(kubernetes, payment):
    # The old pods never end, so the controller observes the new template and waits.
    pods = f"/api/v1/namespaces/{payment.target.namespace}/pods"
    kubernetes.wait(lambda: kubernetes.api.get(pods).json()["items"], "a pod")
    found = kubernetes.api.get(pods).json()["items"]
    headers = {"Content-Type": "application/merge-patch+json"}
    pod = f"{pods}/{found[0]['metadata']['name']}"
    kubernetes.api.patch(
        pod, json={"metadata": {"finalizers": ["example.com/held"]}}, headers=headers
    ).raise_for_status()
    template = {"metadata": {"annotations": {"fix": "1"}}}
    payment.patch({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}, "template": template}})
    assert payment.state() == (2, "pay:2")

    with pytest.raises(StaleTarget, match="not yet caught up"):
        payment.roll_back()


def test_with_the_controller_down(kubernetes, payment):
    edited = badly_deployed(kubernetes)
    with kubernetes.controllers_stopped():
        edited.patch({"spec": {"minReadySeconds": 5}})
        with pytest.raises(StaleTarget, match="not yet caught up"):
            edited.roll_back()
        assert [payment.roll_back(), payment.roll_back()] == [True, False]
        with pytest.raises(StaleTarget, match="not yet caught up"):
            payment.roll_back("second")
    assert payment.state() == (3, "pay:1")


def test_a_user_who_may_only_read_is_told_so(kubernetes, payment):
    payment.settings = KubernetesSettings(kubeconfig=kubernetes.kubeconfig_for(READ))

    with pytest.raises(SourceError, match=r"HTTP 403.*cannot patch"):
        payment.roll_back()
    assert payment.state() == (2, "pay:2")
