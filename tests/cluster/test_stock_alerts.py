"""Stock alerts, on a real control plane and on history backfilled into a real Prometheus."""

import json
import re
import shlex
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from investigator import investigate as replay
from investigator.analysis.gather.recording import unpack
from investigator.render.markdown import to_markdown
from tests.analysis.gather.investigating import gaps
from tests.cluster.broken import broken_cluster
from tests.cluster.exporters import EXPORTER
from tests.cluster.stage import NODE
from tests.cluster.troubles import LOOPING, TROUBLES
from tests.connectors.prometheus_stand_ins import google_managed, thanos_frontend
from tests.servers.fixtures import needs_server
from tests.support.cases import for_a_webhook

BOTH = ("api", "prometheus")
EACH_WAY = [BOTH, ("api",), ("prometheus",)]


@pytest.fixture(scope="module")
def cluster():
    with needs_server(), broken_cluster() as broken:
        yield broken


def commands(report):
    return [action.command for action in report.actions if action.command]


@pytest.mark.parametrize("name", TROUBLES)
def test_each_trouble_ends_at_its_workload_and_cause_with_whichever_sources_can_tell(cluster, name, caplog):
    expected, alerts = cluster.expected[name], cluster.alerts_of(name)
    for sources, told in zip(EACH_WAY, (expected.told, expected.api, expected.prometheus), strict=True):
        if not (told := expected.told if told is True else told):
            continue
        report, _ = cluster.investigate(alerts, sources)

        causes = [(cause.service, cause.kind) for cause in report.causes]
        assert (sources, report.verdict, causes) == (
            sources,
            "root_cause",
            [(told.service or expected.service, told.kind)],
        )
        assert report.subjects[0].service == expected.service
        assert [phrase for phrase in told.says if phrase not in report.summary.what] == [], (
            sources,
            report.summary.what,
        )
        wanted = told.command.replace("$namespace", cluster.stages[name].namespace)
        assert any(wanted in command for command in commands(report)), (sources, commands(report))
        assert f"Run: {commands(report)[0]}" in report.summary.next_step
        assert {gap.source for gap in report.gaps} <= {"metrics", "traces", "logs", "changes"}
        assert "could not" not in gaps(report, "metrics")
        assert report.exhibits.signature.service.name == causes[0][0] and "failed on this data" not in caplog.text


@pytest.mark.parametrize("store", [google_managed, thanos_frontend])
@pytest.mark.parametrize("name", ["memory_leak", "stuck_rollout", "autoscaler_at_its_maximum"])
def test_another_store_tells_what_prometheus_tells(cluster, store, name):
    alerts = cluster.alerts_of(name)
    with store(cluster.prometheus) as server:
        report, _ = replace(cluster, prometheus=server.url).investigate(alerts, ["prometheus"])
    direct, _ = cluster.investigate(alerts, ["prometheus"])
    assert (report.verdict, report.gaps, commands(report)) == ("root_cause", direct.gaps, commands(direct))


def test_the_exporters_labels_are_on_the_alert_and_name_nothing(cluster):
    (alert,) = cluster.alerts_of("quota_used_up")
    assert {key: alert.labels[key] for key in ("job", "service", "pod")}.items() <= EXPORTER.items()
    assert "kube-state-metrics" not in cluster.investigate([alert])[0].model_dump_json(
        include={"title", "summary", "subjects", "causes"}
    )


def test_a_leak_is_named_from_prometheus_alone_with_its_limit_and_its_growth(cluster):
    report, _ = cluster.investigate(cluster.alerts_of("memory_leak"), ["prometheus"])
    cited = {item.id: item for item in report.evidence if item.id in report.causes[0].evidence}.values()
    killed, grew = (next(item for item in cited if words in item.summary) for words in ("OOMKilled", "grew steadily"))
    assert "limit of 512 MiB" in killed.summary
    assert "kube_pod" in killed.query
    assert "container_memory_working_set_bytes" in grew.query
    (chart,) = [chart for chart in report.exhibits.charts if chart.evidence == grew.id]
    assert (chart.title.endswith("memory use"), chart.ticks[-1][1]) == (True, "600 MiB")
    assert int(grew.summary.partition(", by ")[2].split()[0]) == pytest.approx(60, rel=0.15)
    assert abs(report.causes[0].onset - (report.fired_at - timedelta(minutes=20))) <= timedelta(minutes=1)


