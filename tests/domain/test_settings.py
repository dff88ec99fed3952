import pytest

from connectors.core.errors import InputError
from investigator.domain.settings import load_settings

PROMETHEUS = "prometheus:\n  url: http://127.0.0.1:9090\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(text="", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"INVESTIGATOR_{name}", value)
        (tmp_path / "settings.yaml").write_text(text, encoding="utf-8")
        return load_settings(tmp_path / "settings.yaml")

    return load


def test_needs_no_settings(tmp_path):
    settings = load_settings()
    assert not settings.has_sources
    assert settings.database == f"sqlite:///{tmp_path}/xdg/incident-investigator/investigator.db"


def test_the_environment_wins_one_setting_at_a_time(load):
    text = f"workers: 3\ntoken: kept\njaeger:\n{PROMETHEUS}  timeout_seconds: 2.5\n"
    settings = load(text, PROMETHEUS__URL="http://127.0.0.1:1", WORKERS="5", TOKEN="")
    assert (settings.prometheus.url, settings.prometheus.timeout_seconds) == ("http://127.0.0.1:1", 2.5)
    assert (settings.workers, settings.token.get_secret_value(), settings.jaeger) == (5, "kept", None)


@pytest.mark.parametrize("password", ["012345", "1.10", "12:30", "1_000", "yes", "2026-03-01", "0x1F"])
def test_a_password_is_taken_as_typed(load, password):
    text = f"{PROMETHEUS}  username: ann\n  password: {password}\n"
    assert load(text).prometheus.password.get_secret_value() == password
    assert load(text, PROMETHEUS__PASSWORD=password).prometheus.password.get_secret_value() == password


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("workers: 1\npromethus: {}", 2, "did you mean prometheus?"),
        ("prometheus:\n  uri: http://ann:hunter2@127.0.0.1", 2, "prometheus.uri: no such setting; did you mean url?"),
        ("prometheus:\n  url: ann:hunter2@127.0.0.1", 2, "starts with http://"),
        ("prometheus:\n  url: http://127.0.0.1/graph?key=hunter2", 2, "base URL"),
        (f"{PROMETHEUS}  password: hunter2", 1, "password needs a username"),
        (f"{PROMETHEUS}  timeout_seconds: soon", 3, "prometheus.timeout_seconds"),
        (f"{PROMETHEUS}  bearer_token: hunter2é", 3, "printable ASCII"),
        (f"{PROMETHEUS}  headers: {{a b: hunter2}}", 3, "header's name"),
        (f"{PROMETHEUS}  ca_file: absent.pem", 3, "ca_file"),
        (PROMETHEUS * 2, 3, "prometheus is set twice"),
        ("\ndatabase_url: mysql://ann:hunter2@db/x", 2, "expected sqlite"),
        ("slack:\n  webhook_url: hunter2", 2, "slack.webhook_url"),
        ("data_dir: ~no-such-user/data", 1, "no known user"),
        ("token: *hunter2", 1, "put quotes"),
        ("token: !hunter2", 1, "put quotes"),
        ("token: 'hunter2", 1, "not valid YAML"),
        ("\ntoken: hunter2\x01", 2, "control character"),
        ("token: ' '", 1, "is empty"),
        ("token=hunter2", 1, "name: value"),
        ("Token: hunter2\ntoken: hunter2", 1, "token is set twice"),
        (f"{PROMETHEUS}  URL: http://127.0.0.1", 3, "url is set twice"),
        ("Prometheus:\n  URL: http://127.0.0.1\n  Timeout-Seconds: soon", 3, "prometheus.timeout_seconds"),
        ("targets:\n  Pay:\n    uri: hunter2", 3, "targets.Pay.uri: no such setting; did you mean url?"),
        ("workers: 1\ntoken:\xa0hunter2", 2, "no-break space"),
        ("prometheus:\n\turl: hunter2", 2, "indent with spaces"),
        ("My settings\ntoken: hunter2", 2, "start a title with #"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_no_secret(load, tmp_path, text, line, cause):
    with pytest.raises(InputError) as caught:
        load(text)
    assert str(caught.value).startswith(f"{tmp_path / 'settings.yaml'}, line {line}: ")
    assert cause in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("WORKERS", "integer"),
        ("PROMETHEUS__URL", "starts with http://"),
        ("JAEGER__URI", "did you mean url?"),
        ("JAEGER_URL", "did you mean INVESTIGATOR_JAEGER__URL?"),
        ("TOKN", "did you mean INVESTIGATOR_TOKEN?"),
        ("DATABASE_URL", "expected sqlite"),
        ("JAEGER", ""),
    ],
)
def test_a_bad_variable_is_named_with_no_secret(load, name, cause):
    with pytest.raises(InputError) as caught:
        load(PROMETHEUS, **{name: "hunter2"})
    assert str(caught.value).startswith(f"INVESTIGATOR_{name}: ")
    assert cause in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_an_empty_variable_is_not_blamed_for_the_file(load):
    with pytest.raises(InputError, match="line 1: workers"):
        load("workers: 0", WORKERS="")


