"""Prometheus as a source. Gathering connects to it by name, since it is where services are discovered."""

from connectors.core.http.settings import HttpSettings
from connectors.core.source import TENANT_EXAMPLE, SourceType

PROMETHEUS = SourceType(
    name="prometheus",
    about="Metrics, from Prometheus, Mimir, Thanos or VictoriaMetrics",
    settings=HttpSettings,
    signals=("metrics",),
    example_url="http://prometheus:9090",
    example_settings=(
        "bearer_token: my-token",
        TENANT_EXAMPLE,
        "link_url: https://prometheus.example.com  # Where links in reports lead.",
    ),
    url_advice="Mimir's ends in /prometheus, and a VictoriaMetrics cluster's in /select/0/prometheus.",
)
