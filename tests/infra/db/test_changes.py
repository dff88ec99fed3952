from contextlib import closing

import pytest

from connectors.core.errors import SourceError
from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.queries import Window
from investigator.infra.db import changes
from investigator.infra.db.changes import PostedChanges
from investigator.infra.db.database import Database
from tests.incidents.intake.bodies import firing, minute, resolved
from tests.incidents.intake.linker import AlertLinker

HOUR = Window(start=minute(-60), end=minute(0))


def deploy(at, version="2", service="billing"):
    return Change(time=minute(at), service=service, type="deploy", version=version)


def test_each_change_is_kept_once_and_read_by_its_time(database):
    with database.writing() as connection:
        added = [changes.add_change(connection, deploy(at)) for at in (0, -60, 0, -61, 1)]
    assert added == [True, True, False, True, True]
    assert PostedChanges(database).changes(HOUR) == [deploy(-60), deploy(0)]


def test_a_change_with_no_time_is_a_retry_only_of_the_services_last_one(database):
    with database.writing() as connection:
        for change in (deploy(0, "2"), deploy(1, "3"), deploy(2, "2", "stock")):
            changes.add_change(connection, change)
        again = [changes.is_retry(connection, change) for change in (deploy(3, "3"), deploy(3, "2"), deploy(7, "3"))]
    assert again == [True, False, False]


def test_a_change_bears_on_the_open_incidents_of_the_next_two_days(database):
    incident = AlertLinker(database).open(firing("Errors", "billing"))
    AlertLinker(database).open(resolved(firing("Over", "stock")))
    with database.reading() as connection:
        found = [changes.incidents_after(connection, deploy(at)) for at in (-48 * 60 - 1, -48 * 60, 0, 1)]
    assert found == [[], [incident], [incident], []]


def test_a_database_that_does_not_answer_is_a_failed_source(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/gone/investigator.db")) as database, pytest.raises(SourceError):
        PostedChanges(database).changes(HOUR)
