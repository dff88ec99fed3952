"""Finding out which conventions a Prometheus holds, and for which services."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from connectors.core.errors import SourceError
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
    matrix = prometheus.range(promql, *_both_ends(window))
    return frozenset(() if matrix.warning else (series.metric.get("__name__", "") for series in matrix.series))


def discover_metrics(prometheus: Prometheus, convention: MetricConvention, window: Window) -> DiscoveredMetrics:
    """One row for each workload, however many pods and series it has. Raises SourceError."""
    ends, step = _both_ends(window)
    matrix = _ask(prometheus, convention, ends, step)
    # A server that cannot parse a name in quotes would refuse the whole query, so such a label is taken on trust.
    trusted = next((label for label in convention.requests.status if label != label_name(label)), "")
    early = ends.start.timestamp() + step / 2
    found = [_discovered_metric(series, early, trusted) for series in matrix.series if len(series.points)]
    return DiscoveredMetrics(convention, found, matrix.warning)


def labels_of_instance(prometheus: Prometheus, instance: str, window: Window) -> list[dict[str, str]]:
    """The labels of the targets at an address. Raises SourceError."""
    naming = NamingLabels()
    by = ", ".join((*naming.service, *naming.namespace, *naming.cluster))
    promql = f'count by ({by}) (up{{instance="{quoted(instance)}"}})'
    return [series.metric for series in prometheus.range(promql, window, max(1, int(window.seconds) // 10)).series]


def with_exported(labels: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys(labels))
    return [*names, *(EXPORTED + name for name in names if name in TARGET_LABELS)]


def _both_ends(window: Window) -> tuple[Window, int]:
    """A range of one step. A service may be gone by the alert, or new since the start."""
    step = max(1, int(window.seconds))
    return Window(start=window.end - timedelta(seconds=step), end=window.end), step


def _ask(prometheus: Prometheus, convention: MetricConvention, window: Window, step: int) -> Matrix:
    """A pattern for the metrics' names costs Prometheus less than a union of them, but some stores refuse it."""
    if not prometheus.needs_exact_names:
        try:
            return prometheus.range(_promql(convention, exact_names=False), window, step)
        except SourceError as error:
            if error.status != 400:
                raise
    matrix = prometheus.range(_promql(convention, exact_names=True), window, step)
    prometheus.needs_exact_names = True
    return matrix


def _promql(convention: MetricConvention, exact_names: bool) -> str:
    namings = [convention.labels, *([convention.calls.caller] if convention.calls else [])]
    metrics, matchers = convention.metrics, ",".join(filter(None, [_ONE_OF_EACH, convention.where]))
    if exact_names:
        promql, name = by_exact_names(metrics, matchers), NAME_LABEL
    else:
        promql, name = f'{{__name__=~"{quoted(any_of(metrics))}",{matchers}}}', "__name__"
    naming = with_exported(label for side in namings for label in (*side.service, *side.namespace, *side.cluster))
    pods = [label for label in dict.fromkeys([*naming, "pod"]) if label.removeprefix(EXPORTED) in POD_LABELS]
    kept = [name, *(label for label in naming if label not in pods), f"{EXPORTED}job", *REPLICA_LABELS, _STATUS]
    per_instance = [*kept, *pods, *with_exported(convention.labels.instance)]
    if statuses := [label for label in convention.requests.status if label == label_name(label)]:
        promql = _counted(promql, [*per_instance, *statuses])
    for label in reversed(statuses):
        promql = f'label_replace({promql}, "{_STATUS}", "{label}", "{label}", "{convention.requests.statuses}")'
    promql = _counted(promql, per_instance)
    for label in pods:
        for stand_in, pattern in (("$1", "(.+)"), ("$1-0", f"(.+?){POD_SUFFIX}")):
            promql = f'label_replace({promql}, "{_WORKLOAD}{label}", "{stand_in}", "{label}", "{pattern}")'
    return _counted(promql, [*kept, *(_WORKLOAD + label for label in pods)])


def _counted(promql: str, labels: Sequence[str]) -> str:
    return f"count by ({', '.join(dict.fromkeys(labels))}) ({promql})"


def _discovered_metric(series: MatrixSeries, early: float, status: str) -> DiscoveredMetric:
    labels = {key.removeprefix(_WORKLOAD): value for key, value in series.metric.items() if value}
    metric, status = labels.pop("__name__", ""), labels.pop(_STATUS, status)
    return DiscoveredMetric(metric, labels, round(series.points[:, 1].max()), bool(series.points[0, 0] < early), status)
