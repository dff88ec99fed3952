"""Edits of ConfigMaps, as changes of the workloads that use them. Keys are named, and values are not read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from connectors.core.telemetry.changes import Change, ConfigMapEdit
from connectors.kubernetes.config_maps import ConfigMap, MapName, MapUse, MapWrite, uses_of_maps
from connectors.kubernetes.difference import TemplateDiff
from connectors.kubernetes.history import RevisionHistory
from connectors.kubernetes.objects import managed_by
from connectors.kubernetes.wording import some_of

_MADE_TOGETHER = timedelta(minutes=1)
_ONE_RELEASE = timedelta(seconds=30)


@dataclass(frozen=True)
class MapEdit:
    change: Change
    may_be_only_labels: bool


def edits_of(history: RevisionHistory, config_maps: Mapping[MapName, ConfigMap]) -> Iterator[MapEdit]:
    for name, uses in uses_of_maps(history.template).items():
        if not (config_map := config_maps.get((history.workload.metadata.namespace, name))):
            continue
        created, (earliest, latest) = config_map.metadata.creation_timestamp, _first_use(history, name)
        if created > latest + _MADE_TOGETHER:
            what = "was created, or deleted and made again"
            yield MapEdit(_as_change(history, config_map, uses, created, what, sorted(config_map.keys)), False)
        for write in config_map.metadata.managed_fields:
            if write.time and write.time > max(created, earliest) and _may_touch(write, uses, config_map):
                by_hand = write.manager.startswith("kubectl")
                change = _as_change(history, config_map, uses, write.time, _describe_write(write), write.keys, by_hand)
                yield MapEdit(change, write.owns_labels)


def _first_use(history: RevisionHistory, name: str) -> tuple[datetime, datetime]:
    """The earliest and the latest that the workload can have begun to use the map."""
    born = latest = history.workload.metadata.creation_timestamp
    for _, revision in sorted(history.revisions.items(), reverse=True):
        if name not in uses_of_maps(revision.template):
            return latest, latest
        latest = revision.when.time
    return born, latest


def _may_touch(write: MapWrite, uses: Sequence[MapUse], config_map: ConfigMap) -> bool:
    if not write.keys or not all(use.keys for use in uses):
        return bool(write.keys)
    used = {key for use in uses for key in use.keys}
    return not used.isdisjoint(write.keys) or (write.applies and not used <= config_map.keys)


def _describe_write(write: MapWrite) -> str:
    keys = f"one or more of {some_of(write.keys)}" if write.keys[1:] else f"key {write.keys[0]}"
    others = ["only a label or annotation did"] if write.owns_labels else []
    others += ["a key was removed"] if write.applies else []
    return ", or ".join([f"was edited: {keys} changed", *others])


def _as_change(
    history: RevisionHistory,
    config_map: ConfigMap,
    uses: Sequence[MapUse],
    time: datetime,
    what: str,
    keys: Sequence[str],
    by_hand: bool = False,
) -> Change:
    metadata = config_map.metadata
    late = "; pods read it only when they start" if all(use.only_at_start for use in uses) else ""
    return Change(
        time=time,
        service=history.service,
        type="config",
        namespace=metadata.namespace,
        description=f"ConfigMap {metadata.name} {what}{late}",
        config_map=ConfigMapEdit(
            namespace=metadata.namespace,
            name=metadata.name,
            keys=tuple(keys),
            by_hand=by_hand,
            managed_by=managed_by(metadata),
        ),
    )


def merge_releases(rollouts: Sequence[tuple[Change, TemplateDiff]], edits: Sequence[MapEdit]) -> list[Change]:
    """Joins a workload's rollout and ConfigMap write that came in one release, so neither takes the other's blame."""
    changes, apart = [], list(edits)
    for rollout, difference in rollouts:
        near = [edit for edit in apart if abs(edit.change.time - rollout.time) <= _ONE_RELEASE]
        doubtful = [edit for edit in near if edit.may_be_only_labels]
        if near and difference.has_new_checksum:
            # The checksum is there to make the pods read the map again. Undoing the rollout would fix nothing.
            changes.append(rollout.model_copy(update={"type": "restart"}) if difference.has_same_spec else rollout)
        elif doubtful and difference.old and rollout.type != "restart":
            # Helm puts the chart's version on every map in each release, which looks just like an edit.
            text = "; ".join(filter(None, (rollout.description, *(edit.change.description for edit in doubtful))))
            update = {"description": text, "config_map": doubtful[0].change.config_map}
            changes.append(rollout.model_copy(update=update))
            apart = [edit for edit in apart if edit not in doubtful]
        else:
            changes.append(rollout)
    return [*(edit.change for edit in apart), *changes]
