"""Storms, on made-up history in real Prometheus."""

import random
from contextlib import closing

import pytest

from investigator.store.database import Database
from tests.support import storm
from tests.support.dialects import history
from tests.support.office import Office, app_of
from tests.support.slack import FakeSlack


@pytest.fixture
def slack():
    with FakeSlack() as slack:
        yield slack


@pytest.fixture
def office(tmp_path, slack, eras, era):
    with closing(Database(f"sqlite:///{tmp_path}/investigator.db")) as database:
        database.migrate()
        office = Office(database, prometheus={"url": era.url}, slack=app_of(slack))
        slack.clock = office.clock
        yield office


@pytest.fixture(scope="module")
def era(eras):
    return eras.add(history(storm.DIALECT, storm.fleet()))


def deliver(office, alerts, by, seed=0):
    groups = list(storm.grouped(alerts, by).items())
    random.Random(seed).shuffle(groups)
    for key, members in groups:
        office.deliver(*members, key=key)
    office.send()


def settle(office):
    looks = [each for after in (0, 15, 15) for each in office.work(after)]
    office.send(120)
    return looks


def outcome(office):
    found = [(each.cause and each.cause.service, each.verdict, len(each.alerts)) for each in office.cases()]
    return sorted(found, key=lambda each: -each[2])


@pytest.mark.parametrize("by", [["service"], ["alertname"], ["service", "alertname"], []], ids=str)
def test_a_storm_is_one_incident_and_an_unrelated_fault_another(office, slack, era, by):
    alerts = storm.alerts(era.at(600)) + storm.alerts(era.at(600), ["search"], storm.RULES[:2])
    deliver(office, alerts, by)
    looks = settle(office)
    assert outcome(office) == [("ledger", "root_cause", 200), ("search", "root_cause", 2)]
    assert len(slack.posts()) == 2
    assert len(looks) <= 4
