"""A real Kubernetes control plane. It has no kubelet, so pods stay Pending and no image is pulled."""

import json
import secrets
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import trustme

from tests.servers.folders import run_folder
from tests.servers.network import HOST, answers, free_address, free_port
from tests.servers.process import Process
from tests.servers.programs import conda_file

Json = dict[str, Any]

_REVISION = "deployment.kubernetes.io/revision"
_RBAC = "/apis/rbac.authorization.k8s.io/v1"


@dataclass(frozen=True)
class Kubernetes:
    kubeconfig: Path
    """An administrator's."""
    api: httpx.Client
    """The API as an administrator, which is much faster than kubectl."""
    controllers: Process
    _kubectl: Path

    def kubectl(self, *args: str) -> str:
        command = [self._kubectl, f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.kubeconfig.parent}", *args]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        if done.returncode:
            raise RuntimeError(f"kubectl {' '.join(args)}: {done.stderr}")
        return done.stdout

    def new_namespace(self) -> str:
        name = f"test-{secrets.token_hex(4)}"
        self._call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    def create(self, path: str, body: Json) -> Json:
        return self._call("POST", path, body)

    def merge(self, path: str, patch: Json) -> Json:
        return self._call("PATCH", path, patch, "application/merge-patch+json")

    def items(self, path: str) -> list[Json]:
        return self._call("GET", path)["items"]

    @contextmanager
    def custom_kind(self, group: str, version: str, kind: str) -> Iterator[None]:
        """Installs a namespaced kind that takes any fields, as an add-on would."""
        plural, served = f"{kind.lower()}s", f"/apis/{group}/{version}"
        definitions, name = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", f"{plural}.{group}"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": plural, "kind": kind},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        self.create(definitions, {"metadata": {"name": name}, "spec": spec})
        try:
            self.wait(lambda: self.api.get(f"{served}/{plural}").is_success, "the CRD")
            yield
        finally:
            self.api.delete(f"{definitions}/{name}").raise_for_status()
            self.wait(lambda: self.api.get(f"{served}/{plural}").status_code == 404, "the end of the CRD")

    def kubeconfig_for(self, rules: Sequence[Json], namespace: str | None = None) -> Path:
        """For a new user who has only these RBAC rules, in one namespace or in all."""
        name = f"user-{secrets.token_hex(4)}"
        named = {"metadata": {"name": name}}
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        self._call("POST", accounts, named)
        token = self._call("POST", f"{accounts}/{name}/token", {"spec": {}})["status"]["token"]
        self._call("POST", f"{_RBAC}/clusterroles", named | {"rules": list(rules)})
        user = f"system:serviceaccount:default:{name}"
        binding = {"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": user}]}
        bindings = f"namespaces/{namespace}/rolebindings" if namespace else "clusterrolebindings"
        self._call("POST", f"{_RBAC}/{bindings}", named | binding)
        for rule in rules[:1]:  # A role takes effect a moment after it is stored.
            action = {"group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": rule["verbs"][0]}
            action |= {"namespace": namespace, "name": rule.get("resourceNames", [""])[0]}
            review = {"spec": {"user": user, "resourceAttributes": action}}
            self.wait(lambda review=review: self._is_allowed(review), f"the role of {name}")
        return _write_kubeconfig(self.kubeconfig.with_name(f"{name}.json"), str(self.api.base_url), token)

    def deploy(
        self,
        namespace: str,
        name: str,
        image: str,
        *,
        env: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        pod_labels: Mapping[str, str] | None = None,
        pod_annotations: Mapping[str, str] | None = None,
        container: Json | None = None,
        pod: Json | None = None,
    ) -> int:
        """Create or update a Deployment, and return its revision. `container` and `pod` add to those specs."""
        variables = [{"name": key, "value": value} for key, value in (env or {}).items()]
        template = {
            "metadata": {"labels": {"app": name, **(pod_labels or {})}, "annotations": pod_annotations or {}},
            "spec": {"containers": [{"name": "app", "image": image, "env": variables} | (container or {})]}
            | (pod or {}),
        }
        deployment = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "labels": labels or {}, "annotations": annotations or {}},
            "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
        }
        path = f"{_path(namespace, name)}?fieldManager=tests&force=true"
        self._call("PATCH", path, deployment, "application/apply-patch+yaml")
        return self.revision(namespace, name)

    def patch(self, namespace: str, name: str, patch: Json) -> None:
        """Merge into a Deployment, without waiting for the controller."""
        self.merge(_path(namespace, name), patch)

    def deployment(self, namespace: str, name: str) -> Json:
        return self._call("GET", _path(namespace, name))

    def revision(self, namespace: str, name: str) -> int:
        """The Deployment's revision, once the controller has caught up with it."""

        def caught_up() -> bool:
            found = self.deployment(namespace, name)
            return found["status"].get("observedGeneration") == found["metadata"]["generation"]

        self.wait(caught_up, f"the rollout of {name}")
        return int(self.deployment(namespace, name)["metadata"]["annotations"][_REVISION])

    @contextmanager
    def controllers_stopped(self) -> Iterator[None]:
        self.controllers.kill()
        try:
            yield
        finally:
            self.controllers.start()

    @contextmanager
    def scheduling(self, name: str) -> Iterator[None]:
        """The real scheduler, for only the pods that ask for it by this name."""
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig)},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": name}],
        }
        folder = self.kubeconfig.parent
        (folder / "scheduler.json").write_text(json.dumps(config))
        command = [conda_file("bin/kube-scheduler", "kubernetes-server"), "--config=scheduler.json", "--secure-port=0"]
        with Process("kube-scheduler", command, folder):
            yield

    def _is_allowed(self, review: Json) -> bool:
        return self._call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]

    def _call(self, method: str, path: str, body: Json | None = None, content_type: str = "application/json") -> Json:
        response = self.api.request(method, path, json=body, headers={"Content-Type": content_type})
        if response.is_error:
            raise RuntimeError(f"{method} {path}: {response.text}")
        return response.json()

    def wait(self, is_done: Callable[[], bool], what: str) -> None:
        started = time.monotonic()
        while not is_done():
            self.controllers.check_running()
            if (waited := time.monotonic() - started) > 60:
                raise TimeoutError(f"gave up waiting for {what}")
            time.sleep(min(0.02 + waited / 5, 0.5))


