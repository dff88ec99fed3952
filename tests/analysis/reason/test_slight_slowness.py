"""Slowness explains an alert on errors only if it could have met a timeout."""

import pytest

from investigator import investigate
from tests.support.shop import Shop, alert_body, during


@pytest.mark.parametrize(
    ("alert", "seconds", "is_claimed"),
    [("HighErrorRate", 0.06, False), ("HighLatency", 0.06, True), ("HighErrorRate", 2, True)],
)
def test_a_few_milliseconds_are_no_cause_of_errors(tmp_path, alert, seconds, is_claimed):
    shop = Shop([during("stock", own_seconds=seconds)], signals=("traces",))
    report = investigate(shop.write(tmp_path, alert_body(name=alert)))
    assert (report.verdict == "root_cause") == is_claimed
