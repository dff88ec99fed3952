"""Kindness to backends, through the real connectors, with each look on a hatch of its own."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from connectors.core.errors import SourceError
from connectors.core.exchange import Exchange
from connectors.core.gate import Reply as Answer
from connectors.core.gate import Request, gated
from connectors.core.masking import Masker
from investigator.observe.account import Account
from investigator.observe.metrics import Metrics
from investigator.observe.traces import LookTrace
from investigator.settings import Settings
from investigator.worker.backends import Ask, Backend, Done, backends_of
from investigator.worker.porter import Hatch, Porter
from investigator.worker.warden import Warden
from tests.connectors.test_http_policy import HEADERS, dripping
from tests.support.stand_in import Reply, StandIn
from tests.support.waiting import eventually


class Desk:
    """The warden alone, on a clock of the test's."""

    def __init__(self, most=2):
        self.now, self.rulings = 100.0, {}
        self.warden = Warden(
            [Backend(name, most, 10, False) for name in ("loki", "tempo")], Metrics(), lambda: self.now
        )

    def ask(self, ticket, query=None, worker="a", backend="loki", not_before=0):
        ask = Ask(ticket, backend, str(query or ticket).encode(), not_before)
        self.warden.ask(worker, ask, lambda ruling: self.rulings.update({ticket: ruling}))
        return self.told(ticket)

    def told(self, ticket):
        ruling = self.rulings.get(ticket)
        return "wait" if ruling is None else "spared" if ruling.refusal else ruling.reply or "go"

    def fail(self, *tickets):
        for ticket in tickets:
            assert self.ask(ticket) == "go"
            self.warden.done("a", Done(ticket, distress="timed out after 10 s"))


def test_the_limit_is_for_each_backend_and_across_workers():
    desk = Desk()
    assert [desk.ask(1), desk.ask(2, worker="b"), desk.ask(3), desk.ask(4), desk.ask(5, backend="tempo")] == [
        *("go", "go", "wait", "wait", "go")
    ]
    desk.warden.forget("b")
    assert [desk.told(3), desk.told(4)] == ["go", "wait"]
    desk.now += 31  # Replies that never end.
    desk.warden.tidy()
    assert desk.told(4) == "go"


def test_identical_queries_share_one_reply_while_it_is_fresh_enough():
    desk = Desk()
    assert [desk.ask(1, "up"), desk.ask(2, "up", worker="b")] == ["go", "wait"]
    desk.warden.done("a", Done(1, b"reply"))
    assert [desk.told(2), desk.ask(3, "up"), desk.ask(4, "up", not_before=101)] == [b"reply", b"reply", "go"]
    desk.warden.done("a", Done(4))
    desk.now += 11
    desk.warden.tidy()
    assert desk.ask(5, "up") == "go"


def test_the_breaker_opens_after_five_failures_in_a_row_and_one_request_tries_it_again():
    desk = Desk()
    desk.fail(1, 2, 3, 4)
    desk.ask(5)
    desk.warden.done("a", Done(5))
    desk.fail(6, 7, 8, 9, 10)
    assert [desk.ask(11), desk.ask(12, backend="tempo")] == ["spared", "go"]
    assert desk.rulings[11].refusal.startswith("timed out after 10 s; after 5 failures in a row")
    desk.now += 5
    desk.fail(13)
    desk.now += 9
    assert desk.ask(14) == "spared"
    desk.now += 1
    assert [desk.ask(15), desk.ask(16), desk.ask(17)] == ["go", "wait", "wait"]
    desk.warden.done("a", Done(15))
    assert [desk.told(16), desk.told(17)] == ["go", "go"]


def porter_of(settings, warden):
    def send(message):
        warden.ask(hatch, message, hatch.hear) if isinstance(message, Ask) else warden.done(hatch, message)

    hatch = Hatch(send)
    return Porter(hatch, backends_of(settings), LookTrace(Account()), Masker(), time.monotonic())


def test_a_struggling_source_sees_no_more_than_the_limit_and_is_then_left_alone():
    release = threading.Event()
    with StandIn(lambda _: release.wait() and Reply(503)) as source:
        settings = Settings(loki={"url": source.url, "max_concurrency": 3})
        warden, exchange = Warden(backends_of(settings).values(), Metrics()), Exchange(settings.loki)
        with gated(porter_of(settings, warden)), ThreadPoolExecutor(20) as pool:
            asked = [pool.submit(exchange.get, f"/{number}") for number in range(20)]
            eventually(lambda: len(source.requests) >= 3 and all(each.running() for each in asked))
            assert len(source.requests) == 3
            release.set()
    spared = [each.exception() for each in asked if each.exception()]
    assert 5 <= len(source.requests) <= 7  # Two more may be under way at the fifth failure.
    assert len(spared) == 20 - len(source.requests)
    assert all(isinstance(each, SourceError) and each.down and "status 503" in str(each) for each in spared)


def test_a_reply_that_drips_gives_up_its_slot_at_the_timeout():
    with dripping(HEADERS) as (url, connections):
        settings = Settings(loki={"url": url, "max_concurrency": 1, "timeout_seconds": 0.3})
        warden, exchange = Warden(backends_of(settings).values(), Metrics()), Exchange(settings.loki)
        with gated(porter_of(settings, warden)):
            for target in ("/first", "/second"):
                with pytest.raises(SourceError, match="timed out"):
                    exchange.get(target)
        eventually(lambda: len(connections) == 2, 5, "both requests to arrive")


def test_a_shared_reply_is_whole_and_an_error_is_never_shared():
    replies = iter([Reply(400, "no"), Reply(200, "ü" * 1000, {"X-Elastic-Product": "Elasticsearch"})])
    with StandIn(lambda _: next(replies)) as source:
        settings = Settings(elasticsearch={"url": source.url})
        warden, got = Warden(backends_of(settings).values(), Metrics()), []
        for _ in range(3):
            with gated(porter_of(settings, warden)):
                got.append(Exchange(settings.elasticsearch).send("POST", "/_search", b"{}", {}))
    assert (len(source.requests), [each.status for each in got]) == (2, [400, 200, 200])
    assert (got[2].body, got[2].headers["x-elastic-product"]) == (got[1].body, "Elasticsearch")


@pytest.mark.parametrize(("address", "sent"), [("kubernetes", 2), ("http://127.0.0.1:1", 1)])
def test_a_look_never_gets_a_state_from_before_it_began(address, sent):
    settings = Settings(kubernetes={}, prometheus={"url": "http://127.0.0.1:1"})
    warden, calls = Warden(backends_of(settings).values(), Metrics()), []
    for _ in range(2):
        porter = porter_of(settings, warden)
        for _ in range(2):
            porter.let_through(Request(address, "GET", "/pods"), lambda: calls.append(1) or Answer(200, b"[]", {}))
    assert len(calls) == sent