def test_the_last_lines_are_kept_and_the_report_replays_from_them(cluster, tmp_path):
    report, recording = cluster.investigate(cluster.alerts_of("bad_setting"))
    first = next(item for item in report.evidence if item.id == report.causes[0].evidence[0])
    assert 'File "/app/settings.py", line 12' in first.detail
    assert cluster.kubernetes.kubectl(*shlex.split(first.query)[1:]).endswith("KeyError: 'PAYMENT_URL'")
    unpack(recording.pack(), tmp_path)
    assert replay(tmp_path).model_dump() == report.model_dump() | {"recording": str(tmp_path)}


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("memory_leak", "memory: 1Gi"),
        ("throttled", 'cpu: "1"'),
        ("autoscaler_at_its_maximum", "maxReplicas: 4"),
    ],
)
def test_a_command_that_changes_something_does_so_on_the_real_server(cluster, name, result):
    command = commands(cluster.investigate(cluster.alerts_of(name))[0])[0]
    assert result in cluster.kubernetes.kubectl(*shlex.split(command)[1:], "--dry-run=server", "--output=yaml")


@pytest.mark.parametrize("name", ["probe_with_secrets_in_its_address", "memory_leak"])
def test_a_secret_in_a_probed_address_is_stored_nowhere(cluster, name):
    report, recording = cluster.investigate(cluster.alerts_of(name))
    kept = "".join(model.model_dump_json() for model in (report, recording.manifest, recording.telemetry.cluster))
    assert "vault.example" in kept
    assert "hunter2" not in kept
    assert "s3cr3tvalue" not in kept


def test_a_rollout_that_is_stuck_on_its_new_version_is_rolled_back(cluster):
    report, _ = cluster.investigate(cluster.alerts_of("stuck_rollout"))
    assert (report.actions[0].type, report.actions[0].to_version) == ("rollback", "1.0")
    assert report.changes[0].reason == "only its pods fail, and the older ones are ready"
    assert "has 2 of 2 pods ready" in report.summary.affected


def test_a_scaling_to_zero_is_a_change_and_a_workload_that_was_always_idle_is_no_verdict(cluster, tmp_path):
    namespace = cluster.stages["healthy"].namespace
    labels = EXPORTER | {"alertname": "KubeDeploymentRolloutStuck", "namespace": namespace}
    report, recording = cluster.investigate([cluster.alert(labels | {"statefulset": "stopped"})], ["prometheus"])
    assert [(change.type, change.role) for change in report.changes] == [("scale", "began")]
    assert abs(report.changes[0].time - (report.fired_at - timedelta(minutes=20))) <= timedelta(minutes=1)
    assert report.actions[0].command == f"kubectl scale statefulset/stopped --namespace={namespace} --replicas=3"
    unpack(recording.pack(), tmp_path)
    assert replay(tmp_path).model_dump() == report.model_dump() | {"recording": str(tmp_path)}

    report, _ = cluster.investigate([cluster.alert(labels | {"statefulset": "idle"})], ["prometheus"])
    assert (report.verdict, report.changes) == ("inconclusive", [])


def test_one_group_with_two_troubles_gives_two_causes(cluster):
    report, _ = cluster.investigate([*cluster.alerts_of("memory_leak"), *cluster.alerts_of("bad_setting")])
    sure = {(cause.service, cause.kind) for cause in report.causes if cause.confidence > 0.9}
    assert sure == {("cart", "memory"), ("checkout", "config")}


@pytest.mark.parametrize("sources", EACH_WAY, ids="+".join)
@pytest.mark.parametrize(("name", "workload"), [("healthy", "web"), ("healthy", "veteran"), ("routine_rollout", "web")])
def test_a_healthy_workload_and_a_routine_rollout_give_no_finding(cluster, name, workload, sources):
    namespace = cluster.stages[name].namespace
    assert cluster.alerts(LOOPING, namespace=namespace) == []
    labels = {"alertname": "KubeDeploymentRolloutStuck", "namespace": namespace, "deployment": workload}
    report, _ = cluster.investigate([cluster.alert(EXPORTER | labels)], sources)
    assert (report.verdict, report.causes) == ("no_anomaly", [])


@pytest.mark.parametrize(
    ("name", "subject", "course", "command"),
    [
        ("MailQueueTooOld", ("service", "mailer", "mailer"), "rose from 30 to 1,200", None),
        ("KubeQuotaAlmostFull", ("resourcequota", "team", "team"), "rose from 0.6 to 0.95", "resourcequota/team"),
        ("NodeClockSkewDetected", ("node", "10.2.0.1", NODE), "rose from 0.001 to 0.4", f"node/{NODE}"),
    ],
)
def test_an_alert_with_no_playbook_gets_its_subject_its_expression_and_an_honest_verdict(
    cluster, name, subject, course, command
):
    report, _ = cluster.investigate(cluster.alerts(name))

    assert report.verdict == "inconclusive"
    # A rule of unknown meaning may be about any of the many that broke at that time. A stock rule is not.
    assert all(cause.confidence < (0.15 if name == "MailQueueTooOld" else 0) for cause in report.causes)
    assert [(subject.kind, subject.name, subject.service) for subject in report.subjects] == [subject]
    assert course in report.summary.what
    assert len(report.expression.points) > 20
    assert report.expression.evidence in [item.id for item in report.evidence]
    assert all(command in line for line in commands(report)) and bool(commands(report)) == bool(command)
    for form in (to_markdown(report), json.dumps(for_a_webhook(report, "1").blocks, ensure_ascii=False)):
        assert "▁▁▁" in form


