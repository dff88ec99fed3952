"""The time from webhook to stored report, on the first lab. A wrong report ends it."""

import statistics
import tempfile
from pathlib import Path

from tests.bench.against_queries import Timing, meets_target
from tests.lab import FAULTS, Lab
from tests.lab.record import first_causes
from tests.lab.relay import Relay
from tests.lab.whole import whole_lab
from tests.support.lab_faults import assert_names
from tests.support.service import RunningService

TARGET_SECONDS = 5
ROUNDS = 2
CALM_SECONDS = 30


def run() -> bool:
    timings = []
    with Relay() as relay, whole_lab(Lab, relay.port) as lab:
        for name in [*FAULTS] * ROUNDS:
            with tempfile.TemporaryDirectory() as folder, RunningService(Path(folder), **lab.environment) as service:
                lab.wait_until_calm(CALM_SECONDS)
                with relay.investigated(lab, service, FAULTS[name].switch) as investigated:
                    timings.append(Timing.of(lab, investigated))
            print(f"{name:<10} {timings[-1]}; {first_causes(investigated.report)}", flush=True)
            assert_names(name, investigated.report.model_dump(mode="json"))
    in_proportion = meets_target(timings)
    print(f"The median may be at most {TARGET_SECONDS} s")
    return in_proportion and statistics.median(timing.seconds for timing in timings) <= TARGET_SECONDS
