import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors.core.telemetry.tables import SECOND
from investigator.analysis.detect.change_points import AlertClock, find_change_point, median


def change_point_in(pattern, alert=None):
    """One sample a second; `x` is a bad one."""
    clock = AlertClock((len(pattern) if alert is None else alert) * SECOND, range_seconds=5)
    return find_change_point(np.arange(len(pattern)) * SECOND, np.array([mark == "x" for mark in pattern]), clock)


def test_a_step_is_found_where_it_happens():
    change_point = change_point_in("." * 40 + "x" * 10)
    assert (change_point.start, change_point.stop, change_point.hits_before, change_point.hits_during) == (
        40,
        50,
        0,
        10,
    )


@pytest.mark.parametrize(
    "pattern",
    [
        "." * 50,
        "x" * 50,
        "x..." * 20,
        "x" * 30 + "." * 30,
        "." * 30 + "x" * 30 + "." * 30,
        "." * 30 + "x" * 30 + "." * 20 + "x" + "." * 20,
        "." * 50 + "x",
        "." + "x" * 50,
        "",
    ],
    ids=["calm", "always", "standing", "fell", "ended", "ended but for one", "one bad", "no baseline", "empty"],
)
def test_these_have_no_change_point(pattern):
    assert change_point_in(pattern) is None


def test_an_anomaly_that_began_well_after_the_alert_cannot_have_fired_it():
    assert change_point_in("." * 200 + "x" * 30, alert=50) is None


def test_an_anomaly_that_worsens_is_dated_from_its_beginning():
    assert change_point_in("." * 60 + "x." * 30 + "x" * 40).start == 60


def test_more_evidence_gives_more_certainty():
    certainties = [change_point_in("." * size + "x" * size).certainty for size in (4, 8, 30)]
    assert 0 < certainties[0] < certainties[1] < 0.99 < certainties[2] <= 1


@given(st.lists(st.floats(-1e6, 1e6), min_size=1))
def test_median_agrees_with_numpy(values):
    assert median(np.array(values)) == pytest.approx(np.median(values))
