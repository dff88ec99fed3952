"""Notes on PagerDuty incidents: on the right one, once, and never a page."""

import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from pydantic import ValidationError

from connectors.core.delivery import NotDelivered
from connectors.pagerduty.notes import add_note
from connectors.pagerduty.settings import PagerDutySettings
from tests.servers import run_alertmanager
from tests.servers.fixtures import needs_server
from tests.support.pagerduty import MAX_NOTES, FakePagerDuty, default_details, default_title
from tests.support.stand_in import Reply, StandIn
from tests.support.waiting import eventually

SINCE = datetime.now(UTC) - timedelta(minutes=5)
YESTERDAY = SINCE - timedelta(days=1)
OURS = {"alertname": "HighErrorRate", "namespace": "shop", "service": "checkout", "severity": "critical"}
MASKED = OURS | {"customer": "[email#1a2b3c4d]"}
NOTE = "The likely cause is payment.\nRoll it back."
STYLES = ["text", "grafana", "list", "json", "none"]


@pytest.fixture
def fake():
    with FakePagerDuty() as server:
        yield server
    assert server.paging == []


def add(fake, alerts=(OURS,), text=NOTE, since=SINCE, **settings):
    return add_note(PagerDutySettings(**fake.settings | settings), alerts, since, text)


def failure(fake, **how):
    with pytest.raises(NotDelivered) as raised:
        add(fake, **how)
    assert not any(word in str(raised.value) for word in ("127.0.0.1", fake.api_key, "Words from the reply"))
    return raised.value


def test_the_note_finds_what_a_real_alertmanager_paged():
    odd = OURS | {"pod": "checkout-1", "path": 'a = "b" (ü)\nc\\d'}
    later = odd | {"pod": "checkout-2"}
    others = [odd | {"service": "checkout-api"}, odd | {"namespace": "staging"}]
    with FakePagerDuty() as fake:
        grouping = {"group_by": ["service", "alertname", "namespace"], "group_wait": "0s", "group_interval": "1s"}
        receiver = {"name": "pager", "pagerduty_configs": [{"routing_key": fake.routing_key, "url": fake.events_url}]}
        config = {"route": {"receiver": "pager", **grouping}, "receivers": [receiver]}
        with needs_server(), run_alertmanager(config=json.dumps(config)) as alertmanager:

            def fire(*alerts):
                body = [{"labels": alert, "annotations": {"service": "checkout"}} for alert in alerts]
                httpx.post(f"{alertmanager.url}/api/v2/alerts", json=body).raise_for_status()

            fire(*others)
            eventually(lambda: len(fake.incidents) == 2)
            assert add(fake, [odd]) == []
            fire(odd)
            eventually(lambda: len(fake.incidents) == 3)
            incident = list(fake.incidents.values())[2]
            assert add(fake, [odd]) == [incident.id]
            fire(later)
            eventually(lambda: incident.alerts[0]["summary"].startswith("[FIRING:2]"))
            assert add(fake, [later], "Now on two pods.") == [incident.id]
    assert fake.notes == {incident.id: [NOTE, "Now on two pods."]}
    assert {request.headers["user-agent"].partition("/")[0] for request in fake.paging} == {"Alertmanager"}
    # The stand-in's own pages are faithful to the real ones.
    assert incident.title == default_title([odd], grouping["group_by"])
    real = incident.alerts[0]["body"]["details"]["firing"]
    assert real.partition("Annotations")[0] == default_details([odd])["firing"].partition("Annotations")[0]


@pytest.mark.parametrize("style", STYLES)
def test_only_the_very_same_alert_gets_the_note(fake, style):
    for other in (
        OURS | {"service": "checkout-api"},
        OURS | {"service": "check"},
        OURS | {"namespace": "staging"},
        OURS | {"alertname": "HighLatency"},
        OURS | {"cluster": "eu"},
        OURS | {"namespace": "checkout", "service": "shop"},
        {name: value for name, value in OURS.items() if name != "namespace"},
        [OURS | {"service": "cart"}, OURS | {"namespace": "staging"}],
    ):
        fake.page(other, style=style)
    assert (add(fake), fake.notes) == ([], {})
    ours = fake.page(OURS, style=style)
    assert (add(fake), fake.notes) == ([ours], {ours: [NOTE]})


@pytest.mark.parametrize("style", STYLES[:-1])
def test_an_alert_is_found_within_a_group_whatever_the_title(fake, style):
    odd = OURS | {"query": 'a = "b"\nund ü'}
    ours = fake.page([OURS | {"service": "cart"}, odd], style=style, title="The shop is on fire")
    assert add(fake, [odd | {"empty": "", "__alert_rule_uid__": "x1"}]) == [ours]