def test_the_variables_that_kubernetes_sets_are_ignored(load):
    assert load("workers: 3", PORT="tcp://127.0.0.1:80", SERVICE_HOST="127.0.0.1").workers == 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_names_in_any_case_but_never_the_users_own(tmp_path, encoding):
    text = (
        "WORKERS: 3\nPrometheus:\n  URL: http://127.0.0.1/Prom\n  timeoutSeconds: 2\n  Headers: {URL: TeamA}\n"
        "Targets:\n  Pay: {Url: 'tcp://127.0.0.1:1'}\n  pay: tcp://127.0.0.1:2\nRollback: {Enabled: FALSE}\n"
    )
    (tmp_path / "settings.yaml").write_text(text, encoding, newline="\r\n")
    settings = load_settings(tmp_path / "settings.yaml")
    source = settings.prometheus
    assert (settings.workers, source.url, source.timeout_seconds) == (3, "http://127.0.0.1/Prom", 2)
    assert source.headers["URL"].get_secret_value() == "TeamA"
    assert {name: target.port for name, target in settings.targets.items()} == {"Pay": 1, "pay": 2}


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: No such file"):
        load_settings(tmp_path / "absent.yaml")


def test_printed_settings_show_no_secret(load):
    text = "token: hunter2\njaeger: {url: 'http://ann:hunter2@127.0.0.1', headers: {X-Key: hunter2}}"
    assert "hunter2" not in repr(load(text, DATABASE_URL="postgresql://ann:hunter2@db/x", MASKING_KEY="hunter2"))


def test_a_url_in_the_place_of_a_source_is_told_where_it_goes(tmp_path):
    (tmp_path / "settings.yaml").write_text("loki: http://localhost:3100")
    with pytest.raises(InputError, match="line 1: loki: expected settings below it, such as `url: "):
        load_settings(tmp_path / "settings.yaml")


APP = "slack:\n  bot_token: xoxb-1\n  channel: '#incidents'\n"


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (
            "slack:\n  bot_token: xoxb-1\n  channel: #incidents\n",
            "line 3: slack.channel: is empty; YAML reads # as a comment",
        ),
        (
            "slack:\n  bot_token: xapp-1\n  channel: a\n",
            "line 2: slack.bot_token: expected the token that starts with xoxb-",
        ),
        ("slack:\n  bot_token: xoxb-1\n", "bot_token needs a channel"),
        ("slack:\n  webhook_url: http://a\n  approvers: [U012]\n", "approvers needs bot_token"),
        (APP + "  approvers: ['@ada']\n", "line 4: slack.approvers[0]: expected a member id"),
        (APP + "  digest: {at: 9am}\n", "slack.digest.at: expected a time of day"),
        (APP + "  digest: {timezone: ../x}\n", "slack.digest.timezone: expected a time zone"),
        (APP + "  routes:\n    - {match: {}, channel: a}\n", "line 5: slack.routes[0].match"),
        ("runbooks: /srv/runbooks\n", "runbooks: expected settings below it, such as `folder: ...`"),
        ("runbooks: {folder: /no/such/folder}\n", "runbooks.folder: expected a folder"),
    ],
)
def test_a_mistake_in_the_on_call_settings_is_explained(tmp_path, text, told):
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(InputError) as raised:
        load_settings(tmp_path / "settings.yaml")
    assert told in str(raised.value)


@pytest.mark.parametrize("approvers", ["U012,W345", '["U012", "W345"]'])
def test_approvers_come_from_the_environment_as_a_plain_list_or_as_json(tmp_path, monkeypatch, approvers):
    (tmp_path / "settings.yaml").write_text(APP + "  digest: {at: 17:30}\n")
    monkeypatch.setenv("INVESTIGATOR_SLACK__APPROVERS", approvers)
    slack = load_settings(tmp_path / "settings.yaml").slack
    assert (slack.approvers, f"{slack.digest.at:%H.%M}") == (("U012", "W345"), "17.30")


@pytest.mark.parametrize(
    ("typed", "names"), [("A", ("A",)), ("A, B", ("A", "B")), ('["A","B"]', ("A", "B")), ("[]", ())]
)
def test_a_variable_lists_alerts_as_json_or_with_commas(monkeypatch, typed, names):
    monkeypatch.setenv("INVESTIGATOR_ALERTS__IGNORE", typed)
    assert load_settings().alerts.ignore == names
