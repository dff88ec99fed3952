"""The metrics connector, for a server whose fleet is found first."""

from connectors.core.telemetry.aliases import Aliases
from connectors.prometheus.discovery import DiscoveredMetric, DiscoveredMetrics
from connectors.prometheus.fleet import Fleet
from connectors.prometheus.metrics import PrometheusMetrics
from investigator.analysis.gather.conventions import shipped_conventions
from investigator.analysis.gather.discover import discover


def convention_named(name):
    return next(metric for metric in shipped_conventions().metrics if metric.name == name)


def metrics_of(prometheus, window):
    return PrometheusMetrics(prometheus, discover(prometheus, shipped_conventions().metrics, window, Aliases()))


def metrics_of_pay(prometheus):
    """With no discovery, for a server that answers only one query."""
    pay = DiscoveredMetric("http_server_request_duration_seconds_count", {"job": "pay"}, 1, True)
    return PrometheusMetrics(
        prometheus, Fleet([DiscoveredMetrics(convention_named("opentelemetry-http"), [pay])], Aliases())
    )
