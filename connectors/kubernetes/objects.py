"""The parts of workloads, their revisions and events that are read."""

from datetime import datetime
from typing import Any, ClassVar

from pydantic import AliasPath, AwareDatetime, BaseModel, Field, model_validator
from pydantic.alias_generators import to_camel

from connectors.core.telemetry.changes import GitOpsTool, WorkloadKind

REVISION = "deployment.kubernetes.io/revision"
REVISION_HISTORY = "deployment.kubernetes.io/revision-history"
DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
ROLLBACK_STAMP = "incident-investigator/rollback-request"
_ARGO_CD = {"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"}
_FLUX = {"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"}


class ApiModel(BaseModel, frozen=True, alias_generator=to_camel):
    pass


def at(*path: str, default: Any = None) -> Any:
    """A field from deep in an object. With `...` for its default, it is required."""
    return Field(default=default, validation_alias=AliasPath(*path))


class Write(ApiModel, frozen=True):
    """An entry of managedFields: when one program last wrote to an object."""

    manager: str = ""
    subresource: str = ""
    time: AwareDatetime | None = None
    rolls_out: bool = False

    @model_validator(mode="before")
    @classmethod
    def _summarise(cls, entry: dict[str, Any]) -> dict[str, Any]:
        """The list of fields is larger than the object itself, so it is not kept."""
        fields = entry.get("fieldsV1", {})
        stamped = f"f:{ROLLBACK_STAMP}" in fields.get("f:metadata", {}).get("f:annotations", {})
        return entry | {"rollsOut": stamped or "f:template" in fields.get("f:spec", {})}


class Owner(ApiModel, frozen=True):
    uid: str
    controller: bool = False


class Metadata(ApiModel, frozen=True):
    name: str
    namespace: str = ""
    uid: str
    resource_version: str
    generation: int = 0
    creation_timestamp: AwareDatetime
    deletion_timestamp: AwareDatetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    managed_fields: tuple[Write, ...] = ()

    @property
    def owner_uid(self) -> str | None:
        return next((owner.uid for owner in self.owner_references if owner.controller), None)

    @property
    def last_write(self) -> datetime | None:
        """Leaving out writes to its status."""
        return max((write.time for write in self.managed_fields if write.time and not write.subresource), default=None)


class WorkloadObject(ApiModel, frozen=True):
    metadata: Metadata
    template: dict[str, Any] = at("spec", "template", default=...)

    @property
    def revision(self) -> int:
        """0 until the controller has given it one."""
        text = self.metadata.annotations.get(REVISION, "")
        return int(text) if text.isdecimal() else 0

    @property
    def plain_template(self) -> dict[str, Any]:
        """Without the label that the controller adds to a ReplicaSet's."""
        metadata = self.template.get("metadata", {})
        labels = {key: value for key, value in metadata.get("labels", {}).items() if key != "pod-template-hash"}
        return self.template | {"metadata": metadata | {"labels": labels}}


class Controller(WorkloadObject, frozen=True):
    """A workload that rolls out its template."""

    kind: ClassVar[WorkloadKind]
    update_strategy: str = at("spec", "updateStrategy", "type", default="")


class StatefulSet(Controller, frozen=True):
    kind = "StatefulSet"


class DaemonSet(Controller, frozen=True):
    kind = "DaemonSet"


class Deployment(Controller, frozen=True):
    kind = "Deployment"
    paused: bool = at("spec", "paused", default=False)
    match_labels: dict[str, str] = at("spec", "selector", "matchLabels", default={})
    observed_generation: int = at("status", "observedGeneration", default=0)


class ReplicaSet(WorkloadObject, frozen=True):
    replicas: int = at("spec", "replicas", default=0)

    @property
    def revisions(self) -> list[int]:
        """Oldest first. Going back to an earlier template reuses its ReplicaSet under a new number."""
        earlier = self.metadata.annotations.get(REVISION_HISTORY, "").split(",")
        return sorted({self.revision, *(int(text) for text in earlier if text.isdecimal())} - {0})


class ControllerRevision(ApiModel, frozen=True):
    metadata: Metadata
    revision: int
    # Other controllers keep other things in theirs.
    template: dict[str, Any] = at("data", "spec", "template", default={})


class EventObject(ApiModel, frozen=True):
    about_name: str = at("involvedObject", "name", default="")
    about_uid: str = at("involvedObject", "uid", default="")
    message: str = ""
    first_timestamp: AwareDatetime | None = None
    last_timestamp: AwareDatetime | None = None
    event_time: AwareDatetime | None = None
    last_observed: AwareDatetime | None = at("series", "lastObservedTime")

    @property
    def times(self) -> list[datetime]:
        """A repeated event keeps its first and last time. One that stands for several kinds describes only the last."""
        first = () if self.message.startswith("(combined") else (self.first_timestamp, self.event_time)
        return [time for time in (*first, self.last_timestamp, self.last_observed) if time]


def managed_by(metadata: Metadata) -> GitOpsTool | None:
    """The tool that syncs this object from Git, and so would revert a change made in the cluster."""
    keys = {*metadata.labels, *metadata.annotations}
    # Before version 3, Argo CD tracks by a label that most Helm charts set too.
    written_by_argo = any(write.manager.startswith("argocd") for write in metadata.managed_fields)
    if keys & _ARGO_CD or (written_by_argo and "app.kubernetes.io/instance" in keys):
        return "Argo CD"
    return "Flux" if keys & _FLUX else None
