"""Settings of the Kubernetes API."""

from pathlib import Path

from pydantic import BaseModel, Field


class KubernetesSettings(BaseModel, frozen=True, extra="forbid"):
    kubeconfig: Path | None = None
    """A kubeconfig file. By default, the pod's own service account is used."""
    context: str | None = None
    """The kubeconfig's context. By default, its current one."""
    namespaces: tuple[str, ...] = ()
    """The namespaces to read. By default, all."""
    argocd_namespace: str | None = None
    """Where Argo CD's Applications are. By default, anywhere, or in `argocd` if `namespaces` is set."""
    cluster: str = ""
    """The name that your alerts and telemetry give this cluster."""
    timeout_seconds: float = Field(default=10, gt=0, le=120)
    """The time for one request."""
    max_concurrency: int = Field(default=8, ge=1, le=256)
    """Requests at once, from all of a replica's investigations."""
