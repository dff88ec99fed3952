"""Pods and their containers, from kube-state-metrics."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

import numpy as np

from connectors.core.grouping import group_by
from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import Condition, Container, Exit, ObjectRef, Pod
from connectors.core.telemetry.workloads import POD_SUFFIX
from connectors.prometheus.cluster.owners import link_of, read_owners
from connectors.prometheus.cluster.reader import BACK_OFF_SECONDS, ExporterReader, ExporterSeries, moment, named
from connectors.prometheus.promql import any_of
from connectors.prometheus.replies import stretches

_CONTAINER = "kube_pod_(init_)?container_"
_BY = ("namespace", "pod", "container", "reason", "phase", "condition", "resource")
_PLACED_BY = ("namespace", "pod", "node", "created_by_kind", "created_by_name")
_STATES = (
    f"{_CONTAINER}status_(waiting|terminated|last_terminated)_reason",
    "kube_pod_status_(unschedulable|reason|phase|ready)",
    "kube_pod_deletion_timestamp",
)
_UNUSUAL = ('phase!="Running"', 'condition!="true"')
_DETAILS = (
    f"{_CONTAINER}(info|resource_limits|resource_requests|status_last_terminated_(exitcode|timestamp))",
    "kube_pod_(created|spec_volumes_persistentvolumeclaims_info)",
)
_LONGEST_PREFIX = 46  # Kubernetes cuts a longer name short, to fit its own suffix in.
_MOST_DETAILED = 40
_ONE_RUN_SECONDS = 3600  # Restarts further apart than this are not one crash loop.


def read_pods(reader: ExporterReader, workloads: Collection[ObjectRef], pods: Collection[ObjectRef]) -> Cluster:
    """The pods of these workloads, and these pods. Details are asked only of the named ones and unhealthy ones."""
    short = any_of(workload.name for workload in workloads if len(workload.name) <= _LONGEST_PREFIX)
    cut = any_of(workload.name[:_LONGEST_PREFIX] for workload in workloads if len(workload.name) > _LONGEST_PREFIX)
    names = [short and f"({short}){POD_SUFFIX}?", cut and f"({cut}).*", any_of(pod.name for pod in pods)]
    namespaces = {ref.namespace for ref in (*workloads, *pods)}
    chosen = {"namespace": ".+" if "" in namespaces else any_of(namespaces), "pod": "|".join(filter(None, names))}
    placed = reader.present(reader.objects("kube_pod_info", **chosen), _PLACED_BY)
    rows = reader.history(f"{reader.objects(_STATES, *_UNUSUAL, **chosen)} > 0", _BY)
    rows = [row for row in rows if reader.is_current(row, BACK_OFF_SECONDS * (row["reason"] == "CrashLoopBackOff"))]
    unusual = dict.fromkeys(row.ref("pod") for row in sorted(rows, key=_is_over))
    if detailed := list(dict.fromkeys([*pods, *unusual]))[:_MOST_DETAILED]:
        wanted = named(detailed, "pod")
        rows += reader.present(
            reader.objects(_DETAILS, **wanted), (*_BY, "image", "image_spec", "persistentvolumeclaim")
        )
        rows += reader.history(reader.objects([f"{_CONTAINER}status_restarts_total"], **wanted), _BY)
    return _assembled(reader, placed, rows)


def read_pods_on(reader: ExporterReader, nodes: Iterable[str]) -> Cluster:
    return _assembled(reader, reader.present(reader.select("kube_pod_info", node=any_of(nodes)), _PLACED_BY), [])


def _is_over(row: ExporterSeries) -> bool:
    return row.metric.endswith("last_terminated_reason") or row["phase"] == "Succeeded" or row["reason"] == "Completed"


def _assembled(reader: ExporterReader, placed: Sequence[ExporterSeries], rows: Sequence[ExporterSeries]) -> Cluster:
    of_pods = group_by((*rows, *placed), lambda row: row.ref("pod"))
    links = [link for row in placed for link in link_of(row, row.ref("pod"), "created_by_kind", "created_by_name")]
    pods = tuple(_pod(ref, own) for ref, own in of_pods.items())
    above = read_owners(reader, (owner for _, owner in links))
    mounts = (link for pod in pods for link in pod.mounts)
    return Cluster.joined([Cluster(pods=pods, owners=(*links, *mounts)), above])


def _last(rows: Iterable[ExporterSeries], suffix: str, **labels: str) -> ExporterSeries | None:
    found = [row for row in rows if row.metric.endswith(suffix) and all(row[k] == v for k, v in labels.items())]
    return max(found, key=lambda row: row.last, default=None)


def _condition(row: ExporterSeries | None, reason: str = "") -> Condition | None:
    return row.condition(reason or row["reason"] or row["phase"] or "NotReady") if row else None


def _pod(ref: ObjectRef, rows: Sequence[ExporterSeries]) -> Pod:
    names = dict.fromkeys(row["container"] for row in rows if "container" in row.metric)
    containers = tuple(_container(name, [row for row in rows if row["container"] == name]) for name in names)
    waiting = next((container.waiting for container in containers if container.waiting), None)
    created, placed = _last(rows, "kube_pod_created"), _last(rows, "kube_pod_info")
    return Pod(
        ref=ref,
        origin=rows[0].origin,
        node=placed["node"] if placed else "",
        created=created and moment(created.value),
        ending=bool(_last(rows, "deletion_timestamp") or _last(rows, "status_phase", phase="Succeeded")),
        unready=_condition(_last(rows, "status_phase") or _last(rows, "status_ready")) or waiting,
        unscheduled=_condition(_last(rows, "unschedulable"), "Unschedulable"),
        failure=_condition(_last(rows, "kube_pod_status_reason")),
        containers=containers,
        claims=tuple(filter(None, (row["persistentvolumeclaim"] for row in rows))),
    )


def _container(name: str, rows: Sequence[ExporterSeries]) -> Container:
    counter, info = _last(rows, "restarts_total"), _last(rows, "container_info")
    restarts = _restart_times(counter) if counter else []
    final, earlier = _last(rows, "status_terminated_reason"), _last(rows, "last_terminated_reason")
    code, stamp = _last(rows, "exitcode"), _last(rows, "terminated_timestamp")
    last_exit = None
    if ended := earlier or final:
        since = ended.condition("").since if ended is final else None
        last_exit = Exit(
            reason=ended["reason"],
            code=round(code.value) if code else None,
            finished=moment(stamp.value) if stamp else max(restarts, default=since),
            final=ended is final,
        )
    return Container(
        name=name,
        image=info["image_spec"] or info["image"] if info else "",
        init=any("_init_" in row.metric for row in rows),
        restarts=round(counter.value) if counter else 0,
        first_restart=min(restarts, default=None),
        waiting=_condition(_last(rows, "waiting_reason", reason="CrashLoopBackOff") or _last(rows, "waiting_reason")),
        last_exit=last_exit,
        limits={row["resource"]: row.value for row in rows if row.metric.endswith("limits")},
        requests={row["resource"]: row.value for row in rows if row.metric.endswith("requests")},
    )


def _restart_times(counter: ExporterSeries) -> list[datetime]:
    times = counter.points[1:, 0][np.diff(counter.points[:, 1]) > 0]
    return [moment(time) for time in stretches(times, _ONE_RUN_SECONDS)[-1]]
