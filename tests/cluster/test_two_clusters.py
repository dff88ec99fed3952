"""One real Prometheus that holds the same Deployment in two clusters, down in staging and well in prod."""

from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from investigator.domain.alert import Alert
from investigator.domain.settings import Settings
from investigator.engine.api import investigate_alerts
from tests.analysis.gather.investigating import gaps
from tests.servers import run_prometheus
from tests.servers.fixtures import needs_server

NOW = datetime.now(UTC).replace(microsecond=0)


@pytest.fixture(scope="module")
def settings():
    def pods(metric, cluster, minute):
        return 0 if "status" in metric and cluster == "staging" and minute > -20 else 2

    lines = [
        f'kube_deployment_{metric}{{cluster_name="{cluster}",namespace="shop",deployment="cart"}} '
        f"{pods(metric, cluster, minute)} {NOW.timestamp() + 60 * minute:.0f}"
        for metric in ("spec_replicas", "status_replicas_available", "status_replicas_ready")
        for cluster in ("prod", "staging")
        for minute in range(-70, 10)
    ]
    with ExitStack() as stack:
        with needs_server():
            server = stack.enter_context(run_prometheus(openmetrics="\n".join(lines)))
        yield Settings(prometheus={"url": server.url})


def investigated(settings, **labels):
    named = {"alertname": "KubeDeploymentReplicasMismatch", "namespace": "shop", "deployment": "cart"}
    alerts = [Alert(labels=named | labels, starts_at=NOW)]
    result = investigate_alerts("test", alerts, settings)
    return result.report, [workload.ready for workload in result.recording.telemetry.cluster.workloads]


@pytest.mark.parametrize(("cluster", "ready"), [("prod", 2), ("staging", 0)])
def test_only_the_alerts_own_cluster_is_read(settings, cluster, ready):
    report, read = investigated(settings, cluster_name=cluster)
    assert (read, gaps(report, "kubernetes")) == ([ready], "")
    assert (report.verdict == "root_cause") == (cluster == "staging")


def test_for_an_alert_that_names_neither_the_two_states_are_not_mixed(settings):
    report, read = investigated(settings)
    assert read == []
    assert "which of the clusters prod and staging" in gaps(report, "kubernetes")
