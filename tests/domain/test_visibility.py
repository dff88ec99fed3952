import pytest

from connectors.core.telemetry.identity import Identity
from investigator.domain.odds import Calibration, VisibilityOffsets
from investigator.domain.visibility import visibility_of

PROXY, WEB, ORDERS, BATCH, STORE = map(Identity, ("proxy", "web", "orders", "batch", "store"))


@pytest.mark.parametrize(
    ("traced", "listed", "subjects", "expected"),
    [
        ([(WEB, ORDERS)], [], [WEB], "traces"),
        ([(WEB, ORDERS)], [], [ORDERS], "traces"),
        ([(WEB, ORDERS)], [], [], "traces"),
        ([(WEB, ORDERS)], [(PROXY, WEB)], [PROXY], "traces"),
        ([(BATCH, STORE)], [(WEB, ORDERS)], [WEB], "graph"),
        ([(BATCH, STORE)], [], [WEB], "graph"),
        ([], [(WEB, ORDERS)], [WEB], "graph"),
        ([], [], [WEB], "metrics"),
        ([], [], [], "metrics"),
    ],
)
def test_traces_count_only_where_they_reach_the_alert(traced, listed, subjects, expected):
    assert visibility_of(traced, listed, subjects) == expected


def test_each_visibility_has_its_own_offset():
    calibration = Calibration(scale=1, offset=1, by_visibility=VisibilityOffsets(graph=-3))
    assert calibration.given("graph").confidences([2]) == [0.49]
    assert calibration.given("traces").confidences([-1]) == [0.49]


def test_older_settings_get_none_of_the_shipped_offsets():
    class Shipped(Calibration, frozen=True):
        by_visibility: VisibilityOffsets = VisibilityOffsets(graph=-1)

    assert Shipped.model_validate({}).by_visibility.graph == -1
    assert Shipped.model_validate_json('{"scale": 1.05, "offset": 0.4}').given("graph").offset == 0.4
