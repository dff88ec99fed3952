"""Real servers for tests. Each `run_*` is a context manager that serves on 127.0.0.1 and cleans up after itself."""

from tests.servers.alertmanager import Alertmanager, run_alertmanager
from tests.servers.jaeger import Jaeger, run_jaeger
from tests.servers.kubernetes import Kubernetes, run_kubernetes
from tests.servers.opensearch import OpenSearch, run_opensearch
from tests.servers.postgres import Postgres, run_postgres
from tests.servers.programs import MissingServer
from tests.servers.prometheus import Prometheus, run_prometheus
from tests.servers.redis import Redis, run_redis

__all__ = [
    "Alertmanager",
    "Jaeger",
    "Kubernetes",
    "MissingServer",
    "OpenSearch",
    "Postgres",
    "Prometheus",
    "Redis",
    "run_alertmanager",
    "run_jaeger",
    "run_kubernetes",
    "run_opensearch",
    "run_postgres",
    "run_prometheus",
    "run_redis",
]
