"""The routes from `investigator init`, judged by the real amtool."""

import json
import re
import subprocess
import textwrap
from functools import cache
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from investigator.cli.main import app
from tests.cli.alertmanager_files import ALERTS, CHILDREN, FILES, HEARTBEATS, NO_CHILDREN, NO_CONTINUE
from tests.servers.fixtures import needs_server
from tests.servers.programs import apt_program

OWN, MERGED = Path("alertmanager.yml"), Path("merged.yml")
URL = "http://127.0.0.1:8080/webhooks/alertmanager"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(*arguments):
    return CliRunner().invoke(app, ["init", *map(str, arguments)], catch_exceptions=False)


def merge(text, *arguments):
    """The merged file, and what was printed."""
    OWN.write_bytes(text.encode())
    result = init("--alertmanager", OWN, "--merged", MERGED, "--force", *arguments)
    assert result.exit_code == 0, result.output
    assert OWN.read_bytes() == text.encode()
    assert "hunter2" not in result.output
    return MERGED.read_bytes().decode(), result.stdout


@needs_server()
def amtool(*arguments):
    command = [apt_program("amtool", "prometheus-alertmanager"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@cache
def receivers(text):
    """For each alert, in order and with any repeats."""
    Path("judged.yml").write_bytes(text.encode())
    amtool("check-config", "judged.yml")
    # Where no route has a matcher, all alerts go the same way.
    alerts = ALERTS if "match" in json.dumps(yaml.safe_load(text)["route"]) else ALERTS[:1]
    found = [amtool("config", "routes", "test", "--config.file=judged.yml", *alert.split()) for alert in alerts]
    return found if alerts is ALERTS else found * len(ALERTS)


def with_ours(text, name="investigator"):
    pairs = zip(ALERTS, receivers(text), strict=True)
    return [before if alert in HEARTBEATS else f"{name},{before}" for alert, before in pairs]


def test_the_alerts_take_every_kind_of_way():
    ways = ["default", "audit", "audit", "dba", "audit,audit,pager", "audit,default", "default"]
    assert receivers(CHILDREN) == ways


@pytest.mark.parametrize("name", FILES)
def test_each_alert_keeps_its_receivers_and_all_but_heartbeats_gain_ours_once(name):
    merged, _ = merge(FILES[name])
    assert receivers(merged) == with_ours(FILES[name])
    again, printed = merge(merged)
    assert (again, "nothing is added" in printed, "Warning" in printed) == (merged, True, False)
    assert "only the alerts" not in printed
    assert "always fire" not in printed


@pytest.mark.parametrize("name", ["child routes", "no child routes", "no continue", "CRLF and a byte-order mark"])
def test_every_line_is_kept_and_the_printed_steps_give_the_same_file(name):
    merged, printed = merge(FILES[name])
    own = FILES[name].removeprefix("\ufeff")  # The merged file is plain UTF-8.
    rest = iter(line.lstrip(" ") for line in merged.splitlines(keepends=True))
    assert all(line.lstrip(" ") in rest for line in own.splitlines(keepends=True))
    assert merged.count("\r\n") in (0, merged.count("\n"))

    lines = own.splitlines()
    steps = re.findall(r"After line (\d+), add:\n\n(.*?)\n\n|Indent lines (\d+) to (\d+) by 4", printed, re.DOTALL)
    for after, added, first, last in reversed(steps):
        if after:
            lines[int(after) : int(after)] = added.splitlines()
        else:
            moved = slice(int(first) - 1, int(last))
            lines[moved] = [line and f"    {line}" for line in lines[moved]]
    assert lines == merged.splitlines()


@pytest.mark.parametrize(("name", "unmoved"), [("child routes", 1), ("no continue", 4), ("its own catch-all", 5)])
def test_routes_move_only_where_they_must_and_the_catch_all_sets_nothing(name, unmoved):
    merged, printed = merge(FILES[name])
    before, (_, *after) = (yaml.safe_load(text)["route"]["routes"] for text in (FILES[name], merged))
    has_catch_all = name != "its own catch-all"
    assert after == before[:unmoved] + [{"routes": before[unmoved:]}] * has_catch_all
    assert ("new group key" in printed) == has_catch_all


@pytest.mark.parametrize("text", [CHILDREN, NO_CHILDREN], ids=["child routes", "no child routes"])
def test_the_form_for_any_file(text):
    printed = init("--prometheus", "http://127.0.0.1:1").stdout
    form = re.search(r"^route:\n.*?\n\n", printed, re.DOTALL | re.MULTILINE)[0]
    config = yaml.safe_load(text)
    own = yaml.safe_dump(config["route"]["routes"]) if "routes" in config["route"] else ""
    filled = yaml.safe_load(re.sub(r"( *)# Move all the routes.*\n", lambda at: textwrap.indent(own, at[1]), form))
    config["route"] |= filled["route"]
    config["receivers"] += filled["receivers"]
    assert receivers(json.dumps(config)) == with_ours(text)


def test_a_name_that_is_taken_is_left_to_its_owner():
    text = NO_CONTINUE.replace("pager", "investigator")
    merged, _ = merge(text)
    assert receivers(merged) == with_ours(text, "investigator-2")
    assert merge(merged)[0] == merged


def test_our_receiver_with_no_route_gets_only_the_route():
    text = f"{NO_CHILDREN}  - name: rca\n    webhook_configs: [{{url: '{URL}'}}]\n"
    merged, _ = merge(text)
    assert (receivers(merged), merged.count(URL)) == (with_ours(text, "rca"), 1)


def test_our_webhook_in_a_receiver_of_theirs_is_not_added_again():
    text = CHILDREN.replace("[*hook]", f"[*hook, {{url: '{URL}'}}]")
    merged, printed = merge(text)
    assert (merged, "only the alerts that your routes bring" in printed) == (text, True)


def test_a_route_to_us_that_swallows_the_roots_alerts_is_pointed_out():
    merged, _ = merge(NO_CHILDREN)
    broken = merged.replace("    - routes: []\n", "")
    assert receivers(broken)[0] == "investigator"
    assert "none falls back to the root's receiver, default" in merge(broken)[1]


def test_a_route_to_us_that_takes_heartbeats_is_told_the_matcher():
    merged, _ = merge(NO_CHILDREN)
    matchers = re.search(r" *(matchers: .*)\n", merged)
    without = merged.replace(matchers[0], "")
    again, printed = merge(without)
    assert (again, matchers[1] in printed) == (without, True)


def test_a_token_in_the_environment_is_said_to_win(monkeypatch):
    Path("token").write_text("unused\n")
    arguments = ("--token-file", "token", "--prometheus", "http://127.0.0.1:1")
    assert "wins over" not in merge(NO_CHILDREN, *arguments)[1]
    monkeypatch.setenv("INVESTIGATOR_TOKEN", "hunter2")
    merged, printed = merge(NO_CHILDREN, *arguments)
    assert "INVESTIGATOR_TOKEN is set, and wins over --token-file" in printed
    assert "credentials_file: /etc/alertmanager/investigator-token" in merged


@pytest.mark.parametrize("source", ["variable", "file", "remote"])
def test_the_tokens_lines_name_a_file_and_never_the_token(source, monkeypatch, tmp_path):
    without, _ = merge(NO_CHILDREN)
    Path("token").write_text("hunter2\n")
    monkeypatch.setenv("INVESTIGATOR_TOKEN", "hunter2" if source == "variable" else "")
    arguments = {
        "variable": [],
        "file": ["--token-file", "token", "--prometheus", "http://127.0.0.1:1"],
        "remote": ["--url", "http://investigator.invalid:8080/"],
    }[source]
    merged, _ = merge(NO_CHILDREN, *arguments)
    (webhook,) = yaml.safe_load(merged)["receivers"][-1]["webhook_configs"]
    file = str(tmp_path / "token") if source == "file" else "/etc/alertmanager/investigator-token"
    assert webhook["http_config"] == {"authorization": {"credentials_file": file}}
    assert webhook["url"].endswith(":8080/webhooks/alertmanager")
    assert receivers(merged) == with_ours(NO_CHILDREN)
    assert "credentials_file" not in without
    assert "sends no token" in merge(without, *arguments)[1]


def test_the_merged_file_is_private():
    merge(CHILDREN)
    assert MERGED.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("option", ["--merged", "--config"])
def test_the_users_own_file_is_never_written_to(option):
    OWN.write_text(CHILDREN)
    Path("link.yml").symlink_to(OWN)
    result = init("--prometheus", "http://127.0.0.1:1", "--alertmanager", OWN, option, "link.yml", "--force")
    assert (result.exit_code, "Alertmanager's own file" in result.stderr, OWN.read_text()) == (2, True, CHILDREN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no `route`"),
        ("alertmanager:\n  config:\n    route: {receiver: a}\n", "not Helm values"),
        ("route:\n  receiver: [a\n", "line 3: not valid YAML"),
        ("route:\n  receiver:\xa0a\n  group_by: [a]\n", "line 2: has a no-break space"),
        ("route: {receiver: a}\n", "receivers: field required"),
        ("route:\n  routes:\n    - continue: perhaps\nreceivers: [{name: a}]", "line 3: route.routes[0].continue"),
        ("route: &loop {receiver: a, routes: [*loop]}\nreceivers: [{name: a}]", "route.routes[0]"),
        ("route:\n  <<: {receiver: a, routes: [{match: {a: b}}]}\nreceivers: [{name: a}]", "cannot be edited safely"),
    ],
)
def test_a_file_that_cannot_be_fitted_is_refused_and_nothing_is_written(text, cause):
    OWN.write_text(text)
    result = init("--prometheus", "http://127.0.0.1:1", "--alertmanager", OWN, "--merged", MERGED)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert list(Path().iterdir()) == [OWN]
