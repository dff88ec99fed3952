"""Settings of the Kubernetes API."""

from pathlib import Path

from pydantic import BaseModel, Field


class KubernetesSettings(BaseModel, frozen=True, extra="forbid"):
    kubeconfig: Path | None = None  # With none, the pod's own service account.
    context: str | None = None
    namespaces: tuple[str, ...] = ()  # With none, all.
    argocd_namespace: str | None = None  # With none, all if all namespaces are read, and otherwise argocd.
    cluster: str = ""  # What the alerts and the telemetry call this cluster.
    timeout_seconds: float = Field(default=10, gt=0, le=120)
    max_concurrency: int = Field(default=8, ge=1, le=256)
