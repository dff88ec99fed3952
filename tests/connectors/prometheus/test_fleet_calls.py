"""Whom the names in a service graph's series stand for."""

from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
from connectors.prometheus.discovery import DiscoveredMetric, DiscoveredMetrics
from connectors.prometheus.fleet import Fleet
from tests.connectors.discovered import convention_named


def discovered(convention, metric, *rows):
    return DiscoveredMetrics(
        convention_named(convention), [DiscoveredMetric(metric, labels, 1, True) for labels in rows]
    )


def test_a_callee_with_no_cluster_is_not_its_namesake_in_another():
    services = [{"service": "cart", "cluster": "prod"}, {"service": "pay", "cluster": "staging"}]
    served = discovered("opentelemetry-http", "http_server_request_duration_seconds_count", *services)
    graph = discovered("service-graph", "traces_service_graph_request_total", {"client": "cart", "server": "pay"})
    assert Fleet([served, graph], Aliases()).calls == [(Identity("cart", "", "prod"), Identity("pay"))]
