"""With `max_alerts`, a notification holds only a part of its group, and some resolutions are never sent."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from connectors.core.masking import Masker
from investigator import investigate
from investigator.analysis.gather.recording import unpack
from investigator.incidents.intake.linking import keyed, link
from investigator.incidents.intake.webhook import parse_delivery
from investigator.incidents.notify.writer import OutboxWriter
from investigator.infra.db import incidents, schema
from investigator.render.html.incident import incident_page
from tests.incidents.intake.bodies import firing, group, minute, resolved
from tests.incidents.intake.linker import AlertLinker
from tests.servers import run_alertmanager
from tests.servers.fixtures import needs_server
from tests.servers.network import http
from tests.support.harness import ServiceHarness
from tests.support.stand_in import Reply, StandIn
from tests.support.waiting import eventually

FIRST, SECOND = (firing("Errors", "cart", pod=name) for name in ("a", "b"))
DISK = firing("DiskFull", "archive")


@pytest.fixture
def linker(database):
    return AlertLinker(database)


def receive(linker, body, now):
    with linker.database.writing() as connection:
        return link(connection, keyed(parse_delivery(body, Masker())), now)


def deliver(linker, *alerts, cut, now=0, key="{}:{}", **fields):
    return receive(
        linker, json.dumps(group(*alerts, key=key) | {"truncatedAlerts": cut} | fields).encode(), minute(now)
    )


def test_being_left_out_is_no_resolution(linker):
    incident = linker.open(SECOND)
    deliver(linker, FIRST, cut=1)
    assert [alert.status for alert in linker.get(incident).alerts] == ["firing"] * 2


def test_a_group_that_resolves_takes_the_alerts_that_were_cut_with_it_and_no_others(linker):
    cart, archive = linker.open(SECOND), linker.open(DISK)
    elsewhere = linker.open(firing("Errors", "stock"), key="other")
    linked = deliver(linker, resolved(FIRST), cut=2, now=6)
    assert sorted(linked.closed) == sorted([cart, archive])
    assert [linker.get(incident).closed_at for incident in (cart, archive, elsewhere)] == [minute(5), minute(5), None]


@pytest.mark.parametrize("last", [FIRST, resolved(FIRST, end=9)], ids=["firing", "resolved"])
def test_one_that_was_cut_has_ended_once_a_whole_notification_lacks_it(linker, last):
    archive = linker.open(DISK)
    deliver(linker, FIRST, cut=1, now=5)
    assert deliver(linker, last, cut=0, now=10).closed.count(archive) == 1


def test_one_that_is_back_in_a_whole_notification_is_like_any_other(linker):
    archive = linker.open(DISK)
    deliver(linker, FIRST, cut=1)
    linker.deliver(FIRST, DISK)
    linker.deliver(FIRST)
    assert linker.get(archive).status == "open"


@pytest.mark.parametrize("cut", [0, 1])
@pytest.mark.parametrize("last", [FIRST, firing("Errors", "stock", start=60)], ids=["shown before", "never shown"])
def test_a_group_that_says_it_fires_keeps_its_incidents_open_until_it_resolves(linker, last, cut):
    cart, archive = linker.open(FIRST), linker.open(DISK)
    for now in (6, 7):
        assert deliver(linker, resolved(FIRST), cut=3, now=now, status="firing").closed == []
    assert [[alert.status for alert in linker.get(incident).alerts] for incident in (cart, archive)] == [
        ["resolved"],
        ["firing"],
    ]
    assert {cart, archive} <= set(deliver(linker, resolved(last, end=70), cut=cut, now=70).closed)
    assert [(alert.ends_at, alert.is_end_inferred) for alert in linker.get(cart).alerts] == [(minute(5), False)]


def test_a_late_copy_that_says_its_group_fires_reopens_nothing(linker):
    cart = linker.open(FIRST)
    deliver(linker, resolved(FIRST), cut=1, now=6)
    deliver(linker, resolved(FIRST), cut=1, now=7, status="firing")
    assert linker.get(cart).status == "closed"


def test_a_late_resolution_of_the_group_does_not_end_a_newer_alert(linker):
    archive = linker.open(firing("DiskFull", "archive", start=8), now=8)
    deliver(linker, resolved(FIRST, end=5), cut=1, now=9)
    assert linker.get(archive).status == "open"


@pytest.mark.parametrize(("alerts", "status"), [([DISK], "open"), ([DISK, FIRST], "closed")], ids=["news", "late copy"])
def test_one_that_was_taken_for_ended_reopens_at_once_if_it_still_fires(linker, alerts, status):
    archive = linker.open(DISK)
    deliver(linker, resolved(FIRST), cut=1, now=5)
    linker.deliver(*alerts, now=6)
    assert linker.get(archive).status == status


def test_an_inferred_end_is_told_as_such_until_a_notification_confirms_it(linker):
    incident = linker.open(SECOND)
    harness = ServiceHarness(linker.database, slack={"bot_token": "xoxb-1", "channel": "#incidents"})
    linked = deliver(linker, resolved(FIRST), cut=1, now=6)
    with linker.database.writing() as connection:
        OutboxWriter(connection, harness.settings).alerts_changed(linked)
        messages = str(connection.execute(sa.select(schema.outbox)).all())
    warning = "The end of 1 alert was inferred"
    assert f"Taken as resolved. {warning}" in messages
    assert warning in incident_page(harness.case(incident))
    assert {alert.labels["pod"]: alert.is_end_inferred for alert in linker.get(incident).alerts} == {
        "a": False,
        "b": True,
    }
    deliver(linker, resolved(SECOND) | {"isEndInferred": True}, cut=0, now=7)  # No sender can set the mark.
    assert "inferred" not in incident_page(harness.case(incident))


@pytest.mark.parametrize("count", [None, "many", -1, 1.5, [2]])
def test_a_count_that_makes_no_sense_loses_no_alert(linker, count):
    assert len(deliver(linker, FIRST, cut=count).opened) == 1


def test_the_page_and_the_report_say_how_many_were_left_out_and_so_does_a_replay(linker, broken_billing, tmp_path):
    incident = linker.open(FIRST)
    deliver(linker, FIRST, cut=40)
    deliver(linker, FIRST, cut=3)
    case = ServiceHarness(linker.database).investigate(incident, broken_billing)
    (gap,) = (gap for gap in case.report.gaps if "40 more alerts" in gap.reason)
    assert "40 more alerts" in incident_page(case).partition('id="alerts"')[2]
    with linker.database.reading() as connection:
        unpack(incidents.get_recording(connection, incident), tmp_path / "saved")
    assert investigate(tmp_path / "saved").gaps.count(gap) == 1


def test_an_incident_closes_behind_a_real_alertmanager_with_max_alerts(linker):
    def take(request):
        receive(linker, request.body, datetime.now(UTC))
        return Reply(202)

    def send(*pods, **times):
        alerts = [{"labels": {"alertname": "Errors", "service": "cart", "pod": pod}, **times} for pod in pods]
        http.post(f"{alertmanager.url}/api/v2/alerts", json=alerts).raise_for_status()

    def alerts():
        return [alert.status for incident in linker.listed() for alert in linker.get(incident).alerts]

    with StandIn(take) as service:
        route = {"receiver": "ours", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "200ms"}
        receiver = {"name": "ours", "webhook_configs": [{"url": service.url, "max_alerts": 1}]}
        config = json.dumps({"route": route, "receivers": [receiver]})
        with needs_server(), run_alertmanager(config=config) as alertmanager:
            start = (datetime.now(UTC) - timedelta(minutes=1)).isoformat()
            send("b", startsAt=start)
            eventually(alerts, what="the first alert")
            send("a", startsAt=start)  # It sorts first, and takes the only place.
            eventually(lambda: alerts() == ["firing"] * 2, what="the second alert")
            send("a", "b", startsAt=start, endsAt=datetime.now(UTC).isoformat())
            eventually(lambda: alerts() == ["resolved"] * 2, what="both to resolve")
    assert [linker.get(incident).status for incident in linker.listed()] == ["closed"]
