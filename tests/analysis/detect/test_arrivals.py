"""Surges, in traces that are sampled as a live source samples them: the newest few of each slice."""

from datetime import timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from connectors.core.telemetry.tables import SECOND, SPANS, SpanKind, Telemetry, to_nanoseconds
from investigator.analysis.detect.arrivals import detect_arrivals
from investigator.analysis.detect.view import TelemetryView
from investigator.analysis.gather.define import define
from investigator.analysis.gather.plan import slices
from investigator.domain.alert import Alert
from tests.connectors import world

FIRED = world.at(3600) + timedelta(seconds=0.4)
ONSET = to_nanoseconds(FIRED) - 100 * SECOND
SEEDS = range(8)


def surges(seed, rate, sizes, growth=1, after=600, added_are_slow=False):
    """`sizes` are those of the samples from before the onset, and from after it."""
    alert = Alert.model_validate({"status": "firing", "labels": {"alertname": "Slow"}, "startsAt": FIRED})
    problem, random = define([alert], FIRED + timedelta(seconds=after)), np.random.default_rng(seed)
    edges = [problem.window.start, *(window.end for window in slices(problem))]
    requests = []
    for start, end in pairwise(map(to_nanoseconds, edges)):
        factor = growth if end > ONSET else 1
        times = end - random.exponential(SECOND / rate / factor, sizes[end > ONSET]).cumsum().astype(np.int64)
        requests += [(time, added_are_slow and random.random() > 1 / factor) for time in times[times > start].tolist()]
    common = {"service": "web", "namespace": "", "cluster": "", "name": "GET", "kind": SpanKind.SERVER, "failed": False}
    rows = [
        common | {"time": time, "trace_id": f"{time:032x}", "span_id": 1, "duration": SECOND if slow else SECOND // 50}
        for time, slow in requests
    ]
    return list(detect_arrivals(TelemetryView.of(Telemetry(traces=pl.DataFrame(rows, SPANS)), problem), []))


@pytest.mark.parametrize("rate", [0.5, 50])
@pytest.mark.parametrize("sizes", [(8, 8), (4, 20), (8, 20), (12, 40), (20, 20)], ids=str)
def test_steady_traffic_is_no_surge_whatever_the_size_of_the_samples(rate, sizes):
    assert [found for seed in SEEDS for found in surges(seed, rate, sizes)] == []


@pytest.mark.parametrize("size", [12, 20, 60])
def test_a_surge_shows_at_its_true_size(size):
    growths = [found.growth for seed in SEEDS for found in surges(seed, 5, (size, size), growth=6)]
    assert len(growths) == len(SEEDS)
    assert np.median(growths) == pytest.approx(6, rel=0.2)


def test_denser_slices_do_not_confirm_what_may_be_tail_sampling():
    found = [surge for seed in SEEDS for surge in surges(seed, 5, (60, 60), growth=6, added_are_slow=True)]
    assert 0 < max(finding.strength for finding in found) < 0.5
