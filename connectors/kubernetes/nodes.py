"""Nodes that joined the cluster, as changes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.labels import POOL_LABELS, ZONE_LABELS, first_of
from connectors.kubernetes.objects import ApiModel, EventObject, Metadata, at

_ABOUT_THEN = timedelta(minutes=15)  # A new node comes first, and the old one goes once it is drained.
# GKE, AKS and others name a node for its group. AWS names it for its address, which says nothing of its pool.
_NAMED_FOR_GROUP = re.compile(r"(?!ip-|i-)(.+)-[a-z0-9]+")


class JoinedNode(ApiModel, frozen=True):
    metadata: Metadata
    kubelet: str = at("status", "nodeInfo", "kubeletVersion", default="")

    @property
    def pool(self) -> str:
        return first_of(self.metadata.labels, POOL_LABELS)

    @property
    def zone(self) -> str:
        return first_of(self.metadata.labels, ZONE_LABELS)


@dataclass(frozen=True)
class _Removal:
    name: str
    time: datetime
    pool: str = ""  # An event does not say.

    def is_from_pool_of(self, node: JoinedNode) -> bool:
        if self.pool or not node.pool:
            return bool(self.pool) and self.pool == node.pool
        old, new = (_NAMED_FOR_GROUP.fullmatch(name) for name in (self.name, node.metadata.name))
        if not (old and new):
            return False
        return old[1] == new[1] or all(f"-{node.pool}-" in f"-{found[1]}-" for found in (old, new))


def node_changes(nodes: Sequence[JoinedNode], removal_events: Sequence[EventObject]) -> Iterator[Change]:
    replaced = _replaced(nodes, removal_events)
    for node in nodes:
        name, old = node.metadata.name, replaced.get(node.metadata.name)
        what = "node added" if not old else "node replaced" if old == name else f"node replaced {old}"
        facts = {"pool": node.pool, "zone": node.zone, "kubelet": node.kubelet}
        description = "; ".join([what, *(f"{fact} {value}" for fact, value in facts.items() if value)])
        yield Change(time=node.metadata.creation_timestamp, service=name, type="node", description=description)


def _replaced(nodes: Sequence[JoinedNode], events: Sequence[EventObject]) -> dict[str, str]:
    """The old name by the new. Each removal is put down to one node: its namesake, or the nearest in time."""
    removals = [_Removal(event.about_name, time) for event in events for time in set(event.times)]
    removals += [
        _Removal(node.metadata.name, time, node.pool) for node in nodes if (time := node.metadata.deletion_timestamp)
    ]
    staying = [node for node in nodes if not node.metadata.deletion_timestamp]
    pairs = sorted(
        (removal.name != node.metadata.name, apart, node.metadata.name, removal.name)
        for removal in removals
        for node in staying
        if (apart := abs(removal.time - node.metadata.creation_timestamp)) <= _ABOUT_THEN
        if removal.name == node.metadata.name or removal.is_from_pool_of(node)
    )
    replaced: dict[str, str] = {}
    taken: set[str] = set()
    for _, _, new, old in pairs:
        if new not in replaced and old not in taken:
            replaced[new] = old
            taken.add(old)
    return replaced
