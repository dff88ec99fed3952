"""`kubectl rollout undo --to-revision`, done at most once, and only to the workload as it was approved."""

from typing import Any

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_random

from connectors.core.errors import SourceError
from connectors.kubernetes.api import KubernetesApi, KubernetesApiError, connect, path_of
from connectors.kubernetes.objects import (
    DESIRED_REPLICAS,
    LAST_APPLIED,
    REVISION,
    REVISION_HISTORY,
    ROLLBACK_STAMP,
    Deployment,
    ReplicaSet,
    managed_by,
)
from connectors.kubernetes.settings import KubernetesSettings
from connectors.kubernetes.target import RollbackTarget, StaleTarget

_ATTEMPTS = 8
# As in kubectl, these stay as the Deployment has them. All others come from the ReplicaSet.
_BOOKKEEPING = {
    REVISION,
    REVISION_HISTORY,
    DESIRED_REPLICAS,
    "deployment.kubernetes.io/max-replicas",
    "deprecated.deployment.rollback.to",
    LAST_APPLIED,
}


class _WriteConflict(SourceError):
    """The Deployment was written to between our read and our patch."""


def roll_back(settings: KubernetesSettings, target: RollbackTarget, request_id: str) -> bool:
    """True if this call did it, False if the request had been carried out before.

    Raises StaleTarget or SourceError. After a SourceError the patch may have landed, and a repeat is safe.
    """
    retrying = Retrying(
        retry=retry_if_exception_type(_WriteConflict),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_random(0, 0.2),
        reraise=True,
    )
    with connect(settings) as api:
        return retrying(_attempt, api, target, request_id)


def _attempt(api: KubernetesApi, target: RollbackTarget, request_id: str) -> bool:
    deployment = _read(api, target)
    if _is_stamped(deployment, request_id):
        return False
    selector = ",".join(f"{key}={value}" for key, value in deployment.match_labels.items())
    listed = api.list_all(ReplicaSet, path_of("replicasets", target.namespace), labelSelector=selector)
    revisions = {item.revision: item for item in listed if item.metadata.owner_uid == target.uid}
    # A later change may have taken the stamp off the Deployment, but the controller made a copy.
    if any(_is_stamped(item, request_id) for item in revisions.values()):
        return False
    if obstacle := _obstacle(deployment, revisions, target):
        raise _stale(target, obstacle)
    try:
        api.patch(_path(target), _patch(deployment, revisions[target.to_revision], request_id))
    except KubernetesApiError as error:
        # A failed test and an invalid template get the same status.
        version = deployment.metadata.resource_version
        if error.status in (404, 409, 422) and _read(api, target).metadata.resource_version != version:
            raise _WriteConflict("the Deployment kept changing, so it was not rolled back", retry=True) from None
        raise
    return True


def _read(api: KubernetesApi, target: RollbackTarget) -> Deployment:
    try:
        deployment = api.get(Deployment, _path(target))
    except KubernetesApiError as error:
        if error.status == 404:
            raise _stale(target, "no longer exists") from None
        raise
    if deployment.metadata.uid != target.uid:
        raise _stale(target, "was deleted and created again")
    return deployment


def _obstacle(deployment: Deployment, revisions: dict[int, ReplicaSet], target: RollbackTarget) -> str | None:
    if deployment.metadata.deletion_timestamp:
        return "is being deleted"
    if tool := managed_by(deployment.metadata):
        return f"is managed by {tool}, which would undo a rollback; revert the change in Git"
    if deployment.paused:
        return "is paused"
    if deployment.revision != target.from_revision:
        return f"is now at revision {deployment.revision}, not {target.from_revision}"
    current = revisions.get(target.from_revision)
    # With the Recreate strategy, a new template is observed long before it gets a revision.
    is_rolled_out = current is not None and current.plain_template == deployment.plain_template
    if deployment.observed_generation < deployment.metadata.generation or not is_rolled_out:
        return "has been changed, and Kubernetes has not yet caught up with the change"
    if target.to_revision not in revisions:
        return f"no longer has revision {target.to_revision}"
    if revisions[target.to_revision].plain_template == deployment.plain_template:
        return f"already runs revision {target.to_revision}"
    return None


def _patch(deployment: Deployment, wanted: ReplicaSet, request_id: str) -> list[dict[str, Any]]:
    annotations = {
        **{key: value for key, value in deployment.metadata.annotations.items() if key in _BOOKKEEPING},
        **{key: value for key, value in wanted.metadata.annotations.items() if key not in _BOOKKEEPING},
        ROLLBACK_STAMP: request_id,  # Last, since the ReplicaSet may hold the stamp of an earlier rollback.
    }
    return [
        {"op": "test", "path": "/metadata/uid", "value": deployment.metadata.uid},
        {"op": "test", "path": "/metadata/resourceVersion", "value": deployment.metadata.resource_version},
        {"op": "replace", "path": "/spec/template", "value": wanted.plain_template},
        {"op": "replace", "path": "/metadata/annotations", "value": annotations},
    ]


def _is_stamped(workload: Deployment | ReplicaSet, request_id: str) -> bool:
    return workload.metadata.annotations.get(ROLLBACK_STAMP) == request_id


def _path(target: RollbackTarget) -> str:
    return path_of("deployments", target.namespace, target.deployment)


def _stale(target: RollbackTarget, what: str) -> StaleTarget:
    return StaleTarget(f"Deployment {target.namespace}/{target.deployment} {what}")
