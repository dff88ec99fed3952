"""Settings, playbooks, conventions and Alertmanager's file are read, or refused with InputError."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given

from connectors.core.config.documents import parse_yaml
from connectors.core.errors import InputError
from investigator.analysis.gather.playbooks import read_playbook
from investigator.cli.starter.additions import Webhook
from investigator.cli.starter.alertmanager import add_route
from investigator.domain.settings import load_settings
from tests.fuzz.inputs import altered, edited

PIECES = [
    *("&a ", "*a", "<<: ", "? ", "- ", ": ", "\n  ", "---\n", "|\n", '"\\U', "FFFFFFFF", "~", "[]", "{}"),
    *(f"!!{tag} " for tag in ("int", "float", "bool", "binary", "timestamp", "set", "omap", "pairs", "map", "null")),
]
SETTINGS = {
    "token": "hunter2",
    "data_dir": "~/data",
    "workers": 2,
    "external_url": "https://example.invalid/a",
    "database_url": "sqlite:///a",
    "masking_key": "hunter2",
    "masking_patterns": {"own": "a(?P<value>b+)"},
    "loki": {"url": "http://loki.invalid", "username": "a", "password": "hunter2", "headers": {"X-A": "b"}},
    "aliases": {"cart": ["basket"]},
    "postgres": {"db": {"url": "postgresql://a:hunter2@db.invalid/a"}},
    "rollback": {"workloads": ["shop/cart"], "approver_token": "other"},
    "slack": {"webhook_url": "https://slack.invalid/hunter2"},
}
SHIPPED = sorted(
    (Path(__file__).parents[2] / "investigator/playbooks/diagnostics").iterdir(), key=lambda file: file.stat().st_size
)
PLAYBOOKS = [yaml.safe_load(file.read_text()) for file in SHIPPED[:3]]
ALERTMANAGER = [
    "route:\n  receiver: a\n  routes:\n  - receiver: a # ours\n    matchers: [a=b]\n    continue: true\n"
    "receivers:\n- name: a\n",
    "route: {receiver: a, routes: [{receiver: a, match: {a: b}}]}\nreceivers: [{name: a}]",
    "receivers:\r\n  - &r\r\n    name: a\r\nroute:\r\n  receiver: a\r\n  routes:\r\n",
]
WEBHOOK = Webhook("http://investigator.invalid/webhooks/alertmanager", None)


def nearly(*samples):
    return altered(*samples).map(yaml.safe_dump) | edited([yaml.safe_dump(sample) for sample in samples], PIECES)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "own.yaml"


@given(edited(["a: b\nc: [d, {e: f}]\n", "a: \n"], PIECES))
def test_any_yaml(text):
    try:
        assert repr(parse_yaml(text, "own.yaml")) == repr(parse_yaml(text, "own.yaml"))
    except InputError as error:
        assert str(error).startswith("own.yaml")


@given(text=nearly(SETTINGS))
def test_settings(file, text):
    file.write_text(text)
    try:
        settings = load_settings(file)
    except InputError as error:
        assert str(error).startswith(str(file))
    else:
        assert "hunter2" not in settings.masker.text("password=hunter2")
        assert settings.database.startswith(("sqlite:", "postgres"))


@given(text=nearly(*PLAYBOOKS))
def test_a_playbook(file, text):
    file.write_text(text)
    try:
        playbook = read_playbook(file)
    except InputError as error:
        assert str(error).startswith(str(file))
    else:
        assert type(playbook).model_validate_json(playbook.model_dump_json(by_alias=True)) == playbook


@given(edited(ALERTMANAGER, PIECES))
def test_fitting_alertmanagers_file_twice_is_fitting_it_once(text):
    try:
        edited = add_route(text, Path("own.yaml"), WEBHOOK)
    except InputError as error:
        assert str(error).startswith("own.yaml")
    else:
        again = add_route(edited.text, Path("own.yaml"), WEBHOOK)
        assert (WEBHOOK.url in edited.text, again.text, again.steps) == (True, edited.text, [])
