from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from connectors.core.telemetry.changes import Change
from investigator.domain.settings.retention import RetentionSettings
from investigator.infra.db import changes, retention, revisions, schedule, schema
from investigator.infra.db.database import Database
from investigator.remediation.rollback.checkpoints import checkpointer, set_up
from investigator.remediation.rollback.graph import advance
from investigator.remediation.rollback.offers import review
from investigator.remediation.rollback.steps import RollbackSteps
from investigator.remediation.rollback.writer import RollbackWriter
from investigator.server.queues.maintenance import sweep
from tests.incidents.intake.bodies import firing, resolved
from tests.infra.db.released import with_an_incident
from tests.remediation.rollback.reports import report_with, store_report, suggestion
from tests.support.office import Office

SLACK = {"bot_token": "xoxb-1", "channel": "#incidents", "api_url": "http://127.0.0.1:1/"}


@pytest.fixture
def office(database):
    return Office(database, slack=SLACK, rollback={"enabled": True, "workloads": ["shop/billing"]})


def reported(office, incident, times=1, size=3):
    with office.database.writing() as connection:
        for _ in range(times):
            number = schedule.hand_out(connection, incident, office.now)
            revisions.add_revision(connection, incident, number, report_with(), b"z" * size)
            schedule.finished(connection, incident)
    return incident


def after(office, days, **settings):
    return sweep(office.database, RetentionSettings(**settings), datetime.now(UTC) + timedelta(days=days))


def recorded(office, incident):
    return [each.number for each in office.case(incident).revisions if each.has_recording]


def rows(database, table):
    with database.reading() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(sa.table(table)))


def test_every_table_of_an_incident_is_covered():
    linked = {each for each in schema.metadata.tables.values() if "incident_id" in each.c}
    assert linked - set(retention.OF_AN_INCIDENT) == {schema.feedback, schema.rollbacks}


def test_recordings_go_first_and_then_the_incident_with_all_that_was_merged_into_it(office, database, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    kept = reported(office, office.deliver(firing("Errors", "cart")))
    reported(office, office.deliver(firing("Slow", "stock")))
    office.deliver(firing("Errors", "stock"))
    office.again(kept)
    reported(office, kept)
    for name in "ABCD":
        reported(office, office.deliver(firing(name)))
    with database.writing() as connection:
        changes.add_change(connection, Change(time=office.now, service="cart", type="deploy"))
    assert after(office, 29) == (0, 0)
    assert after(office, 31) == (0, 7)
    assert office.case(kept).report and recorded(office, kept) == []
    assert after(office, 401) == (5, 0)
    assert [name for name in schema.metadata.tables if rows(database, name)] == ["notes"]


def test_what_people_wrote_or_could_approve_stays_and_so_does_what_waits_for_a_look(office, database):
    reviewed, undoable = (reported(office, office.deliver(firing(name, name))) for name in ("reviewed", "billing"))
    waiting = office.deliver(firing("Waiting"))
    office.review(reviewed, fix="Restarted it")
    with database.writing() as connection:
        store_report(connection, undoable, suggestion())
        review(RollbackWriter(connection, office.settings), undoable)
    after(office, 1000)
    assert [(each.id, recorded(office, each.id)) for each in office.cases()] == [
        (reviewed, [1]),
        (undoable, []),
        (waiting, []),
    ]


def test_an_incident_keeps_its_first_and_latest_recordings_and_the_oldest_go_past_the_size(office):
    flapping = reported(office, office.deliver(firing("Flap")), times=6)
    after(office, 0, recordings_per_incident=3)
    assert recorded(office, flapping) == [1, 5, 6]
    office.review(flapping, revision=5)
    reported(office, flapping, times=3)
    after(office, 0, recordings_per_incident=3)
    assert recorded(office, flapping) == [1, 5, 8, 9]
    large = [reported(office, office.deliver(firing(name)), size=400_000) for name in "ABC"]
    office.review(large[0])
    after(office, 0, recording_megabytes=1)
    assert [recorded(office, each) for each in large] == [[1], [], [1]]


def test_an_incident_that_may_still_fire_outlasts_a_short_retention(office):
    firing_still, _ = (reported(office, office.deliver(each)) for each in (firing("A"), resolved(firing("B"))))
    after(office, 8, incident_days=7)
    assert [each.id for each in office.cases()] == [firing_still]


def test_the_checkpoints_of_a_rollback_go_once_it_is_over(office, database):
    incident = office.deliver(firing("Errors", "billing"))
    set_up(database)
    with database.writing() as connection:
        store_report(connection, incident, suggestion())
        (request,) = review(RollbackWriter(connection, office.settings), incident)
    with checkpointer(database) as saver:
        advance(RollbackSteps(database, office.settings, None), saver, request)
    after(office, 0)
    assert rows(database, "checkpoints")
    with database.writing() as connection:
        store_report(connection, incident)
        review(RollbackWriter(connection, office.settings), incident)
    after(office, 0)
    assert not rows(database, "checkpoints")


def test_what_an_earlier_release_stored_stays_whole_until_a_person_sets_a_retention(database_url):
    with closing(Database(database_url)) as database:
        with database.writing() as connection:
            old = with_an_incident(connection, "0003", "gateway")
            revisions.add_revision(connection, old, 2, report_with(), b"zip")
        database.migrate()
        office = Office(database)
        reported(office, office.deliver(firing("New")))
        assert after(office, 1000) == (1, 0)
        assert [(each.id, recorded(office, each.id)) for each in office.cases()] == [(old, [2])]
        assert after(office, 1000, incident_days=400) == (1, 0)
