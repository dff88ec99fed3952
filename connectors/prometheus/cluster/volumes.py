"""Volumes, from kube-state-metrics and the kubelet."""

from collections.abc import Collection

from connectors.core.cluster import Cluster
from connectors.core.cluster_objects import Ref, Usage, Volume
from connectors.prometheus.cluster.reader import Reader, named

_CLAIM = "persistentvolumeclaim"
_BY = ("namespace", _CLAIM)


def read_volumes(reader: Reader, claims: Collection[Ref]) -> Cluster:
    def stat(name: str) -> str:
        return f"max by ({', '.join(_BY)}) ({reader.select(f'kubelet_volume_stats_{name}', **named(claims, _CLAIM))})"

    volumes: dict[Ref, Volume] = {}
    told = reader.objects([f"kube_{_CLAIM}_(info|status_phase)"], **named(claims, _CLAIM))
    for row in reader.present(f"{told} > 0", (*_BY, "phase", "storageclass")):
        news = {"bound": row["phase"] == "Bound"} if row["phase"] else {"storage_class": row["storageclass"]}
        volumes[row.ref(_CLAIM)] = volumes.get(row.ref(_CLAIM), Volume(**row.seen(_CLAIM))).model_copy(update=news)
    for row in reader.present(stat("capacity_bytes")):
        known = volumes.get(row.ref(_CLAIM), Volume(**row.seen(_CLAIM)))
        volumes[known.ref] = known.model_copy(update={"capacity": row.value})
    # A file system keeps some blocks back, so what is used is less than what is not available.
    taken = reader.history(f"1 - {stat('available_bytes')} / {stat('capacity_bytes')}")
    inodes = reader.history(f"1 - {stat('inodes_free')} / ({stat('inodes')} > 0)")
    usage: list[Usage] = [row.usage(row.ref(_CLAIM), "disk") for row in taken]
    usage += [row.usage(row.ref(_CLAIM), "inodes") for row in inodes]
    return Cluster(volumes=tuple(volumes.values()), usage=tuple(usage))
