"""Finding out which conventions a Prometheus holds, and for which services."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from connectors.core.errors import SourceError
from connectors.core.grouping import group_by
from connectors.core.telemetry.labels import EXPORTED, POD_LABELS, REPLICA_LABELS, TARGET_LABELS, NamingLabels
from connectors.core.telemetry.queries import Window
from connectors.core.telemetry.workloads import POD_SUFFIX
from connectors.prometheus.client import Prometheus
from connectors.prometheus.conventions import MetricConvention
from connectors.prometheus.metric_names import NAME_LABEL, by_exact_names
from connectors.prometheus.promql import any_of, label_name, quoted
from connectors.prometheus.replies import Matrix, MatrixSeries

_WORKLOAD = "workload_of_"
_STATUS = "label_with_status"
_ROUTED = "has_a_route"
# One bucket shows that there are buckets. A summary's quantiles would pass for a native histogram.
_ONE_OF_EACH = r'le=~"|\\+Inf",quantile=""'


@dataclass(frozen=True)
class DiscoveredMetric:
    """One metric of one workload."""

    metric: str
    labels: dict[str, str]  # One pod's name stands for all of its workload's.
    instances: int
    from_the_start: bool
    status: str = ""  # The label that holds its requests' status.
    has_route: bool = False
    known_as: tuple[str, ...] = ()


@dataclass(frozen=True)
class DiscoveredMetrics:
    convention: MetricConvention
    metrics: Sequence[DiscoveredMetric] = ()
    warning: str | None = None


def list_metrics(prometheus: Prometheus, sought: Iterable[str], window: Window) -> frozenset[str]:
    """The metrics that it may have, or on a server with only a query API, those of `sought`. Empty if it cannot say."""
    try:
        return frozenset(prometheus.metric_names(window))
    except SourceError as error:
        if error.status is None or error.retry:
            raise
    promql = f'count by (__name__) ({{__name__=~"{quoted(any_of(sought))}",{_ONE_OF_EACH}}})'
    matrix = prometheus.range(promql, *both_ends(window))
    return frozenset(() if matrix.warning else (series.metric.get("__name__", "") for series in matrix.series))


def discover_metrics(
    prometheus: Prometheus, convention: MetricConvention, window: Window, route_labels: Sequence[str] = ()
) -> DiscoveredMetrics:
    """One row for each workload, however many pods and series it has. Raises SourceError."""
    ends, step = both_ends(window)
    matrix = _ask(prometheus, partial(_promql, convention, route_labels), ends, step)
    # A server that cannot parse a name in quotes would refuse the whole query, so such a label is taken on trust.
    trusted = next((label for label in convention.requests.status if label != label_name(label)), "")
    early = ends.start.timestamp() + step / 2
    found = [_discovered(series, early, trusted, convention.known_as) for series in matrix.series if len(series.points)]
    if convention.known_as:
        found = list(map(_joined, group_by(found, lambda row: (row.metric, row.status, *row.labels.items())).values()))
    places = {metric: place for place, metric in enumerate(convention.metrics)}
    return DiscoveredMetrics(convention, sorted(found, key=lambda row: places.get(row.metric, 0)), matrix.warning)


def labels_of_instance(prometheus: Prometheus, instance: str, window: Window) -> list[dict[str, str]]:
    """The labels of the targets at an address. Raises SourceError."""
    naming = NamingLabels()
    by = ", ".join((*naming.service, *naming.namespace, *naming.cluster))
    promql = f'count by ({by}) (up{{instance="{quoted(instance)}"}})'
    return [series.metric for series in prometheus.range(promql, window, max(1, int(window.seconds) // 10)).series]


def with_exported(labels: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys(labels))
    return [*names, *(EXPORTED + name for name in names if name in TARGET_LABELS)]


def both_ends(window: Window) -> tuple[Window, int]:
    """A range of one step. A service may be gone by the alert, or new since the start."""
    step = max(1, int(window.seconds))
    return Window(start=window.end - timedelta(seconds=step), end=window.end), step


def _ask(prometheus: Prometheus, promql: Callable[[bool], str], window: Window, step: int) -> Matrix:
    """A pattern for the metrics' names costs Prometheus less than a union of them, but some stores refuse it."""
    if not prometheus.needs_exact_names:
        try:
            return prometheus.range(promql(False), window, step)
        except SourceError as error:
            if error.status != 400:
                raise
    matrix = prometheus.range(promql(True), window, step)
    prometheus.needs_exact_names = True
    return matrix


def _promql(convention: MetricConvention, route_labels: Sequence[str], exact_names: bool) -> str:
    namings = [convention.labels, *([convention.calls.caller] if convention.calls else [])]
    metrics, matchers = convention.metrics, ",".join(filter(None, [_ONE_OF_EACH, convention.where]))
    if exact_names:
        promql, name = by_exact_names(metrics, matchers), NAME_LABEL
    else:
        promql, name = f'{{__name__=~"{quoted(any_of(metrics))}",{matchers}}}', "__name__"
    naming = with_exported(label for side in namings for label in (*side.service, *side.namespace, *side.cluster))
    naming = [label for label in naming if label.removeprefix(EXPORTED) not in convention.ignored_labels]
    pods = [label for label in dict.fromkeys([*naming, "pod"]) if label.removeprefix(EXPORTED) in POD_LABELS]
    kept = [name, *(label for label in naming if label not in pods), f"{EXPORTED}job", *REPLICA_LABELS, _STATUS]
    kept += [*convention.known_as, *[_ROUTED] * bool(route_labels)]
    per_instance = [*kept, *pods, *with_exported(convention.labels.instance)]
    if statuses := [label for label in convention.requests.status if label == label_name(label)]:
        promql = _counted(promql, [*per_instance, *statuses, *route_labels])
    for label in route_labels:
        promql = f'label_replace({promql}, "{_ROUTED}", "yes", "{label}", ".+")'
    for label in reversed(statuses):
        promql = f'label_replace({promql}, "{_STATUS}", "{label}", "{label}", "{convention.requests.statuses}")'
    promql = _counted(promql, per_instance)
    for label in pods:
        for stand_in, pattern in (("$1", "(.+)"), ("$1-0", f"(.+?){POD_SUFFIX}")):
            promql = f'label_replace({promql}, "{_WORKLOAD}{label}", "{stand_in}", "{label}", "{pattern}")'
    return _counted(promql, [*kept, *(_WORKLOAD + label for label in pods)])


def _counted(promql: str, labels: Sequence[str]) -> str:
    return f"count by ({', '.join(dict.fromkeys(labels))}) ({promql})"


def _discovered(series: MatrixSeries, early: float, status: str, known_as: Sequence[str]) -> DiscoveredMetric:
    labels = {key.removeprefix(_WORKLOAD): value for key, value in series.metric.items() if value}
    metric, status, has_route = labels.pop("__name__", ""), labels.pop(_STATUS, status), bool(labels.pop(_ROUTED, ""))
    addresses = tuple(labels.pop(label) for label in known_as if label in labels)
    instances, from_the_start = round(series.points[:, 1].max()), bool(series.points[0, 0] < early)
    return DiscoveredMetric(metric, labels, instances, from_the_start, status, has_route, addresses)


def _joined(alike: Sequence[DiscoveredMetric]) -> DiscoveredMetric:
    """Rows that differ only in the address by which the service was called."""
    return replace(
        alike[0],
        instances=max(found.instances for found in alike),
        from_the_start=any(found.from_the_start for found in alike),
        known_as=tuple(address for found in alike for address in found.known_as),
    )
