"""Whether an object follows Git, in which case a change to the cluster would be reverted."""

from connectors.core.telemetry.changes import GitOpsTool
from connectors.kubernetes.objects import Metadata

_ARGO_CD = {"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"}
_FLUX = {"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"}


def managed_by(metadata: Metadata) -> GitOpsTool | None:
    keys = {*metadata.labels, *metadata.annotations}
    # Before version 3, Argo CD tracks by a label that most Helm charts set too.
    written_by_argo = any(write.manager.startswith("argocd") for write in metadata.managed_fields)
    if keys & _ARGO_CD or (written_by_argo and "app.kubernetes.io/instance" in keys):
        return "Argo CD"
    return "Flux" if keys & _FLUX else None
