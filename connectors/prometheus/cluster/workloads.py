"""Workloads, Jobs and autoscalers, from kube-state-metrics."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from connectors.core.grouping import group_by
from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import Autoscaler, Condition, Job, ObjectRef, ScaleToZero, Workload
from connectors.prometheus.cluster.reader import ExporterReader, ExporterSeries, moment, named
from connectors.prometheus.promql import any_of

# The metrics of how many pods are wanted, ready and updated.
_COUNTS = {
    "deployment": ("spec_replicas", "status_replicas_available", "status_replicas_updated"),
    "statefulset": ("replicas", "status_replicas_ready", "status_replicas_updated"),
    "daemonset": ("status_desired_number_scheduled", "status_number_available", "status_updated_number_scheduled"),
}
_HPA = "horizontalpodautoscaler"


def read_workloads(reader: ExporterReader, workloads: Collection[ObjectRef]) -> Cluster:
    namespaces = {workload.namespace for workload in workloads}
    place = ".+" if "" in namespaces else any_of(namespaces)
    names = any_of(workload.name for workload in workloads)
    selected = (
        reader.objects([f"kube_{kind}_({'|'.join(counts)}|spec_paused)"], namespace=place, **{kind: names})
        for kind, counts in _COUNTS.items()
    )
    rows = reader.present(" or ".join(selected), ("namespace", *_COUNTS))
    matchers = ('condition=~"Progressing|ReplicaFailure"', 'status!="unknown"')
    conditions = reader.objects("kube_deployment_status_condition", *matchers, namespace=place, deployment=names)
    by = ("namespace", "deployment", "condition", "status")
    states = [row for row in reader.present(f"{conditions} > 0", by) if rows]
    return Cluster(workloads=tuple(workload for kind in _COUNTS for workload in _workloads(kind, rows, states)))


def _workloads(kind: str, rows: Iterable[ExporterSeries], states: Sequence[ExporterSeries]) -> Iterator[Workload]:
    def condition(ref: ObjectRef, type: str, status: str, reason: str) -> Condition | None:
        holds = any((row.ref(kind), row["condition"], row["status"]) == (ref, type, status) for row in states)
        return Condition(reason=reason) if holds else None

    of_kind = (row for row in rows if row.metric.startswith(f"kube_{kind}_"))
    for ref, own in group_by(of_kind, lambda row: row.ref(kind)).items():
        values = {row.metric.removeprefix(f"kube_{kind}_"): round(row.points[0, 1]) for row in own}
        wanted, ready, updated = (values.get(name) for name in _COUNTS[kind])
        if wanted is not None and ready is not None:
            yield Workload(
                **own[0].base_fields(kind),
                wanted=wanted,
                ready=ready,
                updated=wanted if updated is None else updated,
                paused=bool(values.get("spec_paused")),
                stalled=condition(ref, "Progressing", "false", "ProgressDeadlineExceeded"),
                refused=condition(ref, "ReplicaFailure", "true", "FailedCreate"),
            )


def read_scalings(reader: ExporterReader, idle: Collection[ObjectRef]) -> Cluster:
    """Of workloads that want no pods. One that has wanted none for the whole window has no scaling."""
    by_kind = group_by(idle, lambda ref: ref.kind)
    selected = (
        reader.objects([f"kube_{kind}_{_COUNTS[kind][0]}"], **named(refs, kind)) for kind, refs in by_kind.items()
    )
    found = []
    for row in reader.history(" or ".join(selected), ("namespace", *by_kind)):
        times, wanted = row.points.T
        ref = next((row.ref(kind) for kind in by_kind if row.metric.startswith(f"kube_{kind}_")), None)
        if ref and ref in idle and wanted.any() and not row.value:
            last = wanted.nonzero()[0][-1]
            time, replicas = moment(times[last + 1]), round(wanted[last])
            found.append(ScaleToZero(ref=ref, origin=row.origin, time=time, replicas=replicas))
    return Cluster(scalings=tuple(found))


def read_jobs(reader: ExporterReader, jobs: Collection[ObjectRef]) -> Cluster:
    metrics = ["kube_job_(failed|complete|status_(failed|active|start_time))"]
    selected = reader.objects(metrics, 'condition=~"|true"', **named(jobs, "job_name"))
    found = []
    rows = reader.history(f"{selected} > 0", ("namespace", "job_name", "reason"))
    for own in group_by(filter(reader.is_current, rows), lambda row: row.ref("job", "job_name")).values():
        by_metric = {row.metric.removeprefix("kube_job_"): row for row in own}
        failed, started = by_metric.get("failed"), by_metric.get("status_start_time")
        reason = next(filter(None, (row["reason"] for row in own)), "Failed")
        job = Job(
            **own[0].base_fields("job", "job_name"),
            started=started and moment(started.value),
            active="status_active" in by_metric and "complete" not in by_metric,
            failure=failed and failed.condition(reason),
        )
        found.append(job)
    return Cluster(jobs=tuple(found))


def read_autoscalers(reader: ExporterReader, autoscalers: Collection[ObjectRef]) -> Cluster:
    metrics = [f"kube_{_HPA}_(spec_(min|max)_replicas|status_(current_replicas|condition)|(spec|status)_target_metric)"]
    by = ("namespace", _HPA, "metric_name", "metric_target_type", "condition", "status")
    rows = reader.history(reader.objects(metrics, **named(autoscalers, _HPA)), by)
    found = (_autoscaler(own) for own in group_by(filter(reader.is_current, rows), lambda row: row.ref(_HPA)).values())
    return Cluster(autoscalers=tuple(filter(None, found)))


def _autoscaler(rows: Sequence[ExporterSeries]) -> Autoscaler | None:
    def all_of(suffix: str) -> list[ExporterSeries]:
        return [row for row in rows if row.metric.endswith(suffix)]

    if not all_of("max_replicas") or not all_of("current_replicas"):
        return None
    most, current = all_of("max_replicas")[0].value, all_of("current_replicas")[0]
    below = current.points[current.points[:, 1] < most, 0]
    at_most = current.points[current.points[:, 0] > max(below, default=0), 0]
    readings = [
        (measured.value / target.value, measured.value, target)
        for target in all_of("spec_target_metric")
        for measured in all_of("status_target_metric")
        if target.value and all(measured[label] == target[label] for label in ("metric_name", "metric_target_type"))
    ]
    _, value, target = max(readings, key=lambda reading: reading[0], default=(0, None, None))
    target = target or next(iter(all_of("spec_target_metric")), None)
    inactive = any(row.value and (row["condition"], row["status"]) == ("ScalingActive", "false") for row in rows)
    return Autoscaler(
        **current.base_fields(_HPA),
        least=round(min((row.value for row in all_of("min_replicas")), default=1)),
        most=round(most),
        current=round(current.value),
        at_most_since=moment(at_most[0]) if len(at_most) else None,
        metric=target["metric_name"] if target else "",
        value=value,
        target=target.value if target else None,
        unit="%" if target and target["metric_target_type"] == "utilization" else "",
        blind=Condition(reason="ScalingActive is false") if inactive and current.value else None,
    )
