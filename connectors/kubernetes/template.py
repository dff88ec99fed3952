"""What a pod template says about its service."""

import re
from typing import Any

from pydantic import BaseModel, Field

from connectors.kubernetes.objects import at

_OWN_FIELD = re.compile(r"metadata\.(labels|annotations)\['(.+)'\]")
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_APP_LABELS = ("app.kubernetes.io/name", "app")


class EnvVar(BaseModel, frozen=True, extra="allow"):
    name: str
    value: str = Field(default="", repr=False)
    source: dict[str, Any] = Field(default={}, validation_alias="valueFrom")


class ContainerSpec(BaseModel, frozen=True, extra="allow"):
    name: str
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[EnvVar, ...] = ()
    resources: dict[str, Any] = {}

    def other(self, name: str) -> list[dict[str, Any]]:
        """A list that is kept as it came."""
        return (self.model_extra or {}).get(name) or []

    @property
    def tag(self) -> str:
        return self.image.partition("@")[0].rpartition("/")[2].partition(":")[2]  # A registry may have a port.

    @property
    def digest(self) -> str:
        return self.image.partition("@")[2][: len("sha256:") + 12]


class PodSpec(BaseModel, frozen=True, extra="allow"):
    containers: tuple[ContainerSpec, ...]
    init_containers: tuple[ContainerSpec, ...] = Field(default=(), validation_alias="initContainers")


class PodTemplate(BaseModel, frozen=True):
    labels: dict[str, str] = at("metadata", "labels", default={})
    annotations: dict[str, str] = at("metadata", "annotations", default={})
    spec: PodSpec

    @property
    def main(self) -> ContainerSpec | None:
        """The application's container, where the template tells it from its sidecars. Those often come first."""
        by_name = {container.name: container for container in self.spec.containers}
        names = (self.annotations.get(_DEFAULT_CONTAINER), *(self.labels.get(label) for label in _APP_LABELS))
        return next((by_name[name] for name in names if name in by_name), None)

    @property
    def containers(self) -> dict[str, ContainerSpec]:
        """By name, with the main one first and the init containers last."""
        main = self.main
        ordered = sorted(self.spec.containers, key=lambda container: container is not main)
        return {container.name: container for container in (*ordered, *self.spec.init_containers)}

    @property
    def service_name(self) -> str | None:
        """What the telemetry calls the service, where the template says."""
        names = [
            self._value(variable)
            for container in ([self.main] if self.main else self.spec.containers)
            for variable in container.env
            if variable.name == "OTEL_SERVICE_NAME"
        ]
        names.append(self.annotations.get("resource.opentelemetry.io/service.name", ""))
        return next((name for name in names if 0 < len(name.strip()) <= 253 and "$(" not in name), None)

    def _value(self, variable: EnvVar) -> str:
        if found := _OWN_FIELD.fullmatch(variable.source.get("fieldRef", {}).get("fieldPath", "")):
            return (self.labels if found[1] == "labels" else self.annotations).get(found[2], "")
        return variable.value
