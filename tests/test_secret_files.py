"""The service's own secrets, from files."""

import json
from functools import reduce

import pytest

from connectors.core.errors import InputError
from investigator.settings import load_settings

SECRETS = {
    "token": "hunter2",
    "masking_key": "hunter2 with spaces",
    "database_url": "postgresql://ann:hunter2@127.0.0.1:1/a",
    "slack.webhook_url": "http://127.0.0.1:1/hunter2",
    "grafana.hmac_secret": "hunter2",
    "rollback.approver_token": "hunter2",
    "postgres.shop.url": "postgresql://ann:hunter2@127.0.0.1:1/a",
}


@pytest.fixture
def load(tmp_path):
    def load(setting, content, **beside):
        *sections, name = setting.split(".")
        if content is not None:
            (tmp_path / "secret").write_text(content)
        values = {f"{name}_file": str(tmp_path / "secret"), **beside}
        nested = reduce(lambda inner, section: {section: inner}, reversed(sections), values)
        (tmp_path / "settings.yaml").write_text(json.dumps(nested))
        return load_settings(tmp_path / "settings.yaml")

    return load


@pytest.mark.parametrize("setting", SECRETS)
def test_a_secret_is_read_from_its_file(load, setting):
    settings = load(setting, SECRETS[setting] + "\r\n")
    found = reduce(
        lambda at, name: at[name] if isinstance(at, dict) else getattr(at, name), setting.split("."), settings
    )
    assert found.get_secret_value() == SECRETS[setting]
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize("setting", SECRETS)
@pytest.mark.parametrize(
    ("content", "cause"), [(None, "cannot be read"), (" \n", "is an empty file"), ("x", "not both")]
)
def test_a_file_that_gives_no_secret_stops_the_start(load, setting, content, cause):
    inline = {setting.rpartition(".")[2]: SECRETS[setting]} if content == "x" else {}
    with pytest.raises(InputError, match=f"line 1: {setting}_file: .*{cause}"):
        load(setting, content, **inline)


@pytest.mark.parametrize("setting", ["token", "database_url", "slack.webhook_url", "postgres.shop.url"])
def test_wrong_content_is_blamed_on_the_file_and_not_quoted(load, setting):
    with pytest.raises(InputError, match=f"{setting}_file: its content is wrong") as caught:
        load(setting, "hunter2\nhunter2")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("text", ["grafana: {}", "grafana: {hmac_secret: ' '}", "grafana: {timestamp_header: X-Time}"])
def test_a_signature_cannot_be_set_up_without_a_secret(tmp_path, text):
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(InputError, match=r"grafana\.hmac_secret"):
        load_settings(tmp_path / "settings.yaml")
