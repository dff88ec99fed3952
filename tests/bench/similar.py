"""How often two labelled faults are taken for the same one. BENCH_SETS names the folder of the sets."""

import os
from collections import Counter
from itertools import combinations
from pathlib import Path

from investigator.analysis.evaluate.labels import read_labels
from investigator.cli.cases import case_of_recording
from investigator.domain.settings import Settings
from investigator.incidents.history.similar import similarity

PAIRS = ("the same service and kind", "the same service, another kind", "another service")


def run() -> bool:
    alike, pairs = Counter(), Counter()
    for folder in sorted(Path(os.environ.get("BENCH_SETS", "../shared/incidents")).glob("*/")):
        faults = {
            label: case_of_recording(str(label.recording), Settings()) for label in read_labels(folder) if label.service
        }
        for one, other in combinations(faults, 2):
            pair = PAIRS[2 if one.service != other.service else one.kind != other.kind]
            pairs[pair] += 1
            alike[pair] += bool(similarity(faults[one].exhibits.signature, faults[other].exhibits.signature))
    for pair in PAIRS:
        print(f"Labelled as {pair}: {alike[pair]} of {pairs[pair]} pairs are taken for alike")
    return True
