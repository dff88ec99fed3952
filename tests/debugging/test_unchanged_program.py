"""A program does under the recorder what it does without."""

import subprocess

import pytest

from connectors.tracer import runs
from investigator.debugging.api import open_run
from investigator.debugging.debugger import Refused
from investigator.domain.settings import Settings
from tests.support.recorded_runs import debugging, recorded
from tests.support.repos import PYTHON, Repo

PROGRAM = """\
    import datetime, json, os, pickle, random, signal, sys, time
    from unittest import mock

    assert (json.OWN, signal.OWN, "" in sys.path, os.getcwd() in sys.path[1:]) == ("json", "signal", False, False)
    assert (sys.customized, os.environ["PYTHONHASHSEED"]) == (True, "7")
    if not (child := os.fork()):
        os._exit(status=3)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    if not (child := os.fork()):
        os.kill(os.getpid(), 14)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -14
    with mock.patch("time.time", return_value=10**6):
        assert datetime.date.today().year == 1970
    with mock.patch("os.path.realpath") as realpath:
        import shop.random
    assert not realpath.called
    for pinned in (datetime.datetime.now, datetime.date.today, os.urandom, time.time):
        assert pickle.loads(pickle.dumps(pinned)) == pinned
    def keep():
        sys._getframe(1).f_locals["kept"] = 1
    def caller():
        keep()
        return locals()["kept"]
    assert caller()
    number = min(1e999, random.Random().random())
    raise ValueError(number)
"""
OWN = {"json.py": "OWN = 'json'", "lib/signal.py": "OWN = 'signal'", "shop/random.py": "OWN = 'random'"}


def test_its_own_modules_signals_children_and_patches_are_as_they_were(tmp_path):
    files = OWN | {"lib/sitecustomize.py": "import sys\nsys.customized = True", "main.py": PROGRAM}
    seed = {"sandbox": {"environment": {"PYTHONHASHSEED": "7"}}}
    command = f"PYTHONPATH=lib {PYTHON} main.py"
    with debugging(tmp_path, files, command=command, fix=seed) as run:
        assert run.result.error == f"ValueError: {run.result.chain[0].value}"
        assert "shop/random.py" in run.files


def test_an_empty_path_does_not_become_the_current_folder(tmp_path):
    files = {"tool/main.py": "import os, sys\nassert os.getcwd() not in sys.path\n"}
    assert recorded(tmp_path, files, f"PYTHONPATH= {PYTHON} tool/main.py").outcome == "passed"


def test_time_machine_gets_the_clock_that_it_can_patch(tmp_path):
    files = {"lib/_time_machine.py": "", "main.py": "import time\nassert type(time.time) is type(len)\n"}
    assert recorded(tmp_path, files, f"PYTHONPATH=lib {PYTHON} main.py").outcome == "passed"


def test_an_older_python_is_left_alone(tmp_path):
    boot = (runs._AGENT / "boot.py").read_text()
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.version_info = (3, 10)\n{boot}")
    ran = subprocess.run([PYTHON, "-c", "print(1)"], env={"PYTHONPATH": str(tmp_path)}, capture_output=True, check=True)
    assert (ran.stdout, ran.stderr) == (b"1\n", b"")


@pytest.mark.parametrize("where", ["the user's", "the clone's"])
def test_what_git_ignores_is_not_copied(tmp_path, monkeypatch, where):
    repo, program = Repo(tmp_path / "project"), "import os\nassert not os.path.exists('.env')\n"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    ignores = tmp_path / "git" / "ignore" if where == "the user's" else repo.root / ".git" / "info" / "exclude"
    ignores.parent.mkdir(exist_ok=True)
    ignores.write_text(".env\n")
    assert recorded(tmp_path, {"main.py": program, ".env": "TOKEN=1"}).outcome == "passed"


def test_modules_that_a_build_made_are_there_though_git_ignores_them_and_are_not_stored(tmp_path):
    files = {
        ".gitignore": "_version.py\n*.egg-info\n",
        "shop/__init__.py": "from ._version import NUMBER, PASSWORD\nGIVEN = [PASSWORD]\n",
        "shop/_version.py": "NUMBER = 7  # Generated.\nPASSWORD = 'correct-horse-9'\n",
        "shop.egg-info/PKG-INFO": "Name: shop\nVersion: 8\n",
        "main.py": "import importlib.metadata as m, shop\nboth = shop.NUMBER, m.version('shop')\nassert 0\n",
    }
    with debugging(tmp_path, files, command=f"touch shop/_version.py && {PYTHON} main.py") as run:
        assert run.value(run.end, "both") == "(7, '8')"
        assert run.value(run.end, "shop.GIVEN").startswith("['[secret#")
    assert "Generated" not in (tmp_path / "run" / "run.json").read_text()
    (tmp_path / "project/shop/_version.py").write_text("NUMBER = PASSWORD = 9\n")
    with open_run(tmp_path / "run", Settings()) as run, pytest.raises(Refused, match=r"_version\.py in .* changed"):
        run.value(run.end, "both")
