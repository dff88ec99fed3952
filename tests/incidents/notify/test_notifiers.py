"""The generic webhook and PagerDuty, from an incident's events to the receiver."""

import base64
import hmac
import json

from tests.incidents.intake.bodies import firing, minute, resolved
from tests.support.harness import URL, ServiceHarness
from tests.support.pagerduty import FakePagerDuty
from tests.support.stand_in import Reply, StandIn

ALERT = firing("Errors", "gateway")


def test_the_webhook_gets_each_event_signed_and_in_order_across_an_outage(database, broken_billing):
    replies = [Reply(503), Reply(429, headers={"Retry-After": 7})]
    with StandIn(lambda _: replies.pop(0) if replies else Reply(204)) as receiver:
        harness = ServiceHarness(database, webhook={"url": receiver.url, "secret": "hunter2"})
        incident = harness.deliver(ALERT)
        harness.investigate(incident, broken_billing)
        harness.investigate(incident, broken_billing)
        harness.deliver(resolved(ALERT))
        for _ in range(3):
            harness.send(10)
    assert len({request.headers["webhook-id"] for request in receiver.requests[:3]}) == 1
    opened, reported, ended = (json.loads(request.body) for request in receiver.requests[2:])
    assert [event["type"] for event in (opened, reported, ended)] == [
        "incident.opened",
        "incident.reported",
        "incident.resolved",
    ]
    assert (
        reported["data"]["report"]["causes"][0]["service"] == ended["data"]["incident"]["cause"]["service"] == "billing"
    )
    assert opened["data"]["url"] == f"{URL}/incidents/{incident}"
    for request in receiver.requests:
        signed = f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
        assert (
            request.headers["webhook-signature"]
            == "v1," + base64.b64encode(hmac.digest(b"hunter2", signed, "sha256")).decode()
        )


def test_an_event_that_the_receiver_always_fails_on_holds_up_no_other_and_is_given_up_at_last(database):
    with StandIn(
        lambda request: Reply(500 if b"Poison" in request.body and b"opened" in request.body else 204)
    ) as receiver:
        harness = ServiceHarness(database, webhook={"url": receiver.url, "secret": "hunter2"})
        harness.deliver(resolved(firing("Poison")))
        for number in range(14):
            harness.send(4 * 3600 if number else 86_400)
            harness.deliver(firing(f"Rule{number}"))
            harness.send(11)
    told = [
        (event["data"]["incident"]["title"], event["type"])
        for event in (json.loads(request.body) for request in receiver.requests)
    ]
    assert [title for title, _ in told if title != "Poison"] == [f"Rule{number}" for number in range(14)]
    assert ("Poison", "incident.resolved") in told


def test_pagerduty_gets_a_note_when_its_page_comes_later_and_is_never_paged(database, broken_billing, caplog):
    with FakePagerDuty() as pagerduty:
        harness = ServiceHarness(database, pagerduty=pagerduty.settings)
        harness.investigate(harness.deliver(firing("PagesNoOne", "orders")), broken_billing)
        incident = harness.deliver(ALERT)
        harness.investigate(incident, broken_billing)
        harness.send()
        page = pagerduty.page(ALERT["labels"], at=minute(1))
        pagerduty.page(ALERT["labels"] | {"service": "gateway-2"}, at=minute(1))
        for seconds in (60, 3600):
            harness.send(seconds)
        asked = len(pagerduty.requests)
        harness.send(3600)
    ((noted, (note,)),) = [notes for notes in pagerduty.notes.items() if notes[1]]
    assert (noted, pagerduty.paging, len(pagerduty.requests), caplog.text) == (page, [], asked, "")
    assert note.startswith("Incident Investigator: Root cause: billing (code)\nWhat broke: billing has a fault")
    assert note.endswith(f"{URL}/incidents/{incident}")


def test_in_shadow_mode_nothing_is_even_queued(database, broken_billing):
    with StandIn(lambda _: Reply(204)) as receiver:
        settings = {"webhook": {"url": receiver.url, "secret": "hunter2"}}
        harness = ServiceHarness(database, shadow=True, **settings)
        harness.investigate(harness.deliver(ALERT), broken_billing)
        harness.configure(**settings)
        harness.send(60)
    assert receiver.requests == []
