"""Nodes, from kube-state-metrics and node-exporter."""

import re
from collections.abc import Collection

from connectors.core.telemetry.addresses import host_of
from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import Measure, Node
from connectors.core.telemetry.labels import POOL_LABELS, ZONE_LABELS, first_of
from connectors.prometheus.cluster.reader import ExporterReader, moment
from connectors.prometheus.promql import any_of

_POOLS, _ZONES = (tuple("label_" + re.sub(r"\W", "_", name) for name in names) for names in (POOL_LABELS, ZONE_LABELS))
# kube-state-metrics exports labels only where it is told to, but two providers put the zone in a node's id.
_ZONE_IN_ID = re.compile(r"(?:aws:///|gce://[^/]+/)([^/]+)/")
_UNREADY = {"false": "NotReady", "unknown": "Unreachable"}


def read_nodes(reader: ExporterReader) -> Cluster:
    nodes: dict[str, Node] = {}
    selector = reader.select(["kube_node_(info|labels|created)"])
    for row in reader.present(selector, ("node", "internal_ip", "provider_id", *_POOLS, *_ZONES)):
        in_id = _ZONE_IN_ID.match(row["provider_id"])
        zone = first_of(row.labels, _ZONES) or (in_id[1] if in_id else "")
        created = moment(row.value) if row.metric == "kube_node_created" else None
        facts = {"address": row["internal_ip"], "pool": first_of(row.labels, _POOLS), "zone": zone, "created": created}
        known = nodes.get(row["node"], Node(**row.base_fields("node")))
        nodes[row["node"]] = known.model_copy(update={name: value for name, value in facts.items() if value})
    unready = reader.select("kube_node_status_condition", 'condition="Ready"', 'status!="true"')
    pressed = reader.select("kube_node_status_condition", 'condition=~".*Pressure|NetworkUnavailable"', 'status="true"')
    # The stock rule reads only this series, so it may be the only one that is kept.
    not_ready = reader.select("kube_node_status_condition", 'condition="Ready"', 'status="true"')
    rows = reader.history(f"{unready} > 0 or {pressed} > 0 or {not_ready} == 0", ("node", "condition", "status"))
    for row in sorted(filter(reader.is_current, rows), key=lambda row: row["status"] != "true"):
        known, type = nodes.get(row["node"], Node(**row.base_fields("node"))), row["condition"]
        reason = _UNREADY.get(row["status"], "NotReady") if type == "Ready" else type
        conditions = known.conditions | {type: row.condition(reason)}
        nodes[row["node"]] = known.model_copy(update={"origin": row.origin, "conditions": conditions})
    return Cluster(nodes=tuple(nodes.values()))


def read_node_usage(reader: ExporterReader, nodes: Collection[Node]) -> Cluster:
    at = {host: node.ref for node in nodes for host in (node.ref.name, node.address) if host}

    def of(metric: str, *more: str) -> str:
        return reader.select(metric, *more, instance=f"({any_of(at)})(:[0-9]+)?")

    real, idle = 'fstype=~"ext.|xfs|btrfs|zfs"', 'mode="idle"'
    free_memory = f"{of('node_memory_MemAvailable_bytes')} / {of('node_memory_MemTotal_bytes')}"
    free_disk = f"{of('node_filesystem_avail_bytes', real)} / {of('node_filesystem_size_bytes', real)}"
    queries: dict[Measure, str] = {
        "memory": f"max by (instance) (1 - {free_memory})",
        "disk": f"max by (instance) (1 - {free_disk})",
        "cpu": f"1 - avg by (instance) (rate({of('node_cpu_seconds_total', idle)}[5m]))",
        "up": "max by (instance) (" + of("up", 'job=~".*node.exporter"') + ")",
    }
    rows = ((measure, row) for measure, promql in queries.items() for row in reader.history(promql))
    return Cluster(
        usage=tuple(row.usage(ref, measure) for measure, row in rows if (ref := at.get(host_of(row["instance"]))))
    )


def read_free_capacity(reader: ExporterReader) -> Cluster:
    """A pod that has ended still has its requests exported, and holds none of them."""
    kinds = 'resource=~"cpu|memory"'
    asked = reader.select("kube_pod_container_resource_requests", kinds)
    requests = f"max by (namespace, pod, container, node, resource) ({asked})"
    ended = reader.select("kube_pod_status_phase", 'phase=~"Succeeded|Failed"')
    taken = f"sum by (node, resource) ({requests} unless on (namespace, pod) {ended} > 0)"
    whole = f"max by (node, resource) ({reader.select('kube_node_status_allocatable', kinds)})"
    rows = reader.present(f"max by (resource) ({whole} - {taken} or {whole})")
    return Cluster(room={row["resource"]: row.value for row in rows})
