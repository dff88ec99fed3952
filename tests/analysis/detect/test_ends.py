"""When a finding is over, and when that cannot be told."""

import numpy as np
import pytest

from connectors.core.telemetry.tables import SECOND, to_datetime
from investigator.analysis.detect.change_points import AlertClock, find_change_point
from investigator.analysis.detect.latency import detect_latency
from investigator.analysis.detect.metrics import detect_metrics
from investigator.domain.finding import FindingType
from tests.analysis.detect.views import series, span, view_of
from tests.support.shop import END, at


@pytest.mark.parametrize(
    ("pattern", "ended"),
    [
        ("." * 60 + "x" * 30 + "." * 30, 90),
        (".........x" * 6 + "x" * 30 + ".........x" * 3, 90),
        ("." * 60 + "x" * 30, None),
        ("." * 60 + "x" * 30 + "." * 8, None),
        ("." * 60 + "x" * 30 + "....x" * 8, None),
        ("." * 60 + "x" * 30 + "." * 300 + "x" * 30, None),
    ],
    ids=["over", "back to the usual few", "goes on", "still in the rates", "only eased", "came back"],
)
def test_the_end_of_a_rise_in_a_share(pattern, ended):
    hits = np.array([mark == "x" for mark in pattern])
    found = find_change_point(np.arange(len(hits)) * SECOND, hits, AlertClock(90 * SECOND, range_seconds=10))
    assert found.ended == (ended and to_datetime(ended * SECOND))


def found_in(check, *all_series):
    view = view_of(metrics=[row for rows in all_series for row in rows])
    [found] = (found for found in detect_metrics(view) if found.check == check)
    assert not found.normal
    return found


def slow(until=660, then=0.1, signal="latency_mean", instance=""):
    return series("billing", signal, lambda now: 0.1 if now < 480 else 5 if now < until else then, instance)


@pytest.mark.parametrize(
    ("all_series", "ended"),
    [
        ([slow()], 660),
        ([slow(until=END + 1)], None),
        ([slow(then=0.3)], None),
        ([slow(instance="a"), slow(until=10**6, instance="b")], None),
        ([slow(), slow(until=690, signal="latency_p99")], 690),
        ([slow(), series("billing", "request_rate", lambda now: 20 if now < 660 else 0.2)], None),
    ],
    ids=["over", "goes on", "only eased", "one instance goes on", "the tail lasts", "only health checks end"],
)
def test_the_end_of_a_level_shift(all_series, ended):
    assert found_in(FindingType.LATENCY, *all_series).ended == (ended and at(ended))


@pytest.mark.parametrize(("up_from", "ended"), [(630, 630), (705, None), (10**6, None)])
def test_the_end_of_an_outage(up_from, ended):
    up = series("billing", "up", lambda now: not 540 <= now < up_from)
    assert found_in(FindingType.DOWN, up).ended == (ended and at(ended))


@pytest.mark.parametrize(
    ("moments", "up", "ended"),
    [([300, 345], 1, 360), ([300, 345], None, None), ([300], 0, None), ([240, 480], 1, None)],
    ids=["up since", "may be backing off", "down", "the next is not yet due"],
)
def test_the_end_of_restarts(moments, up, ended):
    restarts = series("billing", "restarts", lambda now: sum(now >= moment for moment in moments))
    found = found_in(FindingType.RESTARTS, restarts, series("billing", "up", lambda _: up))
    assert found.ended == (ended and at(ended))


@pytest.mark.parametrize(("slow_seconds", "ended"), [(5, 640), (100, None)])
def test_requests_that_may_not_have_ended_yet_leave_the_end_open(slow_seconds, ended):
    took = {second: slow_seconds * 1000 if 560 <= second < 640 else 10 for second in range(400, END, 4)}
    spans = [span(1, None, "billing", now * 1000, now * 1000 + ms, trace=now) for now, ms in took.items()]
    assert {found.ended for found in detect_latency(view_of(spans))} == {ended and at(ended)}