@contextmanager
def run_kubernetes() -> Iterator[Kubernetes]:
    etcd = conda_file("bin/etcd", "etcd")
    api_server = conda_file("bin/kube-apiserver", "kubernetes-server")
    controller_manager = conda_file("bin/kube-controller-manager", "kubernetes-server")
    kubectl = conda_file("bin/kubectl", "kubernetes-client")
    store, peer = f"http://{free_address()}", f"http://{free_address()}"
    port, token = free_port(), secrets.token_hex()
    url = f"https://{HOST}:{port}"
    with run_folder("kubernetes") as folder:
        trust = _write_certificates(folder)
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        kubeconfig = _write_kubeconfig(folder / "admin.json", url, token)
        etcd_command = [
            etcd,
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]
        api_command = [
            api_server,
            f"--etcd-servers={store}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={port}",
            "--endpoint-reconciler-type=none",  # It refuses a loopback address.
            "--kubelet-preferred-address-types=Hostname",  # Tests give nodes a made-up address beside it.
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--enable-priority-and-fairness=false",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-key-file=server.key",
            "--service-account-signing-key-file=server.key",
            f"--service-account-issuer={url}",
        ]
        controllers_command = [
            controller_manager,
            f"--kubeconfig={kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            "--controllers=deployment,replicaset,serviceaccount,namespace,garbagecollector,"
            "statefulset,daemonset,job,endpointslice,resourcequota",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]
        headers = {"Authorization": f"Bearer {token}"}
        with Process("etcd", etcd_command, folder) as process:
            process.wait_until_ready(lambda: answers(f"{store}/health"))
            with (
                Process("kube-apiserver", api_command, folder) as server,
                httpx.Client(base_url=url, headers=headers, verify=trust, trust_env=False, timeout=30) as api,
            ):
                server.wait_until_ready(lambda: _is_ready(api))
                with Process("kube-controller-manager", controllers_command, folder) as controllers:
                    yield Kubernetes(kubeconfig, api, controllers, kubectl)
                server.kill()  # It would drain for seconds, and nothing is kept.


def _path(namespace: str, name: str) -> str:
    return f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}"


def _is_ready(api: httpx.Client) -> bool:
    try:
        return api.get("/readyz").is_success and api.get("/api/v1/namespaces/default").is_success
    except httpx.TransportError:
        return False


def _write_certificates(folder: Path) -> ssl.SSLContext:
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.crt")
    server = authority.issue_cert(HOST)
    server.cert_chain_pems[0].write_to_path(folder / "server.crt")
    server.private_key_pem.write_to_path(folder / "server.key")
    return ssl.create_default_context(cafile=folder / "ca.crt")


def _write_kubeconfig(path: Path, url: str, token: str) -> Path:
    cluster = {"server": url, "certificate-authority": str(path.with_name("ca.crt"))}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
    }
    path.write_text(json.dumps(kubeconfig))
    return path
