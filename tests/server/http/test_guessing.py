"""Wrong tokens and signatures, on an event loop whose clock jumps over each wait."""

import asyncio
import hmac
import selectors
from collections import Counter
from types import SimpleNamespace

import httpx
import pytest

from investigator.server.http import throttle
from investigator.server.http.app import create_app
from investigator.server.http.throttle import BURST, MAX_WAITING
from tests.server.http.visiting import form_key
from tests.support.behind import Behind, Reached

SETTINGS = {
    "token": "all",
    "send_token": "send",
    "read_token": "read",
    "rollback": {"approver_token": "approve"},
    "grafana": {"hmac_secret": "signs"},
    "github": {"token": "unused", "webhook_secret": "signs"},
    "slack": {"bot_token": "xoxb-1", "channel": "#incidents", "signing_secret": "signs"},
}
ALERT = b'{"alerts": [{"status": "firing", "labels": {"alertname": "Slow"}, "startsAt": "2026-03-01T00:00:00Z"}]}'
PROXY = "192.0.2.1"


class Clock(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            return super().select()
        if not (ready := super().select(0)):
            self.now += timeout
        return ready


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(throttle, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture
def run(clock):
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        yield runner.run


@pytest.fixture
def app():
    service = Behind(**SETTINGS)
    service.ingestor = service
    return create_app(service, handler=service)


def client_at(app, address=PROXY):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app, client=(address, 1)), base_url="http://localhost")


async def ask(client, route, token="", **more):
    """The status, or "in" for a request that passed the guard."""
    method, path = route.split()
    headers = {"Authorization": f"Bearer {token}"} | more.pop("headers", {})
    try:
        return (await client.request(method, path, headers=headers, **more)).status_code
    except Reached:
        return "in"


async def all_of(requests):
    return Counter(await asyncio.gather(*requests))


async def flood(client):
    """Returns once the queue is full."""
    guesses = [asyncio.ensure_future(ask(client, "GET /api/incidents", f"guess {number}")) for number in range(60)]
    await asyncio.sleep(0.1)
    return asyncio.gather(*guesses)


@pytest.mark.parametrize(
    "route", ["GET /api/incidents", "GET /", "POST /mcp", "POST /api/rollbacks/x/approve", "POST /api/changes"]
)
def test_parallel_guesses_from_many_addresses_are_compared_at_one_a_second(app, run, clock, caplog, route):
    guesses = (ask(client_at(app, f"192.0.2.{number}"), route, f"guess {number}") for number in range(100))
    assert run(all_of(guesses)) == {401: BURST + MAX_WAITING, 429: 100 - BURST - MAX_WAITING}
    assert caplog.text.count("Many wrong tokens") == 1
    assert clock.now == pytest.approx(MAX_WAITING)


@pytest.mark.parametrize(("path", "field"), [("/login", "token"), ("/incidents/x", "approver_token")])
def test_guesses_in_a_form_are_limited_too(app, run, path, field):
    async def scenario():
        client = client_at(app)
        form = {"form_key": form_key(await client.get("/")), "by": "Ada"}
        sent = (ask(client, f"POST {path}", "all", data=form | {field: f"guess {number}"}) for number in range(100))
        return await all_of(sent)

    assert run(scenario())[429] >= 100 - BURST - 2 * MAX_WAITING


@pytest.mark.parametrize("path", ["/webhooks/grafana", "/webhooks/github", "/webhooks/slack"])
def test_wrong_signatures_are_refused_at_one_a_second(app, run, clock, path):
    assert run(all_of(ask(client_at(app), f"POST {path}") for _ in range(50))) == {401: 28, 429: 22}
    assert clock.now == pytest.approx(MAX_WAITING)


def test_a_guesser_who_does_not_wait_learns_nothing_from_a_right_token(app, run):
    async def scenario():
        client = client_at(app)
        guesses = await flood(client)
        tries = [("GET /api/incidents", "all"), ("POST /api/changes", "read"), ("GET /api/rollbacks", "approve")]
        during = await all_of(ask(client, *attempt) for attempt in tries)
        await guesses
        return during, await ask(client, *tries[0])

    assert run(scenario()) == ({429: 3}, "in")


def test_a_valid_webhook_from_the_guessers_address_never_waits(app, run, clock):
    async def scenario():
        client = client_at(app)
        forged = asyncio.gather(*(ask(client, "POST /webhooks/grafana") for _ in range(60)))
        guesses, began = await flood(client), clock.now
        signature = hmac.new(b"signs", ALERT, "sha256").hexdigest()
        signed = {"X-Grafana-Alerting-Signature": signature, "X-Hub-Signature-256": f"sha256={signature}"}
        answers = [
            await ask(client, "POST /webhooks/alertmanager", "send", content=ALERT),
            await ask(client, "POST /webhooks/alertmanager", "all", content=ALERT),
            await ask(client, "POST /webhooks/grafana", content=ALERT, headers=signed),
            await ask(client, "POST /webhooks/github", content=ALERT, headers=signed),
        ]
        waited = clock.now - began
        await asyncio.gather(guesses, forged)
        return answers, waited

    assert run(scenario()) == (["in", "in", "in", 200], 0)  # GitHub's is read, and ignored.


def test_strangers_do_not_hold_up_an_address_that_has_shown_a_token(app, run):
    async def scenario():
        dashboard = client_at(app, "192.0.2.2")
        await ask(dashboard, "GET /api/incidents", "read")
        guesses = await flood(client_at(app))
        answer = await ask(dashboard, "GET /api/incidents", "read")
        await guesses
        return answer

    assert run(scenario()) == "in"


def test_a_client_with_an_old_token_is_slowed_and_holds_up_no_one(app, run):
    async def scenario():
        client = client_at(app)
        stale = asyncio.gather(*(ask(client, "POST /webhooks/alertmanager", "old") for _ in range(60)))
        await asyncio.sleep(0.1)
        answer = await ask(client, "GET /api/incidents", "all")
        refusals = await stale
        return answer, set(refusals)

    assert run(scenario()) == ("in", {401, 429})


def test_right_tokens_and_requests_with_none_are_never_slowed(app, run, clock):
    requests = (ask(client_at(app), "POST /api/incidents/x/feedback", token) for token in ("read", "") * 50)
    assert (run(all_of(requests)), clock.now) == ({403: 50, 401: 50}, 0)


def test_a_token_holder_gets_only_so_many_guesses_from_forged_addresses(run, clock):
    async def scenario():
        limiter, match = throttle.Throttle(), {"read": "reader"}.get
        for address in map(str, range(200)):
            await limiter.check(address, "read", match)
            await limiter.check(address, f"guess {address}", match)
            if clock.now:
                break
        return int(address)

    assert run(scenario()) == 64 + BURST
