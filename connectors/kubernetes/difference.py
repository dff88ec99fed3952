"""What one pod template changed in another. Only images and resources are quoted: other values may be secret."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from connectors.core.telemetry.changes import ChangeType
from connectors.kubernetes.template import ContainerSpec, PodTemplate

_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_CHECKSUM = re.compile("checksum|hash|reloader", re.IGNORECASE)
_VERSION = "app.kubernetes.io/version"


@dataclass(frozen=True)
class TemplateDiff:
    old: PodTemplate | None
    new: PodTemplate

    @property
    def type(self) -> ChangeType:
        if self.old is None or self._new_images:
            return "deploy"
        same_pods = self.has_same_spec and self.old.labels == self.new.labels
        # Going back to a template that was never restarted removes the annotation, and also only restarts the pods.
        only_restarted = _differing(self.old.annotations, self.new.annotations) == [_RESTARTED_AT]
        return "restart" if same_pods and only_restarted else "config"

    @property
    def has_same_spec(self) -> bool:
        return self.old is not None and self.old.spec == self.new.spec

    @property
    def has_new_checksum(self) -> bool:
        """Charts put one of their ConfigMaps in an annotation, so that an edit replaces the pods."""
        changed = _differing(self.old.annotations, self.new.annotations) if self.old else []
        return any(map(_CHECKSUM.search, changed))

    @property
    def versions(self) -> tuple[str | None, str | None]:
        """The previous one and the new one."""
        new = (self._new_images or list(self.new.containers.values()))[0]
        label = self.new.labels.get(_VERSION)
        if self.old is None:
            return None, label or _version(new)
        old, old_label = self.old.containers.get(new.name), self.old.labels.get(_VERSION)
        old_version = _version(old) if old else None
        # `kubectl set image` leaves the label behind.
        if label and (label != old_label or not self._new_images):
            return old_label or old_version, label
        if old and old.tag == new.tag and old.digest != new.digest:
            return old.digest or old_version, new.digest or _version(new)
        return old_version, _version(new)

    def phrases(self) -> Iterator[str]:
        if self.old is None:
            yield from (f"image {container.image}" for container in self.new.spec.containers)
            return
        if self.type == "restart":
            yield "restarted with nothing changed"
            return
        old, new = self.old.containers, self.new.containers
        for name, container in new.items():
            if name not in old:
                yield f"container {name} added with image {container.image}"
            else:
                prefix = f"{name}: " if len(new) > 1 else ""
                yield from (prefix + phrase for phrase in _of_container(old[name], container))
        yield from (f"container {name} removed" for name in old if name not in new)
        yield from by_name("pod", self.old.spec.model_extra or {}, self.new.spec.model_extra or {})
        yield from by_name("label", self.old.labels, self.new.labels)
        yield from by_name("annotation", self.old.annotations, self.new.annotations)

    @property
    def _new_images(self) -> list[ContainerSpec]:
        """Changed ones before added ones, which are mostly sidecars."""
        old = self.old.containers if self.old else {}
        new = self.new.containers
        changed = [container for name, container in new.items() if name in old and old[name].image != container.image]
        images = {container.image for container in old.values()}
        return changed + [item for name, item in new.items() if name not in old and item.image not in images]


def _version(container: ContainerSpec) -> str:
    return container.tag or container.digest or "latest"


def _of_container(old: ContainerSpec, new: ContainerSpec) -> Iterator[str]:
    if old.image != new.image:
        yield f"image {old.image} → {new.image}"
    yield from by_name("env", {item.name: item for item in old.env}, {item.name: item for item in new.env})
    for kind in ("requests", "limits"):
        before, after = old.resources.get(kind, {}), new.resources.get(kind, {})
        for name in _differing(before, after):
            yield f"{name} {kind[:-1]} {before.get(name, 'none')} → {after.get(name, 'none')}"
    others = [{"command": item.command, "args": item.args, **(item.model_extra or {})} for item in (old, new)]
    yield from (f"{name} changed" for name in _differing(*others))


def by_name(what: str, old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    by_verb: dict[str, list[str]] = {"changed": [], "added": [], "removed": []}
    for name in _differing(old, new):
        by_verb["added" if name not in old else "removed" if name not in new else "changed"].append(name)
    yield from (f"{what} {', '.join(names)} {verb}" for verb, names in by_verb.items() if names)


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
