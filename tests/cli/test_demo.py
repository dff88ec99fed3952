import os
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.support.service import COMMAND, clean_environment, run_cli, running_cli
from tests.support.slack import FakeSlack

ROOT = Path(__file__).parents[2]
FOUND = "What broke: payment has a fault in its code"


def test_the_demo_ends_by_itself_and_leaves_the_users_settings_alone(tmp_path):
    with FakeSlack() as slack:
        result = run_cli("demo", INVESTIGATOR_SLACK__WEBHOOK_URL=slack.webhook_url, INVESTIGATOR_DATA_DIR=tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(FOUND)
    assert (slack.requests, list(tmp_path.iterdir())) == ([], [])


def test_with_serve_the_service_stays_until_it_is_stopped():
    with running_cli("demo", "--serve") as process:
        try:
            url = next(found[1] for line in process.stderr if (found := re.search(r"curl (\S+)", line)))
            assert httpx.get(url, trust_env=False).json()["report"]["causes"][0]["service"] == "payment"
        finally:
            process.send_signal(signal.SIGTERM)
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)


def test_the_wheel_builds_with_no_c_compiler(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    built = subprocess.run(
        build, cwd=ROOT, env=clean_environment(CC="none"), capture_output=True, text=True, check=True
    )
    assert "`investigator record` will be slower" in built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*-py3-none-any.whl"))) as wheel:
        assert not [name for name in wheel.namelist() if name.endswith(".so")]


def test_the_wheel_holds_every_file_of_the_source_and_its_demo_runs_elsewhere(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    installed = tmp_path / "installed"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed)
        packed = set(wheel.namelist())
    source = [path for name in ("connectors", "investigator") for path in (ROOT / name).rglob("*")]
    assert {str(path.relative_to(ROOT)) for path in source if path.is_file() and path.suffix != ".pyc"} <= packed

    environment = clean_environment(PYTHONPATH=installed)
    where = [sys.executable, "-c", "import investigator; print(investigator.__file__)"]
    assert os.fspath(installed) in subprocess.check_output(where, cwd=tmp_path, env=environment, text=True)
    assert subprocess.check_output([*COMMAND, "demo"], cwd=tmp_path, env=environment, text=True).startswith(FOUND)
