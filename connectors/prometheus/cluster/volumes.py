"""Volumes, from kube-state-metrics and the kubelet."""

from collections.abc import Collection

from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import Measure, ObjectRef, Volume
from connectors.prometheus.cluster.reader import ExporterReader, named
from connectors.prometheus.promql import any_of

_CLAIM = "persistentvolumeclaim"
_BY = ("namespace", _CLAIM)


def read_volumes(reader: ExporterReader, claims: Collection[ObjectRef]) -> Cluster:
    def stat(name: str) -> str:
        return f"max by ({', '.join(_BY)}) ({reader.select(f'kubelet_volume_stats_{name}', **named(claims, _CLAIM))})"

    volumes: dict[ObjectRef, Volume] = {}
    selector = reader.objects([f"kube_{_CLAIM}_(info|status_phase)"], **named(claims, _CLAIM))
    for row in reader.present(f"{selector} > 0", (*_BY, "phase", "storageclass")):
        facts = {"bound": row["phase"] == "Bound"} if row["phase"] else {"storage_class": row["storageclass"]}
        known = volumes.get(row.ref(_CLAIM), Volume(**row.base_fields(_CLAIM)))
        volumes[known.ref] = known.model_copy(update=facts)
    for row in reader.present(stat("capacity_bytes")):
        known = volumes.get(row.ref(_CLAIM), Volume(**row.base_fields(_CLAIM)))
        volumes[known.ref] = known.model_copy(update={"capacity": row.value})
    # A file system keeps some blocks back, so what is used is less than what is not available.
    taken = reader.history(f"1 - {stat('available_bytes')} / {stat('capacity_bytes')}")
    inodes = reader.history(f"1 - {stat('inodes_free')} / ({stat('inodes')} > 0)")
    usage = [row.usage(row.ref(_CLAIM), "disk") for row in taken]
    usage += [row.usage(row.ref(_CLAIM), "inodes") for row in inodes]
    return Cluster(volumes=tuple(volumes.values()), usage=tuple(usage))


def read_file_system(reader: ExporterReader, node: ObjectRef, mount: str) -> Cluster:
    """Of a node, which is named by node-exporter's address."""

    def stat(name: str) -> str:
        chosen = {"instance": f"{any_of([node.name])}(:[0-9]+)?", "mountpoint": any_of([mount])}
        return f"max({reader.select(f'node_filesystem_{name}', **chosen)})"

    shares: dict[Measure, str] = {
        "disk": f"1 - {stat('avail_bytes')} / {stat('size_bytes')}",
        "inodes": f"1 - {stat('files_free')} / ({stat('files')} > 0)",
    }
    volumes = (
        Volume(ref=node, origin=row.origin, mount=mount, capacity=row.value)
        for row in reader.present(stat("size_bytes"))
    )
    usage = (row.usage(node, measure, mount) for measure, promql in shares.items() for row in reader.history(promql))
    return Cluster(volumes=tuple(volumes), usage=tuple(usage))
