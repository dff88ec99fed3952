"""The service's own secrets, from files."""

import json
from functools import reduce

import pytest

from connectors.core.errors import InputError
from investigator.domain.settings import load_settings

SECRETS = {
    "token": "hunter2",
    "masking_key": "hunter2 with spaces",
    "database_url": "postgresql://ann:hunter2@127.0.0.1:1/a",
    "slack.webhook_url": "http://127.0.0.1:1/hunter2",
    "grafana.hmac_secret": "hunter2",
    "rollback.approver_token": "hunter2",
    "postgres.shop.url": "postgresql://ann:hunter2@127.0.0.1:1/a",
}
SOURCE_SECRETS = {
    f"{source}.{name}": "hunter2"
    for source in ("prometheus", "jaeger", "elasticsearch", "loki", "tempo")
    for name in ("password", "bearer_token", "api_key")
}
ALL_SECRETS = SECRETS | SOURCE_SECRETS


def value_of(settings, setting):
    return reduce(
        lambda at, name: at[name] if isinstance(at, dict) else getattr(at, name), setting.split("."), settings
    )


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
    assert value_of(settings, setting).get_secret_value() == SECRETS[setting]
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


@pytest.fixture
def load_both(tmp_path, monkeypatch):
    """With a secret in these forms: "" is inline. The settings file's is stale, and its file is gone."""

    def load_both(setting, in_file, in_environment):
        *sections, name = setting.split(".")
        (tmp_path / "secret").write_text(ALL_SECRETS[setting])
        for form in in_environment:
            value = str(tmp_path / "secret") if form else ALL_SECRETS[setting]
            monkeypatch.setenv(f"INVESTIGATOR_{setting.replace('.', '__')}{form}".upper(), value)
        values = {name + form: str(tmp_path / "stale") for form in in_file}
        if setting in SOURCE_SECRETS:
            values |= {"url": "http://127.0.0.1:1"} | ({"username": "ann"} if name == "password" else {})
        nested = reduce(lambda inner, section: {section: inner}, reversed(sections), values)
        (tmp_path / "settings.yaml").write_text(json.dumps(nested))
        return load_settings(tmp_path / "settings.yaml")

    return load_both


@pytest.mark.parametrize("setting", ALL_SECRETS)
@pytest.mark.parametrize(("in_file", "in_environment"), [("_file", ""), ("", "_file")])
def test_the_environment_wins_in_either_form(load_both, tmp_path, setting, in_file, in_environment):
    settings = load_both(setting, [in_file], [in_environment])
    secret, file = (value_of(settings, setting + form) for form in ("", "_file"))
    assert file == (tmp_path / "secret" if in_environment else None)
    assert (secret.get_secret_value() if secret else file.read_text()) == ALL_SECRETS[setting]


@pytest.mark.parametrize("setting", ["token", "postgres.shop.url", "loki.password"])
def test_both_forms_in_the_environment_stop_the_start(load_both, setting):
    with pytest.raises(InputError, match="not both"):
        load_both(setting, [""], ["", "_file"])


@pytest.mark.parametrize("forms", [("headers", "header_files"), ("header_files", "headers"), ("headers", "headers")])
def test_a_header_in_the_environment_wins_in_either_form_and_any_case(tmp_path, monkeypatch, forms):
    def given(form, value):
        (tmp_path / value).write_text(value)
        return value if form == "headers" else str(tmp_path / value)

    in_file, in_environment = forms
    headers = {"X-Key": given(in_file, "stale"), "X-Team": given(in_file, "kept")}
    (tmp_path / "settings.yaml").write_text(json.dumps({"loki": {"url": "http://127.0.0.1:1", in_file: headers}}))
    monkeypatch.setenv(
        f"INVESTIGATOR_LOKI__{in_environment.upper()}", json.dumps({"x-key": given(in_environment, "new")})
    )
    assert load_settings(tmp_path / "settings.yaml").loki.request_headers() == {"x-key": "new", "X-Team": "kept"}
