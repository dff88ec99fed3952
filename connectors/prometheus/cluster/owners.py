"""Which object each belongs to."""

from collections.abc import Collection, Iterable, Iterator

from connectors.core.telemetry.cluster import GO_BETWEENS, Cluster
from connectors.core.telemetry.cluster_objects import Node, ObjectRef
from connectors.prometheus.cluster.reader import ExporterReader, ExporterSeries, named
from connectors.prometheus.promql import any_of, quoted

_HPA, _CLAIM = "horizontalpodautoscaler", "persistentvolumeclaim"
# For each kind: the metric, and its labels for the object, the owner's kind and the owner's name.
_LINKS = {
    "pod": ("kube_pod_owner", "pod", "owner_kind", "owner_name"),
    "replicaset": ("kube_replicaset_owner", "replicaset", "owner_kind", "owner_name"),
    "job": ("kube_job_owner", "job_name", "owner_kind", "owner_name"),
    _HPA: (f"kube_{_HPA}_info", _HPA, "scaletargetref_kind", "scaletargetref_name"),
    _CLAIM: ("kube_pod_spec_volumes_persistentvolumeclaims_info", _CLAIM, "", "pod"),
}
_MOST_NAMED = 300


def read_owners(reader: ExporterReader, refs: Iterable[ObjectRef]) -> Cluster:
    owners: dict[ObjectRef, ObjectRef] = {}
    level = set(refs)
    while level := {ref for ref in level if ref.kind in GO_BETWEENS and ref not in owners}:
        found = {ref: owner for kind in _LINKS for ref, owner in _owners(reader, kind, level) if ref in level}
        owners |= found
        level = set(found.values())
    return Cluster(owners=tuple(owners.items()))


def link_of(row: ExporterSeries, ref: ObjectRef, kind: str, name: str) -> Iterator[tuple[ObjectRef, ObjectRef]]:
    if row[name] not in ("", "<none>"):
        yield ref, ref.owner(row[kind] or "pod", row[name])


def read_node_at(reader: ExporterReader, host: str) -> Cluster:
    """node-exporter's series name a node by its address."""
    by_address = reader.select("kube_node_info", internal_ip=any_of([host]))
    by_exporter = reader.select("node_uname_info", f'instance=~"{quoted(any_of([host]))}(:[0-9]+)?"')
    rows = reader.present(f"{by_address} or {by_exporter}")
    names = [row["node"] for row in rows if row.metric == "kube_node_info"] + [row["nodename"] for row in rows]
    found = (Node(ref=ObjectRef("node", name), origin=rows[0].origin, address=host) for name in names if name)
    return Cluster(nodes=tuple(found)[:1])


def _owners(reader: ExporterReader, kind: str, refs: Collection[ObjectRef]) -> Iterator[tuple[ObjectRef, ObjectRef]]:
    metric, label, *owner = _LINKS[kind]
    if wanted := sorted(ref for ref in refs if ref.kind == kind)[:_MOST_NAMED]:
        by = ("namespace", label, *filter(None, owner))
        for row in reader.present(reader.objects(metric, **named(wanted, label)), by):
            yield from link_of(row, row.ref(kind, label), *owner)
