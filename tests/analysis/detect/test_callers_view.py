"""Calls that fail at their caller, though the callee's own metrics show no errors."""

import pytest

from investigator.analysis.detect.callers_view import detect_callers_view
from investigator.domain.finding import CLEAR
from tests.analysis.detect.views import series, view_of
from tests.support.shop import ONSET


@pytest.mark.parametrize(
    ("others", "arriving", "is_blamed"),
    [(0, 0.5, True), (10, 0.5, True), (0, 1, False), (1000, 1, False)],
    ids=["its only caller", "one of two", "they arrive", "lost among the usual swings of its other traffic"],
)
def test_calls_are_said_not_to_arrive_only_where_they_are_missed(others, arriving, is_blamed):
    def served(second):
        swing = 0.98 if second > ONSET else (0.97, 1, 1.03)[second // 45 % 3]
        return others * swing + 10 * (arriving if second > ONSET else 1)

    metrics = [
        *series("ledger", "request_rate", served),
        *series("ledger", "error_ratio", lambda _: 0),
        *series("ledger", "request_rate_at_callers", lambda _: 10),
        *series("ledger", "error_ratio_at_callers", lambda second: 0.5 * (second > ONSET)),
    ]
    summaries = [finding.summary for finding in detect_callers_view(view_of(metrics=metrics), ())]
    assert ["do not reach it" in summary for summary in summaries] == [True] * is_blamed


@pytest.mark.parametrize(
    ("failing", "blamed"), [(["ledger"], ["ledger"]), (["ledger", "cart"], []), (["ledger", "cart", "mail"], [])]
)
def test_probes_of_unrelated_services_that_fail_at_once_count_against_none(failing, blamed):
    metrics = [
        row
        for name in ("ledger", "cart", "mail")
        for row in series(name, "probe_failure_ratio", lambda second, name=name: second > ONSET and name in failing)
    ]
    findings = list(detect_callers_view(view_of(metrics=metrics), ()))
    assert (len(findings), [one.subject.name for one in findings if one.strength >= CLEAR]) == (len(failing), blamed)
