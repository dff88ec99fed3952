"""An alert from staging, put to a real Prometheus whose external labels say prod."""

import json
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import urlencode

import polars as pl
import pytest

from connectors.core.masking import Masker
from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import QueryResult
from connectors.core.telemetry.tables import SCHEMAS
from investigator import investigate
from investigator.analysis.gather.inspecting import Inspector
from investigator.analysis.gather.live import LiveProvider, Stack
from investigator.analysis.gather.recording import unpack
from investigator.analysis.gather.source_cluster import SourceCluster
from investigator.analysis.gather.sources import LiveSource
from investigator.domain.alert import Alert, question_about
from investigator.domain.policy import Policy
from investigator.domain.settings import Settings
from investigator.domain.settings.limits import Limits
from investigator.engine.api import investigate_alerts
from tests.analysis.gather.investigating import gaps
from tests.servers import run_prometheus
from tests.servers.fixtures import needs_server
from tests.servers.prometheus import RULES_FILE

NOW = datetime.now(UTC).replace(microsecond=0)
FIRED = NOW - timedelta(minutes=2)
# Each service, its cluster label, and whether it has failed for five minutes. Those of eu are federated.
SERVICES = [
    *(("checkout", "", False), ("billing", "", True)),
    *(("checkout", "eu", True), ("billing", "eu", False)),
]
OTHER_CLUSTER = "the sources are those of cluster prod (by Prometheus's external labels)"


def ratio(service, by="job, namespace", where=""):
    def total(code):
        return f'sum by ({by}) (rate(http_requests_total{{job="{service}"{code}{where}}}[2m]))'

    return total(',code="500"') + f" / {total('')} > 0.05"


def history():
    for service, cluster, fails in SERVICES:
        for code in ("200", "500"):
            labels = f'job="{service}",namespace="shop",code="{code}"' + f',cluster="{cluster}"' * bool(cluster)
            count = 0
            for second in range(-2400, 1, 15):
                count += 300 if code == "200" or (fails and second > -300) else 0.1
                yield f"http_requests_total{{{labels}}} {count} {NOW.timestamp() + second:.0f}"


@pytest.fixture(scope="module")
def settings():
    rules = [
        {"alert": name, "expr": ratio("billing", where=',cluster=""'), "labels": {"cluster": value}}
        for name, value in (("Labelled", "blue"), ("Copied", "{{ $externalLabels.cluster }}"))
    ]
    config = json.dumps({"global": {"external_labels": {"cluster": "prod"}}, "rule_files": [RULES_FILE]})
    groups = json.dumps({"groups": [{"name": "errors", "rules": rules}]})
    with ExitStack() as stack:
        with needs_server():
            server = stack.enter_context(run_prometheus(config=config, rules=groups, openmetrics="\n".join(history())))
        yield Settings(prometheus={"url": server.url})


def alert(service, cluster, name="HighErrorRate", expression=None):
    link = "/graph?" + urlencode({"g0.expr": expression or ratio(service, where=',cluster=""')})
    labels = {"alertname": name, "job": service, "namespace": "shop", "cluster": cluster}
    return Alert(labels=labels, starts_at=FIRED, generator_url=link)


def investigated(settings, *alerts):
    result = investigate_alerts("test", alerts, settings, as_of=NOW)
    return result.report, result.recording


@pytest.mark.parametrize(
    "asked",
    [
        alert("checkout", "staging"),
        alert("billing", "staging"),
        alert("billing", "staging", "Copied"),
        question_about(Identity("billing", "shop", "staging"), FIRED),
    ],
    ids=["well in prod", "failing in prod", "a rule that copies the external label", "a question"],
)
def test_prods_series_neither_clear_nor_blame_staging(settings, asked, tmp_path):
    report, recording = investigated(settings, asked)
    assert (report.verdict, report.causes) == ("inconclusive", [])
    assert OTHER_CLUSTER in gaps(report, "alert")
    assert OTHER_CLUSTER in report.summary.what
    assert asked.is_manual or recording.manifest.problem.rule.holds is None
    unpack(recording.pack(), tmp_path / "saved")
    replayed = investigate(tmp_path / "saved")
    assert (replayed.summary, replayed.causes, replayed.gaps) == (report.summary, report.causes, report.gaps)


@pytest.mark.parametrize(
    "asked",
    [
        alert("billing", "prod"),
        alert("billing", "blue", "Labelled"),
        alert("checkout", "eu", expression=ratio("checkout", "job, namespace, cluster")),
    ],
    ids=["its own", "a rule's label", "federated"],
)
def test_an_alert_that_this_prometheus_can_speak_for_is_measured(settings, asked):
    report, recording = investigated(settings, asked)
    assert recording.manifest.problem.rule.holds
    assert OTHER_CLUSTER not in gaps(report, "alert")
    assert report.verdict == "root_cause"
    assert (report.causes[0].service, report.causes[0].cluster) == (asked.labels["job"], asked.labels["cluster"])


def test_a_federated_service_does_not_take_the_anomaly_of_its_unlabelled_namesake(settings):
    report, recording = investigated(settings, alert("billing", "eu", expression=ratio("billing", "job, cluster")))
    assert recording.manifest.problem.rule.holds is not True
    assert "billing" not in [cause.service for cause in report.causes]


def test_an_incident_in_both_clusters_still_reads_prods_series(settings):
    report, _ = investigated(settings, alert("billing", "staging"), alert("billing", "prod"))
    assert (report.causes[0].service, report.causes[0].cluster) == ("billing", "prod")
    assert "says nothing of staging" in gaps(report, "alert")


@pytest.mark.parametrize(
    ("api_cluster", "labelled", "is_other"),
    [("prod", "", True), ("prod", "prod", True), ("prod", "staging", False), ("staging", "", False), ("", "", False)],
)
def test_the_apis_cluster_stands_in_unless_the_store_holds_the_alerts(api_cluster, labelled, is_other):
    fleet = SimpleNamespace(services=[Identity("billing", cluster=labelled)])
    mismatch = SourceCluster([alert("billing", "staging")], None, api_cluster).mismatch(fleet)
    assert (mismatch.is_total, bool(mismatch.gaps)) == (is_other, is_other)


@pytest.mark.parametrize(("cluster", "kept"), [("staging", ["staging"]), ("prod", ["", "staging"])])
def test_lines_that_name_no_cluster_are_not_another_clusters_either(cluster, kept):
    lines = pl.DataFrame([{"service": "billing", "cluster": name} for name in ("", "staging")], SCHEMAS["logs"])
    store = LiveSource("loki", "logs", SimpleNamespace(fetch=lambda query: QueryResult(lines, "query")), 5)
    api = SimpleNamespace(settings=SimpleNamespace(cluster="prod"))
    stack = Stack(None, (), [store], Aliases(), Masker(), api)
    provider = LiveProvider(stack, Policy(), Limits(), Inspector({}, {}, Masker()), NOW)
    problem = provider.define([alert("billing", cluster)])
    assert provider.gather(problem).telemetry.logs["cluster"].to_list() == kept
