"""Faults that move no share and no steady level, and calm periods that only look like them."""

import numpy as np
import pytest

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SECOND, SpanKind
from investigator.analysis.detect.detectors import detect
from investigator.analysis.detect.series import Series
from investigator.domain.finding import CLEAR, FindingType
from tests.analysis.detect.views import line, span, view_of
from tests.support.shop import ALERT, END

JAVA = "ERROR Could not close the day\njava.lang.IllegalStateException: no ledger\n\tat com.shop.Day.close(Day.java:41)"
PREFIXED = [
    "311 ERROR shop.day Traceback (most recent call last):",
    '311 ERROR shop.day   File "day.py", line 41, in close',
    "311 ERROR shop.day KeyError: 'ledger'",
]


def clear(view, check):
    findings, failures = detect(view)
    assert not failures
    return {found.subject.name: found for found in findings if found.check == check and found.strength >= CLEAR}


def chatter(service="ledger", start=0):
    return [line(service, "INFO entry booked", second) for second in range(start, ALERT, 5)]


def measured(step, lines=(), **signals):
    """Each signal is a function of the seconds since the alert, and gives None for no point."""
    view, series = view_of(lines=lines or [line("ledger", "INFO started")]), []
    for signal, value_at in sorted(signals.items()):
        points = {second: value for second in range(-1200, 241, step) if (value := value_at(second)) is not None}
        times = view.clock.fired_at + np.array(list(points)) * SECOND
        series.append(Series(Identity("ledger"), "", signal, times, np.array([*points.values()], float), step * SECOND))
    vars(view)["series"] = series
    return view


@pytest.mark.parametrize(("texts", "named"), [([JAVA], "IllegalStateException"), (PREFIXED, "KeyError: 'ledger'")])
@pytest.mark.parametrize("chatty", ["ledger", "gateway"])
def test_one_new_exception_on_a_quiet_system_is_a_lead(texts, named, chatty):
    view = view_of(lines=[*chatter(chatty), *(line("ledger", text, ALERT - 3) for text in texts)])
    found = clear(view, FindingType.ERROR_LOG)
    assert list(found) == ["ledger"]
    assert named in found["ledger"].summary
    assert found["ledger"].strength < 0.6


@pytest.mark.parametrize(
    "rest",
    [
        pytest.param([*chatter(), line("ledger", JAVA, 100)], id="it was thrown before"),
        pytest.param(chatter(start=ALERT - 180), id="the baseline is short"),
        pytest.param(
            [*chatter(), *(line("mail", f"ERROR {word} broke", 60 * len(word)) for word in ("io", "dns", "smtp", "x"))],
            id="one-off errors are common",
        ),
    ],
)
def test_one_exception_is_no_evidence_where(rest):
    assert not clear(view_of(lines=[*rest, line("ledger", JAVA, ALERT - 3)]), FindingType.ERROR_LOG)


@pytest.mark.parametrize(("text", "second"), [(JAVA, ALERT - 300), ("ERROR client went away", ALERT - 3)])
def test_an_old_exception_or_a_plain_error_line_is_no_evidence(text, second):
    assert not clear(view_of(lines=[*chatter(), line("ledger", text, second)]), FindingType.ERROR_LOG)


@pytest.mark.parametrize(("rate", "counts"), [(0.2, True), (50, False)])
def test_one_exception_counts_only_among_few_requests(rate, counts):
    view = measured(60, [*chatter(), line("ledger", JAVA, ALERT - 3)], request_rate=lambda _: rate)
    assert bool(clear(view, FindingType.ERROR_LOG)) == counts


@pytest.mark.parametrize("source", ["access lines", "spans"])
def test_without_metrics_other_telemetry_counts_the_requests(source):
    seconds = [second for second in range(ALERT - 100, ALERT) for _ in range(5)]
    lines, spans = [*chatter(), line("ledger", JAVA, ALERT - 3)], []
    if source == "spans":
        spans = [span(1, None, "ledger", s * 1000, s * 1000 + 5, trace=n + 1) for n, s in enumerate(seconds)]
    else:
        lines += [line("ledger", '"GET /day HTTP/1.1" 200 9', second) for second in [*range(ALERT)] * 5]
    assert not clear(view_of(spans, lines), FindingType.ERROR_LOG)


def test_new_debug_lines_count_for_half():
    def strength(level):
        new = [line("ledger", f"{level} cache rebuilt", second) for second in range(ALERT - 60, ALERT, 10)]
        return clear(view_of(lines=[*chatter(), *new]), FindingType.NEW_LOG)["ledger"].strength

    assert strength("DEBUG") == pytest.approx(strength("INFO") / 2, abs=0.001)


def test_a_service_whose_requests_hang_is_slow_though_its_rate_reads_zero():
    def hangs(second):
        return -30 < second < 60

    view = measured(
        5,
        request_rate=lambda second: 0 if hangs(second) else 2,
        latency_p90=lambda second: None if hangs(second) else 9 if -45 < second < 100 else 0.03,
    )
    assert clear(view, FindingType.LATENCY)["ledger"].level == 9


@pytest.mark.parametrize(("peak", "earlier", "counts"), [(0.5, 0, True), (0.04, 0, False), (0.5, 0.3, False)])
def test_one_bad_minute_counts_if_nothing_before_came_near_it(peak, earlier, counts):
    view = measured(60, error_ratio=lambda second: {0: peak, -600: earlier}.get(second, 0))
    assert bool(clear(view, FindingType.ERRORS)) == counts


def messages(stops_at, kinds=(SpanKind.PRODUCER, SpanKind.CONSUMER), takes=1, **attributes):
    spans = []
    for second in range(0, END, 3):
        start = second * 1000
        spans.append(span(1, None, "orders", start, start + 5, kinds[0], trace=second + 1))
        if second < stops_at:
            end = start + takes * 1000
            spans.append(span(2, 1, "mailer", start + 9, end, kinds[1], trace=second + 1, **attributes))
    return view_of(spans)


@pytest.mark.parametrize("how", [{}, {"kinds": (SpanKind.UNSPECIFIED,) * 2, "messaging_destination": "mail"}])
def test_messages_that_no_one_takes_up_point_at_their_consumer(how):
    assert list(clear(messages(ALERT - 40, **how), FindingType.BACKLOG)) == ["mailer"]


@pytest.mark.parametrize("takes", [1, 90])
def test_messages_that_may_still_be_in_hand_are_not_lost(takes):
    assert not clear(messages(END - takes - 10, takes=takes), FindingType.BACKLOG)


@pytest.mark.parametrize("failed_before", [False, True])
def test_a_step_that_only_failing_requests_took_is_not_missed(failed_before):
    spans = []
    for second in range(0, END, 5):
        start, before = second * 1000, second < ALERT - 100
        failed = before and failed_before
        spans.append(span(1, None, "ledger", start, start + 9, SpanKind.SERVER, failed, trace=second + 1))
        if before:
            spans.append(span(2, 1, "ledger", start + 1, start + 2, SpanKind.INTERNAL, trace=second + 1))
    assert bool(clear(view_of(spans), FindingType.FLOW)) != failed_before
