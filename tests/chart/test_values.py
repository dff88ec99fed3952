"""What the chart makes of its values, and which it refuses."""

import re
import tomllib

import pytest
import yaml

from investigator.domain.settings import Settings
from tests.chart.release import CHART, ROOT, only, rendered, settings_in
from tests.servers.helm import HelmFailed

LISTED = {"scope": "namespaces", "namespaces": ["shop"]}
ROLLBACK = {"namespaces": {"bank": ["ledger"]}}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"replicas": 2}, "'replicas' not allowed"),
        ({"ingress": {"tls": {"secret": "tls"}}}, "'secret' not allowed"),
        ({"networkPolicy": {"from": [{"namespaceSelector": {"name": "all-would-match"}}]}}, "'name' not allowed"),
        ({"rbac": {"scope": "namespace"}}, "one of 'cluster', 'namespaces', 'none'"),
        ({"rollback": {"namespaces": {"shop": []}}}, "/rollback/namespaces/shop"),
        ({"secretFiles": {"slack.bot_token": {"name": "slack", "key": "token"}}}, "slack.bot_token"),
        ({"settings": {"loki": "a-url"}, "secretFiles": {"loki.ca_file": {"name": "a", "key": "b"}}}, "below it"),
        ({"replicaCount": 2}, "SQLite serves one replica"),
        ({"postgresql": {"existingSecret": "db", "url": "postgresql://db/x"}}, "not both"),
        ({"postgresql": {"existingSecret": "db"}, "persistence": {"existingClaim": "old"}}, "would not be used"),
        ({"settings": {"databaseUrl": "postgresql://db/x"}}, "Use the value postgresql.existingSecret"),
        ({"settings": {"Rollback": {"Enabled": True}}}, "Use the value rollback.namespaces"),
        ({"secretFiles": {"token_file": {"name": "mine", "key": "token"}}}, "Use the value tokens.existingSecret"),
        ({"tokens": {"keys": {"sendToken": "token"}}}, "one key twice"),
        ({"rbac": {"scope": "namespaces"}}, "list them in rbac.namespaces"),
        ({"rbac": {"namespaces": ["shop"]}}, "limits nothing"),
        ({"rbac": LISTED, "settings": {"kubernetes": {"namespaces": ["bank"]}}}, "Use the value rbac.namespaces"),
        ({"rbac": LISTED, "rollback": ROLLBACK}, "has bank, which is not among"),
        ({"rbac": {"scope": "none"}, "rollback": ROLLBACK}, "needs access to the cluster"),
        ({"rbac": {"scope": "none"}, "settings": {"kubernetes": {}}}, "needs a kubeconfig"),
        ({"serviceAccount": {"create": False}}, "name yours"),
        ({"ingress": {"enabled": True}}, "needs ingress.host"),
        ({"networkPolicy": {"enabled": True}}, "no alert could arrive"),
        ({"alertmanagerConfig": {"enabled": True}}, "pages could be lost"),
        ({"alertmanagerConfig": {"enabled": True}, "tokens": {"keys": {"sendToken": ""}}}, "keys.sendToken"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(helm, values, words):
    with pytest.raises(HelmFailed, match=re.escape(words)):
        rendered(helm, values)


def test_the_volume_must_hold_the_recordings_that_the_service_keeps(helm):
    kept = Settings().retention.recording_megabytes
    with pytest.raises(HelmFailed, match=f"recordings alone may take {kept:.0f} MB"):
        rendered(helm, {"persistence": {"size": "2Gi"}})
    objects = rendered(helm, {"persistence": {"size": "2Gi"}, "settings": {"retention": {"recordingMegabytes": 900}}})
    assert only(objects, "PersistentVolumeClaim")["spec"]["resources"]["requests"] == {"storage": "2Gi"}


@pytest.mark.parametrize(
    ("settings", "drain"), [({}, Settings.model_fields["drain_seconds"].default), ({"drain-seconds": 90}, 90)]
)
def test_the_grace_period_outlasts_the_drain(helm, settings, drain):
    pod = only(rendered(helm, {"settings": settings}), "Deployment")["spec"]["template"]["spec"]
    _, pause = pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    open_requests = closing = 10
    assert pod["terminationGracePeriodSeconds"] == int(pause) + open_requests + drain + closing


def test_settings_pass_through_win_over_the_defaults_and_restart_the_pods(helm):
    given = {
        "aliases": {"Check-Out": ["no", "010"]},
        "investigation": {"rollback_command": "deploy {{ service }}\n  --undo"},
        "slack": {"channel": "#incidents"},
    }
    ingress = {"enabled": True, "host": "inner.example.com"}
    settings = given | {"logFormat": "text", "externalUrl": "https://example.com/incidents"}
    objects = rendered(helm, {"settings": settings, "ingress": ingress})
    written = settings_in(objects)
    assert written.items() >= given.items()
    assert (written["log_format"], written["external_url"]) == ("text", "https://example.com/incidents")
    assert only(objects, "Deployment")["spec"]["template"] != only(rendered(helm), "Deployment")["spec"]["template"]


def test_each_teams_channel_takes_its_url_from_a_secret(helm, tmp_path):
    names = ("teams.webhook_url_file", "teams.channels.on-call.webhook_url_file")
    for name in names:
        (tmp_path / name).write_text(f"http://127.0.0.1:1/{name}")
    values = {
        "settings": {"teams": {"routes": [{"match": {"team": "payments"}, "channel": "on-call"}]}},
        "secretFiles": {name: {"name": "teams", "key": name} for name in names},
    }
    written = yaml.safe_dump(settings_in(rendered(helm, values))["teams"])
    teams = Settings(teams=yaml.safe_load(written.replace("/etc/investigator/secrets", str(tmp_path)))).teams
    assert [webhook.url.get_secret_value() for webhook in teams.webhooks] == [
        f"http://127.0.0.1:1/{name}" for name in names
    ]


def test_the_chart_lints_and_names_this_release(helm):
    assert "0 chart(s) failed" in helm.run("lint", "--strict", CHART)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["version"]


def test_the_image_is_built_from_every_file_that_the_wheel_needs():
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel, project = config["tool"]["hatch"]["build"]["targets"]["wheel"], config["project"]
    needed = {*wheel["packages"], *wheel.get("force-include", ()), project["readme"], *project["license-files"]}
    needed.add(wheel["hooks"]["custom"]["path"])
    assert needed <= set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
