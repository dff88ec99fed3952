"""A result depends on what happened, and not on how it was named, timed, ordered or sampled."""

from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from connectors.core.masking import Masker
from connectors.core.telemetry.tables import SECOND
from investigator.analysis.gather.recorded import FilesProvider
from investigator.analysis.gather.recording import Recording
from investigator.domain.policy import Policy
from investigator.engine import graph
from investigator.engine.state import Inputs
from tests.support.shop import Shop, during, raised, top

LAB = Path(__file__).parents[1] / "lab" / "recordings"
FAULTS = {
    "exception": ("payment", "code"),
    "busy-loop": ("inventory", "cpu"),
    "delay": ("checkout", "network"),
    "kill": ("payment", "crash"),
}


@pytest.fixture(scope="module", params=FAULTS)
def case(request):
    return Recording.open(LAB / request.param, Masker()), *FAULTS[request.param]


def investigated(recording, change=lambda source, table: table, alerts=None):
    provider = FilesProvider(recording.telemetry.with_tables(change), Policy())
    return graph.investigate(Inputs("", alerts or recording.alerts, provider)).report


def test_renamed_services(case):
    recording, service, kind = case
    names = {"gateway": "zeta", "checkout": "alpha", "payment": "mu", "inventory": "gateway"}

    def rename(source, table):
        return table.with_columns(pl.col("service").cast(pl.String).replace(names).cast(pl.Categorical))

    alerts = [alert.model_copy(update={"labels": alert.labels | {"service": "zeta"}}) for alert in recording.alerts]
    assert top(investigated(recording, rename, alerts)) == ("root_cause", names[service], kind)


def test_another_date(case):
    recording = case[0]
    shift = timedelta(days=-400, seconds=7)

    def move(source, table):
        return table.with_columns(pl.col("time") + int(shift.total_seconds()) * SECOND)

    alerts = [alert.model_copy(update={"starts_at": alert.starts_at + shift}) for alert in recording.alerts]
    moved, plain = investigated(recording, move, alerts).causes[0], investigated(recording).causes[0]
    assert (moved.service, moved.confidence, moved.onset) == (plain.service, plain.confidence, plain.onset + shift)


def test_clocks_that_disagree(case):
    recording, service, kind = case
    skews = {"gateway": 0, "checkout": 2 * SECOND, "payment": -SECOND, "inventory": SECOND // 2}

    def skew(source, table):
        return table.with_columns(pl.col("time") + pl.col("service").cast(pl.String).replace_strict(skews))

    assert top(investigated(recording, skew)) == ("root_cause", service, kind)


def test_shuffled_rows(case):
    recording = case[0]
    assert investigated(recording, lambda _, table: table.sample(fraction=1, shuffle=True, seed=1)) == investigated(
        recording
    )


def test_a_coarser_step(case):
    recording, service, kind = case

    def thin(source, table):
        return table.filter(pl.col("time").rank("dense", descending=True) % 3 == 1) if source == "metrics" else table

    assert top(investigated(recording, thin)) == ("root_cause", service, kind)


def test_a_quarter_of_the_traces(case):
    recording, service, kind = case

    def sample(source, table):
        return table.filter(pl.col("trace_id").str.contains("[0-3]$")) if source == "traces" else table

    assert top(investigated(recording, sample)) == ("root_cause", service, kind)


@pytest.mark.parametrize("service", ["orders", "billing", "stock", "search"])
@pytest.mark.parametrize("kind", ["code", "cpu", "network", "crash"])
def test_the_result_follows_the_anomaly_to_another_service(service, kind, tmp_path):
    shop = {
        "code": Shop([during(service, 0.5, error="KeyError")]),
        "cpu": Shop([during(service, own_seconds=0.2)], raised(service, "cpu_utilization", 0.99)),
        "network": Shop([during(service, network_seconds=0.3)]),
        "crash": Shop([during(service, down=True)]),
    }[kind]
    assert top(investigated(Recording.open(shop.write(tmp_path), Masker()))) == ("root_cause", service, kind)