def test_an_alert_with_no_playbook_lists_the_warnings_and_changes_near_it(cluster):
    report, _ = cluster.investigate(cluster.alerts("MailQueueTooOld"))
    assert [(event.reason, event.count) for event in report.events[:2]] == [("DNSConfigForming", 7), ("BackOff", 60)]
    assert "Nameserver limits were exceeded" in report.summary.next_step
    assert "mailer" in [change.service for change in report.changes]


def test_what_may_not_be_read_is_a_gap_and_prometheus_tells_what_it_can(cluster):
    rollouts = {"apiGroups": ["apps"], "resources": ["deployments", "replicasets"], "verbs": ["list"]}
    report, _ = cluster.investigate(
        cluster.alerts_of("memory_leak"), kubeconfig=cluster.kubernetes.kubeconfig_for([rollouts])
    )
    assert (report.causes[0].service, report.causes[0].kind) == ("cart", "memory")
    assert "may not read pods, statefulsets" in gaps(report, "kubernetes")


def test_with_nothing_to_read_the_report_says_that_it_could_not_see(cluster):
    other = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]}
    report, _ = cluster.investigate(
        cluster.alerts_of("bad_setting"), ["api"], cluster.kubernetes.kubeconfig_for([other])
    )
    assert report.verdict == "inconclusive"
    assert "We could not see enough to tell. Kubernetes: may not read pods" in report.summary.what


def from_cluster(alerts, name):
    alert = alerts[0]
    return alert.model_copy(update={"labels": alert.labels | {"cluster": name}})


@pytest.mark.parametrize(
    ("name", "ours", "sources"),
    [("quota_used_up", "eu", BOTH), ("bad_setting", "", BOTH), ("memory_leak", "", ("prometheus",))],
)
def test_the_settings_or_the_alerts_own_pod_show_that_the_cluster_is_ours(cluster, name, ours, sources):
    report, _ = cluster.investigate([from_cluster(cluster.alerts_of(name), "eu")], sources, cluster=ours)
    assert (report.verdict, report.causes[0].cluster, gaps(report, "kubernetes")) == ("root_cause", "eu", "")
    queries = [piece.query for piece in report.evidence if piece.source == "kubernetes"]
    assert commands(report)
    assert all(" --context=eu" in command for command in (*commands(report), *queries))


@pytest.mark.parametrize(
    ("name", "ours", "why"),
    [("quota_used_up", "", "kubernetes.cluster is not set"), ("stuck_rollout", "us", "that of cluster us")],
)
def test_the_state_of_what_may_be_another_cluster_is_no_evidence(cluster, name, ours, why):
    report, recording = cluster.investigate([from_cluster(cluster.alerts_of(name), "eu")], cluster=ours)
    assert (report.verdict, recording.telemetry.cluster.workloads, report.events) == ("inconclusive", (), [])
    assert why in gaps(report, "kubernetes")


def test_of_alerts_from_two_clusters_only_ours_is_explained_by_our_state(cluster):
    alerts = from_cluster(cluster.alerts_of("memory_leak"), "us"), from_cluster(cluster.alerts_of("bad_setting"), "eu")
    report, _ = cluster.investigate(list(alerts), cluster="eu")
    assert [(cause.cluster, cause.service) for cause in report.causes if cause.confidence > 0.5] == [("eu", "checkout")]
    assert "only cluster eu was read, and not us" in gaps(report, "kubernetes")


def test_the_rights_that_the_manual_lists_are_enough(cluster):
    kubeconfig = cluster.kubernetes.kubeconfig_for(documented_rules())
    for name in ("bad_setting", "certificate_that_is_not_renewed", "node_gone"):
        report, _ = cluster.investigate(cluster.alerts_of(name), ["api"], kubeconfig)
        assert (report.verdict, gaps(report, "kubernetes")) == ("root_cause", "")


def documented_rules():
    manual = (Path(__file__).parents[2] / "docs/how-to/kubernetes.md").read_text()
    role = next(block for block in re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL) if "ClusterRole" in block)
    rules = yaml.safe_load(role)["rules"]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list"}
    assert not any("secrets" in rule["resources"] or "*" in rule["resources"] for rule in rules)
    return rules
