"""What containers used, and which of their probes failed, from the kubelet."""

from collections.abc import Collection

import numpy as np

from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import Measure, ObjectRef, WarningEvent
from connectors.prometheus.cluster.reader import ExporterReader, moment, named

_BY = "namespace, pod, container"
_REAL = ('container!=""', 'container!="POD"')


def read_memory(reader: ExporterReader, pods: Collection[ObjectRef]) -> Cluster:
    """Each run of a container is a series of its own, which lingers beside the next one's."""
    memory = reader.select("container_memory_working_set_bytes", *_REAL, **named(pods, "pod"))
    return _usage(reader, {"memory": f"max by ({_BY}, id) ({memory})"})


def read_cpu(reader: ExporterReader, pods: Collection[ObjectRef]) -> Cluster:
    def rate(metric: str) -> str:
        counter = reader.select(f"container_cpu_{metric}_total", *_REAL, **named(pods, "pod"))
        return f"sum by ({_BY}) (rate({counter}[5m]))"

    throttled = f"{rate('cfs_throttled_periods')} / {rate('cfs_periods')}"
    return _usage(reader, {"throttled": throttled, "cpu": rate("usage_seconds")})


def read_failed_probes(reader: ExporterReader, pods: Collection[ObjectRef]) -> Cluster:
    """In the form of the events that the API would give."""
    failed = reader.select("prober_probe_total", 'result="failed"', **named(pods, "pod"))
    events = []
    for row in reader.history(f"max by ({_BY}, probe_type) ({failed})"):
        increases = np.maximum(np.diff(row.points[:, 1]), 0)
        if len(times := row.points[1:, 0][increases > 0]):
            event = WarningEvent(
                **row.base_fields("pod"),
                reason="Unhealthy",
                message=f"{row['probe_type']} probe failed",
                container=row["container"],
                count=round(increases.sum()),
                first=moment(times[0]),
                last=moment(times[-1]),
            )
            events.append(event)
    return Cluster(events=tuple(events))


def _usage(reader: ExporterReader, queries: dict[Measure, str]) -> Cluster:
    rows = ((measure, row) for measure, promql in queries.items() for row in reader.history(promql))
    return Cluster(usage=tuple(row.usage(row.ref("pod"), measure, row["container"]) for measure, row in rows))
