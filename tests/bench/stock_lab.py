"""Every fault and false alarm of the stock lab, live and in a random order (about 20 minutes)."""

import argparse
import random
import shlex
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from investigator.analysis.gather.recording import unpack
from investigator.engine.api import has_abnormal_finding
from tests.bench.against_queries import Timing, meets_target
from tests.lab import record
from tests.lab.relay import Relay
from tests.lab.stock.cases import CASES, FAULTS
from tests.lab.stock.lab import RECORDINGS, StockLab
from tests.lab.whole import whole_lab

CALM_SECONDS = 40


@dataclass(frozen=True)
class Result:
    timing: Timing
    is_right: bool
    """The true cause has an abnormal finding, or a false alarm got no claim."""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "cases:\n" + "\n".join(f"  {name:<17} {case.description}" for name, case in CASES.items())
    parser.add_argument("--cases", nargs="+", choices=CASES, default=tuple(CASES), metavar="NAME", help="only these")
    parser.add_argument("--seed", type=int, help="of the order and of the load (default: a new one)")
    parser.add_argument(
        "--calm", type=float, default=CALM_SECONDS, metavar="SECONDS", help="before each case (default %(default)s)"
    )
    parser.add_argument(
        "--save",
        type=Path,
        nargs="?",
        const=RECORDINGS,
        metavar="DIR",
        help="write the recordings and labels.csv there, or over those that the tests replay",
    )
    parser.add_argument(
        "--keep",
        action="store_true",
        help="then keep the lab up, and run each case that standard input names with the product as it is by then",
    )


def run(
    cases: Sequence[str] = tuple(CASES),
    seed: int | None = None,
    calm: float = CALM_SECONDS,
    save: Path | None = None,
    keep: bool = False,
) -> bool:
    seed = random.randrange(10_000) if seed is None else seed
    order = random.Random(seed).sample(sorted(set(cases)), len(set(cases)))
    print(f"Seed {seed}: {', '.join(order)}", flush=True)
    history = keep or any(CASES[name].needs_stock_history for name in order)
    with (
        tempfile.TemporaryDirectory() as folder,
        Relay() as relay,
        whole_lab(StockLab, relay.port, seed=seed, stock_history=history) as lab,
    ):
        settings = lab.write_settings(Path(folder))
        if keep:
            variables = shlex.join(f"{name}={value}" for name, value in lab.environment.items())
            print(f"To look at it: env {variables} investigator doctor --config {settings}", flush=True)
        player = _Player(lab, relay, settings, calm, save)
        is_met = _summarize({name: player.play(name) for name in order})
        for name in _named_on_input() if keep else ():
            player.play(name)
    return is_met


@dataclass(frozen=True)
class _Player:
    lab: StockLab
    relay: Relay
    settings: Path
    calm_seconds: float
    save_in: Path | None

    def play(self, name: str) -> Result | None:
        """None if it could not be run, which should not cost the other cases."""
        try:
            with tempfile.TemporaryDirectory() as folder:
                return self._play(name, Path(folder))
        except Exception:
            traceback.print_exc()
            print(f"{name:<17} could not be run", flush=True)
            return None

    def _play(self, name: str, folder: Path) -> Result:
        case = CASES[name]
        with self.lab.service(folder, self.settings) as service:
            self.lab.wait_until_calm(self.calm_seconds)
            with self.relay.investigated(self.lab, service, case.switch, case.noisy_alert) as investigated:
                timing = Timing.of(self.lab, investigated)
        unpack(investigated.recording, recording := folder / "recording")
        record.shrink(recording)
        if case.cause:
            is_right = has_abnormal_finding(recording, case.cause.names)
            judged = f"{case.cause.service} ({case.cause.kind}) has {'an' if is_right else 'NO'} abnormal finding"
        else:
            is_right = investigated.report.verdict != "root_cause"
            judged = "a false alarm, with " + ("no claim" if is_right else "A CLAIM")
        print(f"{name:<17} {judged}\n  {investigated.alert} -> {record.first_causes(investigated.report)}")
        print(f"  {timing}; the recording has {record.size_of(recording) // 1000} kB", flush=True)
        if self.save_in:
            record.save(investigated.recording, self.save_in / name)
            record.shrink(self.save_in / name)
            saved = {one: CASES[one].cause for one in CASES if (self.save_in / one).is_dir()}
            record.write_labels(self.save_in, saved)
        return Result(timing, is_right)


def _summarize(results: dict[str, Result | None]) -> bool:
    right = {name for name, result in results.items() if result and result.is_right}
    faults, false_alarms = results.keys() & FAULTS.keys(), results.keys() - FAULTS.keys()
    print(f"The true cause has an abnormal finding in {len(right & faults)} of {len(faults)} faults")
    print(f"{len(right & false_alarms)} of {len(false_alarms)} false alarms got no claim")
    timings = [result.timing for result in results.values() if result]
    return bool(timings) and meets_target(timings) and len(right) == len(results)


def _named_on_input() -> Iterator[str]:
    print("The lab stays up. Name more cases, or end the input to stop it.", flush=True)
    for line in sys.stdin:
        for name in line.split():
            if name in CASES:
                yield name
            else:
                print(f"There is no case {name!r}. Choose from {', '.join(CASES)}", flush=True)
