"""Ten times the spans, log lines or series, and the memory that a million spans take.

The time leaves out start-up, which would flatter the ratio. The memory is that of the whole process.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from tests.bench import large
from tests.bench.commands import Run, measure

TARGET_RATIO = 12
TARGET_MEGABYTES = 1000
SIZES = {
    "spans": (large.write_spans, 100_000),
    "lines": (large.write_lines, 100_000),
    "series": (large.write_series, 2000),
}


_TIMED = """
import sys, time
from investigator import investigate
started = time.perf_counter()
report = investigate(sys.argv[1])
print(time.perf_counter() - started, report.causes[0].service)
"""


def run() -> bool:
    met = True
    with tempfile.TemporaryDirectory() as scratch:
        for name, (write, size) in SIZES.items():
            small, big = (_investigate(write(Path(scratch) / f"{name}{count}", count)) for count in (size, 10 * size))
            ratio = big.seconds / small.seconds
            print(
                f"{size:,} {name}: {small.seconds:.2f} s. Ten times as many: {big.seconds:.1f} s and "
                f"{big.peak_megabytes:.0f} MB. That is {ratio:.1f}x (target {TARGET_RATIO}x)",
                flush=True,
            )
            met &= ratio <= TARGET_RATIO and (name != "spans" or big.peak_megabytes <= TARGET_MEGABYTES)
    return met


def _investigate(recording: Path) -> Run:
    """The median time and the greatest peak of memory, over three runs."""
    runs = [measure(sys.executable, "-c", _TIMED, recording) for _ in range(3)]
    seconds, found = zip(*(run.output.split() for run in runs), strict=True)
    assert set(found) == {large.CAUSE}, f"{recording.name}: found {found}"
    return Run(statistics.median(map(float, seconds)), max(run.peak_megabytes for run in runs), "")
