"""Metrics that look like requests, of services whose errors or latency no convention shows."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from connectors.core.grouping import group_by
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.labels import EXPORTED, TARGET_LABELS, NamingLabels
from connectors.core.telemetry.queries import Window
from connectors.prometheus.client import Prometheus
from connectors.prometheus.conventions import HTTP_STATUS, RequestMetrics
from connectors.prometheus.fleet import Fleet
from connectors.prometheus.inference import MetricName
from connectors.prometheus.metric_names import NAME_LABEL, by_exact_names
from connectors.prometheus.promql import any_of, label_name, quoted, series

_MOST_EXAMINED, _IN_A_QUERY = 500, 100
_MOST_DESCRIBED, _MOST_VALUES = 10, 50
_STATUS_LIKE = re.compile(r"status|code|result|outcome|success|error", re.IGNORECASE)
_ANOTHER_NUMBER = re.compile(r"port|size|id$|shard|version", re.IGNORECASE)
_FAILED = "(?i).*(err|fail|timeout|exception|unavailable|internal).*"
_SUCCEEDED = re.compile(r"ok|succe\w+|good|done|completed?|0", re.IGNORECASE)


@dataclass(frozen=True)
class UnplacedMetric:
    name: str
    services: Sequence[Identity]
    requests: RequestMetrics  # What would place it.
    statuses: Sequence[str]  # The values of its status label.


@dataclass(frozen=True)
class Unplaced:
    metrics: Sequence[UnplacedMetric]
    left_out: int  # Metrics that were not examined or not described.


def find_unplaced(prometheus: Prometheus, fleet: Fleet, names: Collection[str], window: Window) -> Unplaced:
    """Raises SourceError."""
    now = Window(start=window.end, end=window.end)
    possible = sorted(filter(lambda name: name.may_be_an_applications, map(MetricName, names)), key=_unlikely)
    examined = [name.text for name in possible[:_MOST_EXAMINED]]
    found: list[tuple[str, str, Identity]] = []
    for start in range(0, len(examined), _IN_A_QUERY):
        for labels in _examples(prometheus, examined[start : start + _IN_A_QUERY], now):
            metric, status = labels["__name__"], _status_label(labels)
            if (service := fleet.service_of(NamingLabels(), labels)) and _would_help(metric, status, service, fleet):
                found.append((metric, status, service))
    by_metric = group_by(found, lambda row: row[0])
    described = []
    for metric in sorted(by_metric, key=examined.index)[:_MOST_DESCRIBED]:
        status = max(status for _, status, _ in by_metric[metric])
        values = _values(prometheus, metric, status, now) if status else []
        services = sorted({service for *_, service in by_metric[metric]})
        described.append(UnplacedMetric(metric, services, _requests(metric, status, values), values))
    return Unplaced(described, len(possible) - len(examined) + len(by_metric) - len(described))


def _unlikely(name: MetricName) -> tuple[bool, bool, str]:
    return not name.may_count_served_requests, not name.is_of_requests, name.text


def _examples(prometheus: Prometheus, metrics: Sequence[str], now: Window) -> Iterator[Mapping[str, str]]:
    """A few whole series of each metric and job."""
    if prometheus.needs_exact_names:
        selected, name = by_exact_names(metrics, 'le=""'), NAME_LABEL
    else:
        selected, name = f'{{__name__=~"{quoted(any_of(metrics))}"}}', "__name__"
    promql = f"topk by ({name}, job, {EXPORTED}job, app) (3, {selected})"
    return (one.metric for one in prometheus.range(promql, now, 1).series)


def _status_label(labels: Mapping[str, str]) -> str:
    own = sorted(label for label in labels if label not in TARGET_LABELS and not _ANOTHER_NUMBER.search(label))
    numbered = [label for label in own if re.fullmatch(HTTP_STATUS, labels[label])]
    named = [label for label in own if _STATUS_LIKE.search(label)]
    return next(iter([label for label in numbered if label in named] or numbered or named), "")


def _would_help(metric: str, status: str, service: Identity, fleet: Fleet) -> bool:
    name, has = MetricName(metric), fleet.signals([service])
    if service in fleet.roles or "client" in name.words:
        return False
    is_duration = name.may_count_served_requests and not name.as_requests(()).counters
    return bool(status and "error_ratio" not in has) or (is_duration and "latency_mean" not in has)


def _values(prometheus: Prometheus, metric: str, label: str, now: Window) -> list[str]:
    selected = series(metric, f'{label_name(label)}!=""')
    promql = f"topk({_MOST_VALUES}, sum by ({label_name(label)}) ({selected}))"
    return sorted(one.metric.get(label, "") for one in prometheus.range(promql, now, 1).series)


def _requests(metric: str, status: str, values: Sequence[str]) -> RequestMetrics:
    requests = MetricName(metric).as_requests([status] if status else [])
    if not values or any(re.fullmatch(HTTP_STATUS, value) for value in values):
        return requests
    others = [value for value in values if not _SUCCEEDED.fullmatch(value)]
    if {value.lower() for value in values} <= {"true", "false"}:
        failed = "(?i)true" if "error" in status.lower() else "(?i)false"
    elif not others or any(re.fullmatch(_FAILED, value) for value in others):
        failed = _FAILED
    else:
        failed = any_of(others)
    return requests.model_copy(update={"failed": failed, "rejected": None})
