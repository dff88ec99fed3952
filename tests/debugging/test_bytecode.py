"""A run gets the project's cached bytecode only where that was made from the source that is recorded."""

import os
import py_compile
import shutil
from pathlib import Path

import pytest

from connectors.tracer.bytecode import cached_bytecode, copy_bytecode
from investigator.debugging.api import open_run
from investigator.domain.settings import Settings
from tests.support.recorded_runs import recorded

MODES = py_compile.PycInvalidationMode
# It fails with the files that Python compiled in order to import them.
PROGRAM = """\
    import os, sys
    compiled = []
    sys.addaudithook(lambda event, given: event == "compile" and compiled.append(os.path.basename(given[1])))
    import price
    raise ValueError(price.PRICE, compiled)
"""


def cache(source, mode=MODES.TIMESTAMP):
    file = py_compile.compile(source, invalidation_mode=mode)
    later = source.stat().st_ctime_ns + 1  # The file system's clock is coarse.
    os.utime(file, ns=(later, later))
    return file


@pytest.fixture
def source(tmp_path):
    (tmp_path / "project").mkdir()
    (file := tmp_path / "project" / "price.py").write_text("PRICE = 1\n")
    os.utime(file, (10**9, 10**9))
    return file


@pytest.mark.parametrize("mode", [MODES.TIMESTAMP, MODES.CHECKED_HASH])
def test_what_is_cached_is_not_compiled_again(tmp_path, source, mode):
    cache(source, mode)
    assert recorded(tmp_path, PROGRAM).error == "ValueError: 1, []"


def test_an_edit_that_pythons_own_check_misses_is_what_runs(tmp_path, source):
    file = cache(source)
    source.write_text("PRICE = 2\n")
    os.utime(source, (10**9, 10**9))
    os.utime(file, ns=(source.stat().st_ctime_ns,) * 2)
    assert recorded(tmp_path, PROGRAM).error == "ValueError: 2, ['price.py']"


def test_a_rerun_sees_the_folders_of_the_recorded_run_whatever_is_cached_by_then(tmp_path, source):
    cache(source)
    recorded(tmp_path, {"main.py": "import glob\nfound = glob.glob('**/', recursive=True)\nassert 0\n", "a/b.py": ""})
    shutil.rmtree(source.with_name("__pycache__"))
    cache(source.with_name("a") / "b.py")
    with open_run(tmp_path / "run", Settings()) as run:
        assert sorted(eval(run.value(run.end, "found"))) == ["__pycache__/", "a/"]


@pytest.mark.parametrize("why", ["other source", "moved", "unchecked", "a link", "a tracked link"])
def test_what_may_not_be_its_code_is_left_out(tmp_path, source, why):
    root, file = source.parent, cache(source, MODES.UNCHECKED_HASH if why == "unchecked" else MODES.CHECKED_HASH)
    (work := tmp_path / "work").mkdir()
    (work / "price.py").write_text("PRICE = 2\n" if why == "other source" else "PRICE = 1\n")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    names = cached_bytecode(root, {"price.py"})
    assert len(names) == 1
    if why == "moved":
        root = root.rename(tmp_path / "moved")
    elif why == "a link":
        Path(file).symlink_to(shutil.move(file, tmp_path))
    elif why == "a tracked link":
        (work / "__pycache__").symlink_to(elsewhere)
    copy_bytecode(root, work, names)
    assert not [*work.glob("*/*.pyc"), *elsewhere.iterdir()]


def test_a_set_has_the_same_order_when_its_bytecode_is_gone(tmp_path, source):
    source.write_text(f"PRICE = list({set(range(0, 1600, 80))})\n")
    cache(source)
    error = recorded(tmp_path, "from price import PRICE\nraise ValueError(str(PRICE))\n").error
    source.write_text("PRICE = []\n")
    with open_run(tmp_path / "run", Settings()) as run:
        assert error == f"ValueError: {run.value(run.end, 'PRICE')}"
