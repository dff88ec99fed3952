"""What a command in the real sandbox cannot do."""

import os
import socket
import subprocess

import psutil
import pytest

from connectors.sandbox.bubblewrap import Sandbox, SandboxUnavailable, WritablePaths
from connectors.sandbox.settings import SandboxSettings
from tests.support.repos import PYTHON


@pytest.fixture
def run(tmp_path):
    def run(command, is_setup=False, hidden=None, **settings):
        for name in ("work", "spare"):
            (tmp_path / name).mkdir(exist_ok=True)
        room = WritablePaths(tmp_path / "work", tmp_path / "spare", tmp_path / "home" / "shop")
        return Sandbox(SandboxSettings(**settings), hidden).run(command, room, is_setup)

    return run


def test_the_data_folder_is_hidden_even_inside_a_folder_that_is_lent(run, tmp_path):
    (data := tmp_path / "tools" / "var" / "data").mkdir(parents=True)
    (data / "investigator.db").write_text("reports")
    (data.parent / "version").write_text("lent")
    command = f"cat {data.parent}/version {data}/investigator.db"
    assert run(command, readable=[tmp_path / "tools"]).output == "lentreports"
    output = run(command, hidden=data, readable=[tmp_path / "tools"]).output
    assert "lent" in output and "reports" not in output


def works_outside(command):
    return subprocess.run(command, shell=True, capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize("is_setup", [False, True])
@pytest.mark.parametrize("name", ["secret", ".ssh/key", ".local/share/secret", ".cargo/credentials", "env/pip.conf"])
def test_it_cannot_read_the_home_folder_even_with_programs_there(run, tmp_path, monkeypatch, name, is_setup):
    home = tmp_path / "home"
    for relative in (name, "bin/x", ".local/bin/x", ".local/include/x", ".cargo/bin/x", "env/bin/x", "env/pyvenv.cfg"):
        (home / relative).parent.mkdir(parents=True, exist_ok=True)
        (home / relative).write_text("planted")
        (home / relative).chmod(0o755)
    folders = [home, *(home / folder for folder in ("bin", ".local/bin", ".cargo/bin", "env/bin"))]
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    command = f"grep -qs planted {home / name} ~/{name}"
    assert works_outside(command) and not run(command, is_setup).passed
    assert run(f"grep -q planted {home}/env/bin/x").passed


def test_it_has_none_of_our_variables_but_those_that_are_named(run, monkeypatch):
    monkeypatch.setenv("INVESTIGATOR_GITHUB__TOKEN", "planted")
    monkeypatch.setenv("INDEX", "named")
    command, settings = "env; cat /proc/*/environ", {"setup_variables": ["INDEX"], "environment": {"MODE": "test"}}
    test, setup = run(command, **settings).output, run(command, True, **settings).output
    assert "planted" not in test + setup and "MODE=test" in test
    assert ("INDEX=named" in test, "INDEX=named" in setup) == (False, True)


def test_only_the_set_up_reaches_a_listener_on_loopback(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = f"{PYTHON} -c 'import socket; socket.create_connection((\"127.0.0.1\", {listener.getsockname()[1]}))'"
        assert works_outside(command) and run(command, is_setup=True).passed
        assert "ConnectionRefusedError" in run(command).output


def test_it_writes_only_to_its_own_copy(run, tmp_path):
    assert run("touch made /tmp/made ~/made").passed and (tmp_path / "work" / "made").exists()
    for path in ("/usr/made", "/made", "/dev/made", f"{os.path.dirname(PYTHON)}/made"):  # noqa: PTH120
        assert "Read-only file system" in run(f"{PYTHON} -V; touch {path}").output


@pytest.mark.parametrize(
    ("command", "limit", "reason"),
    [
        ("trap '' TERM; setsid sleep 98765 & sleep 98765", {"seconds": 0.5}, "had not ended after 0.5 s"),
        ("exec >&- 2>&-; sleep 98765", {"seconds": 0.5}, "had not ended after 0.5 s"),
        ("for each in $(seq 40); do (sleep 98765 &); done; sleep 98765", {"processes": 20}, "more than 20 processes"),
        (
            f"{PYTHON} -c 'import time; x = b\"x\" * 2**27; time.sleep(98765)'",
            {"memory_megabytes": 64},
            "64 MB of memory",
        ),
        ("yes 98765", {"output_megabytes": 1}, "printed more than 1 MB"),
        ("setsid sleep 98765 & exit 3", {}, None),
    ],
)
def test_nothing_outlives_a_limit_or_the_command(run, command, limit, reason):
    ran = run(command, **limit)
    assert not ran.passed and (reason in ran.stopped if reason else ran.status == 3) and len(ran.output) < 2**20
    assert not [
        process
        for process in psutil.process_iter(["cmdline"])
        if process.info["cmdline"] in (["sleep", "98765"], ["yes", "98765"])
    ]


def test_a_file_has_a_size_limit(run, tmp_path):
    assert not run("head -c 3000000 /dev/zero > big", file_megabytes=1).passed
    assert (tmp_path / "work" / "big").stat().st_size == 2**20


def test_where_it_cannot_start_it_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxUnavailable, match="not installed"):
        Sandbox(SandboxSettings())
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace'; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(SandboxUnavailable, match="No permissions"):
        Sandbox(SandboxSettings())
