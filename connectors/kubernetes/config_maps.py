"""The parts of ConfigMaps that are read, and which of them a pod uses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import Field, field_validator, model_validator

from connectors.core.grouping import group_by
from connectors.kubernetes.objects import LAST_APPLIED, ApiModel, Metadata, Write, at
from connectors.kubernetes.template import PodTemplate

MapName = tuple[str, str]  # With its namespace first.


class MapWrite(Write, frozen=True):
    """It holds each key that this program was the last to change, but only the time of the program's last write."""

    keys: tuple[str, ...] = ()
    applies: bool = False  # Only then does removing a key move the time.
    owns_labels: bool = False  # Or annotations. A write to only those moves the time too.

    @model_validator(mode="before")
    @classmethod
    def _summarise_keys(cls, entry: dict[str, Any]) -> dict[str, Any]:
        fields = entry.get("fieldsV1", {})
        metadata = fields.get("f:metadata", {})
        labels = {*_names(metadata.get("f:labels")), *_names(metadata.get("f:annotations"))}
        return entry | {
            "keys": sorted((*_names(fields.get("f:data")), *_names(fields.get("f:binaryData")))),
            "applies": entry.get("operation") == "Apply" or LAST_APPLIED in labels,
            "ownsLabels": bool(labels - {LAST_APPLIED}),
        }


class MapMetadata(Metadata, frozen=True):
    managed_fields: tuple[MapWrite, ...] = ()

    @field_validator("annotations")
    @classmethod
    def _without_values(cls, annotations: dict[str, str]) -> dict[str, str]:
        """`kubectl apply` keeps a copy of the whole map in one."""
        return dict.fromkeys(annotations, "")


class ConfigMap(ApiModel, frozen=True):
    metadata: MapMetadata

    @property
    def keys(self) -> set[str]:
        return {key for write in self.metadata.managed_fields for key in write.keys}


class MapContent(ApiModel, frozen=True):
    """Only for comparing with another."""

    namespace: str = at("metadata", "namespace", default=...)
    name: str = at("metadata", "name", default=...)
    data: dict[str, str] = Field(default={}, repr=False)
    binary_data: dict[str, str] = Field(default={}, repr=False)


@dataclass(frozen=True)
class MapUse:
    name: str
    keys: tuple[str, ...] = ()  # With none, all.
    only_at_start: bool = False


def uses_of_maps(template: PodTemplate) -> dict[str, list[MapUse]]:
    return group_by((*_as_files(template), *_as_variables(template)), lambda use: use.name)


def _as_files(template: PodTemplate) -> Iterator[MapUse]:
    mounts = [mount for container in template.containers.values() for mount in container.other("volumeMounts")]
    for volume in (template.spec.model_extra or {}).get("volumes") or ():
        # The kubelet does not refresh a file that is mounted by itself.
        by_itself = [bool(mount.get("subPath")) for mount in mounts if mount.get("name") == volume.get("name")]
        for source in (volume, *(volume.get("projected", {}).get("sources") or ())):
            if name := source.get("configMap", {}).get("name"):
                keys = tuple(item["key"] for item in source["configMap"].get("items") or ())
                yield MapUse(name, keys, only_at_start=bool(by_itself) and all(by_itself))


def _as_variables(template: PodTemplate) -> Iterator[MapUse]:
    for container in template.containers.values():
        for source in container.other("envFrom"):
            if name := source.get("configMapRef", {}).get("name"):
                yield MapUse(name, only_at_start=True)
        for variable in container.env:
            if name := (reference := variable.source.get("configMapKeyRef", {})).get("name"):
                yield MapUse(name, (reference["key"],), only_at_start=True)


def _names(fields: dict[str, Any] | None) -> list[str]:
    return [name.removeprefix("f:") for name in fields or () if name != "."]
