"""What Prometheus and the blackbox exporter cannot reach."""

from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache

from connectors.core.errors import SourceError
from connectors.core.telemetry.addresses import host_of
from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import BlackboxProbe, Condition, ObjectRef, Provenance, ScrapeTarget
from connectors.core.telemetry.workloads import workload_of
from connectors.prometheus.cluster.owners import read_owners
from connectors.prometheus.cluster.reader import ADDRESSES, ExporterReader, ExporterSeries, moment
from connectors.prometheus.promql import any_of

_FAILURE_DETAILS = "probe_(http_status_code|failed_due_to_regex|ip_protocol|duration_seconds|success)"
_TIMED_OUT_SECONDS = 2  # A refusal comes at once.
_MOST_PROBES = 50


def read_targets(reader: ExporterReader, jobs: Collection[ObjectRef]) -> Cluster:
    @cache
    def errors() -> dict[tuple[str, str], str]:
        with suppress(SourceError):  # A store that only answers queries knows no targets.
            found = reader.prometheus.scrape_errors()
            return {(job, reader.masker.text(instance)): error for (job, instance), error in found.items()}
        return {}

    return Cluster.joined(_of_job(reader, job, errors) for job in jobs)


def _of_job(reader: ExporterReader, job: ObjectRef, scrape_errors: Callable[[], dict[tuple[str, str], str]]) -> Cluster:
    place = {"namespace": any_of([job.namespace])} if job.namespace else {}
    up = reader.select("up", job=any_of([job.name]), **place)
    rows = reader.history(f"min by (instance, namespace, pod) ({up})")  # One address may serve several paths.
    errors = scrape_errors() if any(not row.value for row in rows) else {}
    targets = [
        _target(reader, job, row, errors.get((job.name, row["instance"]), "")) for row in rows if reader.is_current(row)
    ]
    if not targets:
        origin = Provenance(source="metrics", query=up, link=reader.prometheus.link(up, reader.window))
        gone = Condition(reason="Absent", since=max((row.last for row in rows), default=None))
        targets = [ScrapeTarget(ref=job, origin=origin, down=gone, ever_up=bool(rows))]
    down = {target.instance for target in targets if target.down}
    pods = sorted({row.ref("pod") for row in rows if row["pod"] and (row["instance"] in down or not down)})
    if len({workload_of(pod.name) for pod in pods}) != 1:  # One job may scrape many workloads.
        return Cluster(targets=tuple(targets))
    return Cluster.joined([Cluster(targets=tuple(targets), owners=((job, pods[0]),)), read_owners(reader, pods[:1])])


def _target(reader: ExporterReader, job: ObjectRef, row: ExporterSeries, error: str) -> ScrapeTarget:
    down = _outage(reader, row, "Down", error)
    ever_up = bool(row.points[:, 1].any())
    return ScrapeTarget(
        ref=job, origin=row.origin, instance=row["instance"], pod=row["pod"], down=down, ever_up=ever_up
    )


def _outage(reader: ExporterReader, row: ExporterSeries, reason: str, message: str = "") -> Condition | None:
    """Of a series that was 0 when the alert fired."""
    times, values = row.points[row.points[:, 0] <= reader.fired_at.timestamp() + reader.step_seconds].T
    if not len(times) or values[-1]:
        return None
    since = times[times > max(times[values > 0], default=0)][0]
    return Condition(reason=reason, message=message, since=moment(since))


def read_probes(reader: ExporterReader, wanted: Collection[str]) -> Cluster:
    """Those of these addresses, and all that fail."""
    failing = f"{reader.select('probe_success')} == 0"
    details: dict[str, dict[str, float]] = defaultdict(dict)
    for row in reader.present(f"{reader.select([_FAILURE_DETAILS])} and on (instance, target, job) {failing}"):
        details[address_of(row)][row.metric.removeprefix("probe_")] = float(row.points[0, 1])
    if not (addresses := list(dict.fromkeys([*wanted, *details]))[:_MOST_PROBES]):
        return Cluster()
    success = at_hosts(reader, "probe_success", addresses)
    backends = _backends(reader, {host_of(address) for address in addresses})
    probes = (
        BlackboxProbe(
            ref=ObjectRef("probe", address),
            origin=row.origin,
            failure=_outage(reader, row, _failure_reason(details[address])),
            status=round(details[address].get("http_status_code", 0)),
            backends=tuple(ref for host, ref in backends if host == host_of(address)),
        )
        for row in reader.history(f"min by (instance, target) ({success})")
        if (address := address_of(row)) in addresses and reader.is_current(row)
    )
    return Cluster(probes=tuple(probes))


def at_hosts(reader: ExporterReader, metric: str, addresses: Collection[str]) -> str:
    """By host, so that no secret in an address comes into the query."""
    pattern = f"(?i).*({any_of(map(host_of, addresses))}).*"
    return " or ".join(reader.select(metric, **{label: pattern}) for label in ADDRESSES)


def address_of(row: ExporterSeries) -> str:
    return row["target"] or row["instance"]


def _failure_reason(details: dict[str, float]) -> str:
    if details.get("ip_protocol") == 0:
        return "Unresolved"
    if details.get("failed_due_to_regex"):
        return "WrongContent"
    if details.get("http_status_code"):
        return "WrongStatus"
    if "duration_seconds" not in details:
        return "Failed"
    return "TimedOut" if details["duration_seconds"] >= _TIMED_OUT_SECONDS else "NoConnection"


def _backends(reader: ExporterReader, hosts: Collection[str]) -> list[tuple[str, ObjectRef]]:
    requests = reader.select("nginx_ingress_controller_requests", host=any_of(hosts))
    rows = reader.present(requests, ("host", "namespace", "service"))
    return [(row["host"], row.ref("service")) for row in rows if row["service"]]
