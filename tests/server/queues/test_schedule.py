"""What is investigated next, how often, and what is turned away."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from connectors.core.masking import Masker
from investigator.incidents.intake.linking import keyed
from investigator.incidents.intake.webhook import parse_delivery
from investigator.infra.db import revisions, schedule
from investigator.infra.observability.metrics import ServiceMetrics
from investigator.server.ingestor import AlertIngestor, Overloaded
from tests.incidents.intake.bodies import firing, group, resolved
from tests.infra.db.fixtures import database_url
from tests.servers.network import free_port
from tests.support.harness import ServiceHarness

__all__ = ["database_url"]
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def harness(database):
    return ServiceHarness(database)


def due(harness, after=0):
    with harness.database.reading() as connection:
        return schedule.due(connection, harness.now + timedelta(seconds=after), 100)


def pretend_to_investigate(harness, incident):
    with harness.database.writing() as connection:
        number = schedule.dispatch(connection, incident, harness.now)
        revisions.add_failed_revision(connection, incident, number, "only pretended")
        schedule.finished(connection, incident)


def test_critical_work_goes_first_and_then_what_has_no_report(harness):
    reported = harness.deliver(firing("A", "reported"))
    pretend_to_investigate(harness, reported)
    harness.deliver(firing("B", "reported"))
    harness.send(20)
    minor, plain, rising, critical = (
        harness.deliver(firing(name, name, severity=severity))
        for name, severity in (("minor", "info"), ("plain", "warning"), ("rising", "info"), ("critical", "Critical"))
    )
    assert due(harness) == [critical, plain, reported, minor, rising]
    harness.deliver(firing("Worse", "rising", severity="critical"))
    assert due(harness) == [rising, critical, plain, reported, minor]


def test_one_investigation_serves_all_who_ask_and_an_incident_has_one_at_a_time(harness):
    incident = harness.deliver(firing("A", "cart"), firing("B", "cart"))
    with harness.database.writing() as connection:
        number = schedule.dispatch(connection, incident, harness.now)
    harness.deliver(firing("C", "cart"))
    with harness.database.writing() as connection:
        schedule.start(connection, incident, number)
        assert schedule.waiting(connection) == 0
    harness.deliver(firing("D", "cart"))
    with harness.database.writing() as connection:  # Another replica takes it over, and the first may still store it.
        schedule.start(connection, incident, number)
    assert due(harness, 600) == []
    with harness.database.writing() as connection:
        schedule.finished(connection, incident)
    assert (due(harness), due(harness, 11)) == ([], [incident])


@sqlite_only
def test_an_alert_that_flaps_reopens_its_incident_and_is_investigated_at_a_bounded_rate(harness):
    investigated, homes = [], set()
    for step in range(120):  # Ten minutes, with news every five seconds.
        alert = firing("Flap", "cart", start=step // 2 / 6)
        homes.add(harness.deliver(resolved(alert, end=step / 12) if step % 2 else alert))
        for incident in due(harness):
            pretend_to_investigate(harness, incident)
            investigated.append(5 * step)
        harness.send(5)
    assert len(homes) == 1
    assert investigated == [0, 15, 30, 60, 120, 240, 360, 480]
    harness.again(*homes)
    assert due(harness) == [*homes]


@sqlite_only
def test_a_source_that_was_down_brings_a_recheck_and_an_old_alert_none(harness):
    harness.configure(prometheus={"url": f"http://127.0.0.1:{free_port()}", "retries": 0})
    fresh = harness.deliver(firing("A", "fresh") | {"startsAt": datetime.now(UTC).isoformat()})
    harness.deliver(firing("B", "old"))
    assert len(harness.work()) == 2
    assert not harness.case(fresh).looking
    assert (due(harness, 30), due(harness, 61), due(harness, 10**5)) == ([], [fresh], [fresh])


def post(ingestor, *alerts, **options):
    return ingestor.take(keyed(parse_delivery(json.dumps(group(*alerts)).encode(), Masker())), **options)


def ingestor_of(harness):
    return AlertIngestor(harness.database, harness.settings, ServiceMetrics(), lambda: None)


def test_past_the_limit_only_what_adds_no_incident_or_is_critical_is_taken(harness):
    harness.configure(alerts={"max_waiting": 2})
    ingestor, first = ingestor_of(harness), firing("A", "a")
    with harness.database.writing():  # So that they come as one batch.
        taken = [post(ingestor, alert) for alert in (first, firing("B", "b"))]
        refused = post(ingestor, firing("A2", "a"), firing("C", "c"))
        taken += [post(ingestor, alert) for alert in (firing("B2", "b"), resolved(first))]
        taken += [post(ingestor, firing(name, name, severity="critical")) for name in "DE"]
        too_many = post(ingestor, firing("F", "f", severity="critical"))
        taken.append(post(ingestor, firing("G", "g"), will_retry=False))
    assert all(future.result() for future in taken)
    assert [type(future.exception()) for future in (refused, too_many)] == [Overloaded] * 2
    assert sorted(alert.name for case in harness.cases() for alert in case.alerts) == ["A", "B", "B2", "D", "E", "G"]


@sqlite_only
def test_heartbeat_alerts_are_ignored_unless_the_settings_say_otherwise(harness):
    heartbeats = firing("Watchdog"), firing("InfoInhibitor")
    assert post(ingestor_of(harness), *heartbeats).result() == []
    post(ingestor_of(harness), *heartbeats, firing("Real")).result()
    assert [case.title for case in harness.cases()] == ["Real"]
    harness.configure(alerts={"ignore": []})
    stored = post(ingestor_of(harness), *heartbeats).result()
    harness.configure()
    post(ingestor_of(harness), *map(resolved, heartbeats)).result()
    assert [harness.case(incidents).status for incidents in stored] == ["closed"] * 2
