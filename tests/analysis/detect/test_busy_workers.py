"""A service with no worker free is neither dead nor behind a slow network."""

import heapq
import random

import pytest

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import SpanKind
from investigator.analysis.detect.detectors import detect
from investigator.analysis.reason.weighting import weigh
from investigator.domain.call_graph import CallGraph
from investigator.domain.finding import FindingType
from tests.analysis.detect.views import series, span, view_of
from tests.support.shop import END, ONSET

API, FRONT = Identity("api"), Identity("front")
_ONSET, _TIMEOUT = ONSET * 1000, 5000


def arrivals():
    chance, now = random.Random(1), _ONSET - 60_000
    while (now := now + round(chance.expovariate(1 / 500)) + 1) < _ONSET + 70_000:
        yield now


def call(trace, sent, ended, failed=False):
    yield span(1, None, "front", sent - 1, ended + 1, SpanKind.SERVER, failed, trace)
    yield span(2, 1, "front", sent, ended, SpanKind.CLIENT, failed, trace, server_address="api")


def served(workers, takes, network=0):
    """From the onset on, each request takes so many milliseconds in the service, and so many on its way there."""
    free = [0] * workers
    for trace, sent in enumerate(arrivals(), 1):
        is_bad = sent > _ONSET
        start = max(sent + 2 + network * is_bad, heapq.heappop(free))
        end = start + (takes if is_bad else 40)
        heapq.heappush(free, end + 1)
        yield from call(trace, sent, end + 2)
        yield span(3, 2, "api", start, end, SpanKind.SERVER, trace=trace)


def hanging(stuck):
    """So many requests finish a first step and no more. None is taken after them."""
    for trace, sent in enumerate(arrivals(), 1):
        yield from call(trace, sent, sent + (44 if sent < _ONSET else _TIMEOUT), failed=sent >= _ONSET)
        if sent < _ONSET:
            yield span(3, 2, "api", sent + 2, sent + 42, SpanKind.SERVER, trace=trace)
    for trace, began in enumerate(stuck, 10_000):
        yield span(4, 3, "api", _ONSET + began, _ONSET + began + 1, SpanKind.CLIENT, trace=trace, db_system="mysql")


def scrapes(up):
    return series("api", "up", lambda second: second <= ONSET or up(second), "10.0.0.1:80")


def weighed(view):
    findings, gaps = detect(view)
    assert not gaps
    weighted = weigh(findings, CallGraph(view.edges), [FRONT], local=False)
    return {one.finding.check: one for one in weighted if one.finding.subject == API}


@pytest.mark.parametrize(("workers", "takes", "says"), [(4, 2500, "4 requests"), (1, 700, "1 request at")])
def test_requests_that_queue_for_a_worker_are_no_slow_network(workers, takes, says):
    found = weighed(view_of(list(served(workers, takes))))
    assert f"it runs no more than {says}" in found[FindingType.WORKERS_BUSY].finding.summary
    assert found[FindingType.INBOUND_GAP].own == 0


@pytest.mark.parametrize("takes", [40, 150, 2500], ids=["as quick as ever", "a little slower", "much slower"])
def test_a_slow_network_stays_one_where_workers_are_free(takes):
    found = weighed(view_of(list(served(1000, takes, network=800))))
    assert FindingType.WORKERS_BUSY not in found
    assert found[FindingType.INBOUND_GAP].own == 1


def test_requests_that_never_end_explain_the_scrapes_that_time_out():
    found = weighed(view_of(list(hanging([100, 900, 1500, 2600])), metrics=scrapes(lambda _: 0)))
    assert "4 traced requests began and have not ended" in found[FindingType.WORKERS_BUSY].finding.summary
    assert found[FindingType.DOWN].own == found[FindingType.UNANSWERED_CALLS].own == 0


@pytest.mark.parametrize("stuck", [[], [0, 10, 20, 30]], ids=["idle", "with requests under way"])
def test_a_process_that_froze_is_still_down(stuck):
    found = weighed(view_of(list(hanging(stuck)), metrics=scrapes(lambda _: 0)))
    assert FindingType.WORKERS_BUSY not in found
    assert found[FindingType.DOWN].own == 1


@pytest.mark.parametrize(
    ("level", "up", "is_busy"),
    [
        (lambda _: 8, lambda second: second != ONSET + 45, True),
        (lambda _: 8, lambda _: 1, False),
        (lambda second: 8 + (END - second) % 7, lambda second: second != ONSET + 45, False),
    ],
    ids=["at a ceiling", "a caller's own limit", "only more of them"],
)
def test_a_count_in_flight_shows_busy_workers_if_it_stops_at_a_level_and_someone_waits(level, up, is_busy):
    in_flight = series("api", "requests_in_flight", lambda second: level(second) if second > ONSET else 1)
    assert (FindingType.WORKERS_BUSY in weighed(view_of(metrics=in_flight + scrapes(up)))) == is_busy
