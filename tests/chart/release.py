"""A release of the chart on the real control plane."""

import base64
import json
import secrets
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.servers import Kubernetes
from tests.servers.helm import Helm

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm"
NAME = "investigator"


def rendered(helm, values=None, name=NAME, chart=CHART):
    """What Argo CD would apply: the objects, made without a cluster."""
    return list(filter(None, yaml.safe_load_all(helm.run("template", name, chart, values=values))))


def only(objects, kind, name=None):
    [found] = (
        manifest for manifest in objects if manifest["kind"] == kind and name in (None, manifest["metadata"]["name"])
    )
    return found


def settings_in(objects):
    return yaml.safe_load(only(objects, "Secret", f"{NAME}-settings")["stringData"]["investigator.yaml"])


@dataclass(frozen=True)
class Release:
    kubernetes: Kubernetes
    helm: Helm
    namespace: str

    def install(self, values=None):
        return self.helm.run("install", NAME, CHART, f"--namespace={self.namespace}", values=values)

    def upgrade(self, values):
        return self.helm.run("upgrade", NAME, CHART, f"--namespace={self.namespace}", values=values)

    def uninstall(self):
        self.helm.run("uninstall", NAME, f"--namespace={self.namespace}")

    def path(self, kind, name="", api="/api/v1"):
        return f"{api}/namespaces/{self.namespace}/{kind}/{name}".rstrip("/")

    def get(self, kind, name=NAME, api="/api/v1"):
        return self.kubernetes.api.get(self.path(kind, name, api)).raise_for_status().json()

    def secret(self, name=f"{NAME}-tokens"):
        return {key: base64.b64decode(value).decode() for key, value in self.get("secrets", name)["data"].items()}

    def add_secret(self, name, data):
        self.kubernetes.create(self.path("secrets"), {"metadata": {"name": name}, "stringData": data})

    def pods(self, count=1):
        """As they were admitted. Fails with the reason if one is refused."""

        def found():
            return self.kubernetes.items(f"{self.path('pods')}?labelSelector=app.kubernetes.io/instance={NAME}")

        def are_there():
            conditions = self.kubernetes.deployment(self.namespace, NAME)["status"].get("conditions", ())
            assert not [condition["message"] for condition in conditions if condition["type"] == "ReplicaFailure"]
            return len(found()) == count

        self.kubernetes.wait(are_there, f"{count} pods")
        return found()

    def kubeconfig(self):
        """With a token of the account that the pods run as."""
        account = self.kubernetes.deployment(self.namespace, NAME)["spec"]["template"]["spec"]["serviceAccountName"]
        token = self.kubernetes.create(f"{self.path('serviceaccounts', account)}/token", {"spec": {}})
        config = json.loads(self.kubernetes.kubeconfig.read_text())
        config["users"][0]["user"]["token"] = token["status"]["token"]
        file = self.helm.folder / f"{secrets.token_hex(4)}.json"
        file.write_text(json.dumps(config))
        return file