def test_details_are_also_read_from_the_common_event_format(fake):
    ours = fake.page(OURS, title="Custom")
    del fake.incidents[ours].alerts[0]["body"]["details"]
    assert add(fake) == [ours]


def test_an_alert_that_a_page_lists_as_resolved_is_no_match(fake):
    cart = OURS | {"service": "cart"}
    fake.page(cart, details=default_details([cart]) | {"resolved": default_details([OURS])["firing"]})
    assert add(fake) == []


@pytest.mark.parametrize(
    "details", ["plain words", ["a"], {"firing": 3}, {"firing": "[1, {"}, {"firing": [None, {"labels": None}]}]
)
def test_pages_from_other_senders_are_passed_over(fake, details):
    fake.page(OURS, title="HighErrorRate on checkout in shop, critical", details=details)
    ours = fake.page(OURS)
    assert add(fake) == [ours]


@pytest.mark.parametrize(
    ("at", "status", "matches"),
    [
        (YESTERDAY, "resolved", False),
        (SINCE - timedelta(seconds=30), "resolved", False),
        (SINCE, "resolved", True),
        (SINCE - timedelta(days=200), "acknowledged", True),
    ],
)
def test_an_open_incident_may_be_old_but_a_resolved_one_may_not(fake, at, status, matches):
    incident = fake.page(OURS, at=at, status=status)
    assert add(fake) == ([incident] if matches else [])


def test_an_earlier_firing_in_an_incident_that_is_still_open_is_no_match(fake):
    incident = fake.page(OURS | {"service": "cart"}, at=YESTERDAY)
    fake.page(OURS, at=YESTERDAY, status="resolved", into=incident)
    assert add(fake) == []
    fake.page(OURS, into=incident)
    assert add(fake) == [incident]


def test_a_replica_that_joins_an_old_group_is_found_by_the_title(fake):
    first, ours = OURS | {"pod": "checkout-1"}, OURS | {"pod": "checkout-2"}
    incident = fake.page(first, at=YESTERDAY, dedup_key="group")
    assert add(fake, [ours]) == []
    fake.page([first, ours], dedup_key="group")
    assert add(fake, [ours | {"namespace": "staging"}]) == []
    assert add(fake, [ours]) == [incident]


def test_a_title_that_leaves_the_service_open_is_not_enough(fake):
    fake.page(OURS | {"service": "cart"}, dedup_key="group")
    fake.page([OURS | {"service": "cart"}, OURS | {"service": "search"}], dedup_key="group")
    assert add(fake) == []


def test_a_title_does_not_overrule_the_details(fake):
    fake.page({"alertname": "HighErrorRate", "job": "shop", "service": "checkout", "severity": "critical"})
    fake.page([OURS | {"pod": "checkout-1"}, OURS | {"pod": "checkout-2"}])
    assert add(fake, [OURS, OURS | {"pod": "checkout-3"}]) == []


@pytest.mark.parametrize("group_by", [(), ("service",), (*OURS, "path")])
def test_a_title_is_read_however_the_route_groups(fake, group_by):
    odd = OURS | {"path": "GET (all carts)"}
    ours = fake.page(odd, style="none", group_by=group_by)
    assert add(fake, [odd]) == [ours]


def test_two_incidents_that_fit_only_by_title_get_no_note(fake):
    fake.page(OURS, style="none")
    fake.page(OURS, style="none")
    assert add(fake) == []


def test_a_masked_value_is_passed_over_while_only_one_new_incident_fits(fake):
    fake.page(OURS | {"customer": "old@example.com"}, at=YESTERDAY)
    fake.page(OURS | {"customer": "ann@example.com", "namespace": "staging"})
    assert add(fake, [MASKED]) == []
    ours = fake.page(OURS | {"customer": "ann@example.com"})
    assert add(fake, [MASKED]) == [ours]
    fake.page(OURS | {"customer": "bob@example.com"})
    assert add(fake, [MASKED], "Another note") == []


def test_an_alert_with_nothing_to_compare_matches_nothing(fake):
    fake.page({"customer": "ann@example.com"})
    assert add(fake, [{}, {"customer": MASKED["customer"]}]) == []


def test_each_matching_incident_gets_each_note_once(fake):
    cart = OURS | {"service": "cart"}
    incidents = [fake.page(OURS), fake.page(OURS, service="PTEAM02"), fake.page(cart)]
    for text in (NOTE, NOTE + "\n", "An update"):
        assert sorted(add(fake, [OURS, cart], text)) == incidents
    assert fake.notes == {incident: [NOTE, "An update"] for incident in incidents}


def test_service_ids_narrow_the_search(fake):
    first, _, third = (fake.page(OURS, service=incident_id) for incident_id in ("PONE", "PTWO", "PTHREE"))
    assert sorted(add(fake, service_ids=["PONE", "PTHREE"])) == [first, third]


