"""A measurement is normal only if it could have shown the fault."""

import pytest

from investigator.analysis.detect.detectors import detect
from investigator.domain.finding import FindingType
from tests.analysis.detect.views import series, span, view_of
from tests.support.shop import ALERT, END, ONSET


def normal(*all_series, spans=()):
    findings, gaps = detect(view_of(spans, metrics=[row for rows in all_series for row in rows]))
    assert not gaps
    return {found.check for found in findings if found.normal}


def steady(signal, value, until=END, instance=""):
    return series("billing", signal, lambda now: value if now <= until else None, instance)


def test_a_service_that_serves_as_before_is_normal():
    metrics = steady("latency_p90", 0.1), steady("error_ratio", 0), steady("request_rate", 9), steady("up", 1)
    assert normal(*metrics) == {FindingType.LATENCY, FindingType.ERRORS, FindingType.TRAFFIC, FindingType.DOWN}


@pytest.mark.parametrize(
    "metrics",
    [
        [steady("latency_p90", 0.1), series("billing", "request_rate", lambda now: 9 if now < ONSET + 30 else 1)],
        [steady("latency_p90", 10)],
        [steady("latency_p90", 0.1, until=ALERT - 60), steady("memory_bytes", 1e8)],
        [steady("latency_p90", 0.1, instance="a"), series("billing", "up", lambda now: now < ONSET, "b")],
    ],
    ids=["only a few requests still end", "at the top bucket", "it stops", "one instance is frozen"],
)
def test_latency_that_could_not_have_shown_a_hang_is_unknown(metrics):
    assert FindingType.LATENCY not in normal(*metrics)


def test_a_process_that_does_not_answer_cannot_tell_of_its_restarts():
    assert FindingType.RESTARTS not in normal(steady("restarts", 0), series("billing", "up", lambda now: now < ONSET))


@pytest.mark.parametrize("up_until", [END, ONSET])
def test_the_quick_queries_of_a_stuck_service_do_not_clear_its_database(up_until):
    spans = [
        one
        for now in range(500, END, 10)
        for one in (
            span(1, None, "billing", now * 1000, now * 1000 + 9, trace=now),
            span(2, 1, "billing", now * 1000, now * 1000 + 2, trace=now, db_system="postgresql"),
        )
    ]
    checks = normal(series("billing", "up", lambda now: now <= up_until), spans=spans)
    assert (FindingType.DATABASE_TIME in checks) == (up_until == END)
