import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from investigator import investigate
from tests.simulator.alerts import Rule, Ruler
from tests.simulator.faults import FAULTS
from tests.simulator.incident import draw_plan, play
from tests.simulator.recording import write_seed

SEED = 16  # It has traces and logs, and is small.


def files(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.glob("*/*")}


def test_a_seed_gives_the_same_readable_recording_in_any_process(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    here.mkdir()
    there.mkdir()
    label = write_seed(SEED, here)
    code = f"import pathlib, tests.simulator.recording as r; r.write_seed({SEED}, pathlib.Path({str(there)!r}))"
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2], env=environment)
    assert files(here) == files(there)
    names = {file.name for file in (here / label.recording).iterdir()}
    assert names >= {"alert.json", "metrics.csv", "traces.jsonl", "logs.jsonl"}
    assert label.service in (here / label.recording / "traces.jsonl").read_text()
    assert not [gap for gap in investigate(here / label.recording).gaps if any(name in gap.reason for name in names)]


def test_without_its_fault_the_same_system_fires_no_alert():
    plan = replace(draw_plan("10/0", "store_lock", "metrics"), onset=240)
    assert play(plan).alert.time > plan.onset
    assert play(plan, inject=False) is None


def test_each_fault_has_a_place_in_some_system():
    for name in FAULTS:
        assert any(draw_plan(str(seed), name, "graph") for seed in range(200)), name


def test_a_rule_fires_once_it_has_held_without_a_break():
    ruler = Ruler([Rule("front", "", "error_ratio", threshold=0.1, hold=20)])
    ratios = {0: 1, 10: 1, 20: 0, 30: 1, 40: 1, 50: 1, 60: 1}
    fired = [time for time, ratio in ratios.items() if ruler.evaluate(time, {("front", ""): {"error_ratio": ratio}})]
    assert fired == [50]
