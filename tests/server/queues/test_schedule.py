"""What is looked at next, how often, and what is turned away."""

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
from tests.support.office import Office

__all__ = ["database_url"]
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def office(database):
    return Office(database)


def due(office, after=0):
    with office.database.reading() as connection:
        return schedule.due(connection, office.now + timedelta(seconds=after), 100)


def pretend_to_look(office, incident):
    with office.database.writing() as connection:
        number = schedule.hand_out(connection, incident, office.now)
        revisions.add_failed_revision(connection, incident, number, "only pretended")
        schedule.finished(connection, incident)


def test_critical_work_goes_first_and_then_what_has_no_report(office):
    reported = office.deliver(firing("A", "reported"))
    pretend_to_look(office, reported)
    office.deliver(firing("B", "reported"))
    office.send(20)
    minor, plain, rising, critical = (
        office.deliver(firing(name, name, severity=severity))
        for name, severity in (("minor", "info"), ("plain", "warning"), ("rising", "info"), ("critical", "Critical"))
    )
    assert due(office) == [critical, plain, reported, minor, rising]
    office.deliver(firing("Worse", "rising", severity="critical"))
    assert due(office) == [rising, critical, plain, reported, minor]


def test_one_look_serves_all_who_ask_and_an_incident_has_one_at_a_time(office):
    incident = office.deliver(firing("A", "cart"), firing("B", "cart"))
    with office.database.writing() as connection:
        number = schedule.hand_out(connection, incident, office.now)
    office.deliver(firing("C", "cart"))
    with office.database.writing() as connection:
        schedule.start(connection, incident, number)
        assert schedule.waiting(connection) == 0
    office.deliver(firing("D", "cart"))
    with office.database.writing() as connection:  # Another replica takes it over, and the first may still store it.
        schedule.start(connection, incident, number)
    assert due(office, 600) == []
    with office.database.writing() as connection:
        schedule.finished(connection, incident)
    assert (due(office), due(office, 11)) == ([], [incident])


@sqlite_only
def test_an_alert_that_flaps_reopens_its_incident_and_is_looked_at_a_bounded_rate(office):
    looked, homes = [], set()
    for step in range(120):  # Ten minutes, with news every five seconds.
        alert = firing("Flap", "cart", start=step // 2 / 6)
        homes.add(office.deliver(resolved(alert, end=step / 12) if step % 2 else alert))
        for incident in due(office):
            pretend_to_look(office, incident)
            looked.append(5 * step)
        office.send(5)
    assert len(homes) == 1
    assert looked == [0, 15, 30, 60, 120, 240, 360, 480]
    office.again(*homes)
    assert due(office) == [*homes]


@sqlite_only
def test_a_source_that_was_down_brings_a_recheck_and_an_old_alert_none(office):
    office.configure(prometheus={"url": f"http://127.0.0.1:{free_port()}", "retries": 0})
    fresh = office.deliver(firing("A", "fresh") | {"startsAt": datetime.now(UTC).isoformat()})
    office.deliver(firing("B", "old"))
    assert len(office.work()) == 2
    assert not office.case(fresh).looking
    assert (due(office, 30), due(office, 61), due(office, 10**5)) == ([], [fresh], [fresh])


def post(ingestor, *alerts, **options):
    return ingestor.take(keyed(parse_delivery(json.dumps(group(*alerts)).encode(), Masker())), **options)


def ingestor_of(office):
    return AlertIngestor(office.database, office.settings, ServiceMetrics(), lambda: None)


def test_past_the_limit_only_what_adds_no_incident_or_is_critical_is_taken(office):
    office.configure(alerts={"max_waiting": 2})
    ingestor, first = ingestor_of(office), firing("A", "a")
    with office.database.writing():  # So that they come as one batch.
        taken = [post(ingestor, each) for each in (first, firing("B", "b"))]
        refused = post(ingestor, firing("A2", "a"), firing("C", "c"))
        taken += [post(ingestor, each) for each in (firing("B2", "b"), resolved(first))]
        taken += [post(ingestor, firing(name, name, severity="critical")) for name in "DE"]
        too_many = post(ingestor, firing("F", "f", severity="critical"))
        taken.append(post(ingestor, firing("G", "g"), will_retry=False))
    assert all(each.result() for each in taken)
    assert [type(each.exception()) for each in (refused, too_many)] == [Overloaded] * 2
    assert sorted(alert.name for case in office.cases() for alert in case.alerts) == ["A", "B", "B2", "D", "E", "G"]


@sqlite_only
def test_heartbeat_alerts_are_ignored_unless_the_settings_say_otherwise(office):
    heartbeats = firing("Watchdog"), firing("InfoInhibitor")
    assert post(ingestor_of(office), *heartbeats).result() == []
    post(ingestor_of(office), *heartbeats, firing("Real")).result()
    assert [each.title for each in office.cases()] == ["Real"]
    office.configure(alerts={"ignore": []})
    stored = post(ingestor_of(office), *heartbeats).result()
    office.configure()
    post(ingestor_of(office), *map(resolved, heartbeats)).result()
    assert [office.case(each).status for each in stored] == ["closed"] * 2
