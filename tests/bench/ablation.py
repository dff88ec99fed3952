"""What each rule of the reasoning is worth: the cases that move without it (about 10 minutes).

The cases are the labelled sets in ../shared, both labs' recordings, simulated systems, and the tests' scenarios.
A rule that moves none fails the benchmark, and should be deleted.
"""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

from investigator.analysis.evaluate.labels import Label, is_named, read_labels
from investigator.analysis.reason import discounts, doubts, explain, propagation, weights
from tests.bench.reasoning_inputs import Conclusion, ReasoningInputs, of_recording
from tests.simulator.recording import write_set

SEEDS = range(200)
_LABS = ("tests/lab/recordings", "tests/lab/stock/recordings")
_SCENARIOS = ("tests/analysis", "tests/cluster")
_TABLES = ((propagation, "RULES"), (explain, "CORRECTIONS"), (discounts, "DISCOUNTS"), (doubts, "DOUBTS"))
_TERMS = {
    "credit for the alert's symptom": {"ALERT_CREDIT": 0},
    "credit for victims": {"VICTIM_CREDIT": 0},
    "bystanders count less": {"BYSTANDER": 1},
}


def run() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        labels = _labels(Path(scratch) / "simulated")
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            labelled = list(pool.map(of_recording, [label.recording for label in labels]))
        scenarios = _scenarios(Path(scratch) / "scenarios")
    return report(labels, labelled, scenarios)


def report(labels: list[Label], labelled: list[ReasoningInputs], scenarios: list[ReasoningInputs]) -> bool:
    cases = [*labelled, *scenarios]
    whole = [case.conclusion() for case in cases]
    print(f"{len(labelled)} labelled recordings and {len(scenarios)} scenarios")
    print(f"{'Without':<36}{'First':>8}{'Claims':>8}{'Wrong':>8}{'Moved':>8}{'Scenarios':>11}")
    print(f"{'nothing':<36}{_figures(labels, whole)}")
    idle = []
    for name, left_out in _ablations():
        with left_out:
            explain.rules_for.cache_clear()
            without = [case.conclusion() for case in cases]
        moved = [before != after for before, after in zip(whole, without, strict=True)]
        print(f"{name:<36}{_figures(labels, without)}{sum(moved[: len(labels)]):>8}{sum(moved[len(labels) :]):>11}")
        idle += [] if any(moved) else [name]
    explain.rules_for.cache_clear()
    print(f"These move no case: {', '.join(idle)}" if idle else "Every rule moves a case")
    return not idle


def _ablations() -> Iterator[tuple[str, AbstractContextManager[object]]]:
    for module, table in _TABLES:
        rules = getattr(module, table)
        for rule in rules:
            name = getattr(rule, "name", None) or rule.__name__.replace("_", " ")
            yield name, patch.object(module, table, [other for other in rules if other is not rule])
    for name, values in _TERMS.items():
        yield name, patch.multiple(weights, **values)


def _figures(labels: list[Label], conclusions: list[Conclusion]) -> str:
    pairs = list(zip(labels, conclusions, strict=False))
    right = [one.first is not None and is_named(one.first, [label.service]) for label, one in pairs]
    claimed = [bool(one.claimed) for _, one in pairs]
    wrong = sum(claim and not is_right for claim, is_right in zip(claimed, right, strict=True))
    return f"{sum(right):>8}{sum(claimed):>8}{wrong:>8}"


def _labels(simulated: Path) -> list[Label]:
    write_set(SEEDS, simulated)
    shared = sorted(file.parent for file in Path("../shared").glob("*incidents/*/labels.csv"))
    return [label for folder in (*shared, *map(Path, _LABS), simulated) for label in read_labels(folder)]


def _scenarios(folder: Path) -> list[ReasoningInputs]:
    folder.mkdir()
    plugin = ("-p", "tests.bench.reasoning_inputs", f"--save-reasoning-inputs={folder}")
    subprocess.run([sys.executable, "-m", "pytest", "-qq", "-n", "auto", *plugin, *_SCENARIOS], check=True)
    return [case for file in sorted(folder.iterdir()) for case in pickle.loads(file.read_bytes())]