def test_a_long_note_is_cut_and_still_added_once(fake):
    ours = fake.page(OURS)
    assert add(fake, text="é" * 30_000) == add(fake, text="é" * 30_000) == [ours]
    assert fake.notes == {ours: ["é" * 12_498 + "…"]}


def test_an_old_incident_is_found_behind_hundreds_of_others(fake):
    ours = fake.page(OURS, at=YESTERDAY)
    for number in range(280):
        fake.page(OURS | {"service": f"other-{number}"})
    assert add(fake) == [ours]


def test_a_storm_costs_a_bounded_number_of_requests(fake):
    alerts = [OURS | {"pod": f"checkout-{number}"} for number in range(500)]
    for alert in alerts:
        fake.page(alert)
    assert (len(add(fake, alerts)), len(fake.notes), len(fake.requests)) == (10, 10, 64)


@pytest.mark.parametrize(("left", "asked"), [(0, 1), (2, 2), (6, 6)])
def test_the_rate_limit_is_waited_out_and_nothing_is_added_twice(fake, left, asked):
    incidents = [fake.page(OURS), fake.page(OURS)]
    fake.requests_left = left
    error = failure(fake)
    assert (error.fault, error.retry_after_seconds, len(fake.requests)) == ("outage", 37, asked)
    fake.requests_left = 960
    assert add(fake) == incidents
    assert fake.notes == {incident: [NOTE] for incident in incidents}


def test_a_slow_search_is_given_up(fake, monkeypatch):
    monkeypatch.setattr("connectors.pagerduty.api._ATTEMPT_SECONDS", -1)
    assert (failure(fake).fault, fake.requests) == ("outage", [])


@pytest.mark.parametrize(
    ("settings", "read_only", "hint"),
    [({"api_key": "wrong"}, False, "api_key"), ({}, True, "api_key"), ({"from_email": "a@b.c"}, False, "from_email")],
)
def test_a_wrong_setting_is_named(fake, settings, read_only, hint):
    fake.page(OURS)
    fake.read_only = read_only
    error = failure(fake, **settings)
    assert (error.fault, hint in str(error), fake.notes) == ("setup", True, {})


def test_an_incident_that_takes_no_more_notes_does_not_stop_the_others(fake):
    fake.notes[fake.page(OURS)] = ["Older"] * MAX_NOTES
    assert failure(fake).fault == "message"
    other = fake.page(OURS)
    assert add(fake) == [other]


@pytest.mark.parametrize(
    ("reply", "fault", "wait"),
    [
        (Reply(503, "Words from the reply", {"Retry-After": "7"}), "outage", 7),
        (Reply(429), "outage", 60),
        (Reply(400), "setup", 0),
        (Reply(302, headers={"Location": "/elsewhere"}), "setup", 0),
        (Reply(200, "<html>Words from the reply"), "setup", 0),
        (Reply(200, {"incidents": [{"id": "Q1/snooze?", "created_at": "2026-01-01T00:00:00Z"}]}), "setup", 0),
    ],
)
def test_a_failed_search_never_looks_like_no_match(fake, reply, fault, wait):
    with StandIn(lambda _: reply) as broken:
        error = failure(fake, url=broken.url)
    assert (error.fault, error.retry_after_seconds, len(broken.requests)) == (fault, wait, 1)


def test_silence_is_an_outage(fake):
    with StandIn(lambda _: silent.closing.wait()) as silent:
        error = failure(fake, url=silent.url, timeout_seconds=0.05)
    assert (error.fault, str(error)) == ("outage", "PagerDuty timed out after 0.05 s")


def test_the_stand_in_records_what_would_page():
    with FakePagerDuty() as fake:
        httpx.put(f"{fake.url}/incidents/{fake.page(OURS)}", json={"incident": {"status": "resolved"}})
        httpx.post(f"{fake.url}/incidents", json={})
    assert [request.method for request in fake.paging] == ["PUT", "POST"]


def test_the_key_can_come_from_a_file_and_is_never_shown(tmp_path):
    (tmp_path / "key").write_text("u+from-a-file\n")
    settings = PagerDutySettings(api_key_file=tmp_path / "key", from_email="a@example.com")
    assert (settings.api_key.get_secret_value(), settings.url) == ("u+from-a-file", "https://api.pagerduty.com")
    assert "from-a-file" not in repr(settings)


@pytest.mark.parametrize(
    "wrong", [{"api_key": " "}, {"from_email": "Ann"}, {"url": "pagerduty"}, {"service_ids": ["Checkout API"]}]
)
def test_a_setting_that_cannot_work_is_refused(wrong):
    with pytest.raises(ValidationError) as raised:
        PagerDutySettings(**{"api_key": "key", "from_email": "a@example.com"} | wrong)
    assert raised.value.errors()[0]["loc"][0] in wrong
