"""What recording a test suite costs, and how quickly a run of a million steps answers."""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from investigator.debugging.api import open_run, record
from investigator.domain.settings import Settings
from tests.bench.packages import PACKAGES, python_in
from tests.support.service import clean_environment

MOST_COST, MOST_FOR_A_WRITE, AT_ONCE_SECONDS, LEAST_STEPS = 2, 5, 0.1, 1_000_000
_PACKAGE = PACKAGES["sqlparse"]
_FAILING = """\
import sqlparse


def discount(item):
    item["price"] -= 10


def test_price():
    cache = {"pear": {"price": 100}}
    discount(cache["pear"])
    for number in range(40):
        sqlparse.format(f"select a, sum(b) from t join u on t.id = u.id where c > {number} group by a", reindent=True)
    parsed = sqlparse.parse("select 1")[0]
    assert cache["pear"]["price"] == 100
"""
_LOOP = "total = 0\nfor turn in range(2_500_000):\n    total += turn % 7\n"
# A process inherits its parent's peak, so a small one starts it. With -I, that one is not recorded.
_PEAK_OF_A_CHILD = (
    "import os, sys; print('Peak:', os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"
)
_OUR_COMMAND = (
    "import atexit, runpy; atexit.register(lambda: print(open('/proc/self/status').read())); "
    "runpy.run_module('investigator.cli', run_name='__main__')"
)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=int, default=5, help="for each median (default %(default)s)")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep the package here")


def run(rounds: int = 5, cache: Path | None = None) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (cache := (cache or folder).resolve()).mkdir(parents=True, exist_ok=True)
        project, command = shutil.copytree(_PACKAGE.download(cache), folder / "project"), _PACKAGE.command(cache)
        print(f"The tests of {_PACKAGE} (target {MOST_COST}x for the recorded command):")
        is_cheap = _cost(project, command, rounds)
        print("A failing test that uses it:")
        (project / "test_price.py").write_text(_FAILING)
        is_quick = _questions(project, f"{command} test_price.py", rounds)
        print("The worst case, a tight loop (no target):")
        (loop := folder / "loop").mkdir()
        (loop / "main.py").write_text(_LOOP)
        _cost(loop, f"{python_in(cache)} main.py", rounds)
    return is_cheap and is_quick


def _cost(project: Path, command: str, rounds: int) -> bool:
    """The plain command runs as a user would run it: outside the sandbox, with its bytecode cached."""
    command = f"{shlex.split(command)[0]} -IS -c {shlex.quote(_PEAK_OF_A_CHILD)} {command}"
    _plain(project, command)
    plain, alone, whole = [], [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as out:
            plain.append(_timed(_plain, project, command))
            whole.append(_timed(_whole_command, project, command, out))
            with open_run(Path(out), Settings()) as debugger:
                steps, tracer = debugger.result.steps, debugger.reruns.open_tracer()
                seconds, (ran, _) = _timed(tracer.record)
                alone.append((seconds, ran.output))
    for _, output in (*plain, *alone):
        if re.search(r"\d+ (failed|error)|^Traceback", output, re.MULTILINE):
            raise RuntimeError(f"the command failed: {output[-1000:]}")
    (base, base_peak), (seconds, peak), (all_seconds, our_peak) = map(_medians, (plain, alone, whole))
    print(f"  {steps:,} steps. Plain: {base:.2f} s, {base_peak:.0f} MB")
    print(f"  Recorded: {seconds:.2f} s ({seconds / base:.1f}x), {peak:.0f} MB ({peak / base_peak:.1f}x)")
    print(f"  All of `investigator record`: {all_seconds:.2f} s ({all_seconds / base:.1f}x), {our_peak:.0f} MB of ours")
    return steps >= LEAST_STEPS and seconds <= MOST_COST * base and peak <= MOST_COST * base_peak


def _questions(project: Path, command: str, rounds: int) -> bool:
    recording, result = _timed(record, project, command, out := project.with_name("run"), Settings())
    _plain(project, command)
    times, is_right = [], True
    for _ in range(rounds):
        plain, _ = _timed(_plain, project, command)
        began = time.perf_counter()
        with open_run(out, Settings()) as debugger:
            # A step back shows its place, so the stack counts too.
            step = debugger.stack(debugger.previous(debugger.end))[0].step
            first_step = time.perf_counter() - began
            later_step, _ = _timed(lambda step: debugger.stack(debugger.previous(step)), step)
            first_write, write = _timed(debugger.last_write, debugger.end, "cache['pear']['price']")
            later_write, _ = _timed(debugger.last_write, debugger.end, "cache['pear']")  # Answers are cached.
            worst_write, _ = _timed(debugger.last_write, debugger.end, "parsed")
            is_right &= write is not None and debugger.stack(write.step)[0].function == "discount"
        times.append((plain, first_step, later_step, first_write, later_write, worst_write))
    plain, first_step, later_step, first_write, later_write, worst_write = map(median, zip(*times, strict=True))
    print(f"  {result.steps:,} steps. Plain: {plain:.2f} s. Recorded, with its chain: {recording:.2f} s")
    print(f"  A step back: {later_step * 1000:.1f} ms. The first, with opening the run: {first_step * 1000:.0f} ms")
    print(f"  A last write (target {MOST_FOR_A_WRITE}x): {later_write:.2f} s ({later_write / plain:.1f}x)")
    print(f"  The first: {first_write:.2f} s ({first_write / plain:.1f}x), and {'right' if is_right else 'WRONG'}")
    print(f"  The worst case, an object of the kind that the run writes most (no target): {worst_write / plain:.1f}x")
    is_quick = later_step <= AT_ONCE_SECONDS and max(first_write, later_write) <= MOST_FOR_A_WRITE * plain
    return result.steps >= LEAST_STEPS and is_right and is_quick


def _plain(project: Path, command: str) -> str:
    environment = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    ran = subprocess.run(command, shell=True, cwd=project, env=environment, capture_output=True, text=True, check=False)
    return ran.stdout + ran.stderr


def _whole_command(project: Path, command: str, out: str) -> str:
    ours = [sys.executable, "-c", _OUR_COMMAND, "record", "--repo", project, "--test", command, "--out", out]
    return subprocess.run(ours, env=clean_environment(), capture_output=True, text=True, check=True).stdout


def _timed(action: Callable, *arguments) -> tuple[float, object]:
    began = time.perf_counter()
    result = action(*arguments)
    return time.perf_counter() - began, result


def _medians(runs: list[tuple[float, str]]) -> tuple[float, float]:
    """Of the seconds, and of the peaks in megabytes."""
    peaks = (int(re.search(r"^(?:Peak|VmHWM):\s+(\d+)", output, re.MULTILINE)[1]) for _, output in runs)
    return median(seconds for seconds, _ in runs), median(peaks) / 1000
