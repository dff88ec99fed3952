"""A sender's clock may be wrong. No date may hide a real firing, or send an investigation to the future."""

from datetime import UTC, datetime, timedelta

import pytest

from investigator.analysis.gather.define import define
from tests.incidents.intake.bodies import firing, minute, resolved
from tests.incidents.intake.linker import AlertLinker
from tests.support.harness import ServiceHarness

DAY = 24 * 60


@pytest.fixture
def harness(database):
    return ServiceHarness(database)


def from_now(minutes):
    return (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()


def dated(minutes):
    return firing("Errors", "cart") | {"startsAt": from_now(minutes)}


def ending(alert, minutes):
    return alert | {"status": "resolved", "endsAt": from_now(minutes)}


def statuses(harness, incident):
    return [alert.status for alert in AlertLinker(harness.database).get(incident).alerts]


@pytest.mark.parametrize("ahead", [5, DAY, 365 * DAY])
@pytest.mark.parametrize("real_start", [-2, 0])
@pytest.mark.parametrize("was_resolved", [False, True])
def test_a_real_firing_after_one_dated_ahead_fires_and_then_closes(harness, ahead, real_start, was_resolved):
    linker, wrong = AlertLinker(harness.database), dated(ahead)
    harness.deliver(ending(wrong, ahead + 1) if was_resolved else wrong)
    real = dated(real_start)
    incident = harness.deliver(real)
    assert harness.deliver(real) == incident
    assert [alert.starts_at.isoformat() for alert in linker.get(incident).alerts if alert.status == "firing"] == [
        real["startsAt"]
    ]
    harness.deliver(ending(real, 0))
    assert {linker.get(listed).status for listed in linker.listed()} == {"closed"}


def test_one_dated_ahead_does_not_end_a_real_firing(harness):
    real, wrong = dated(-2), dated(DAY)
    incident = harness.deliver(real)
    for alert in (wrong, real, ending(wrong, DAY + 1), real):
        harness.deliver(alert)
        assert statuses(harness, incident)[0] == "firing"


def test_one_dated_ahead_is_one_alert_that_began_on_arrival_and_ends_on_resolving(harness):
    before, wrong = datetime.now(UTC), dated(DAY)
    incident = harness.deliver(wrong)
    assert harness.deliver(wrong) == harness.deliver(ending(wrong, DAY + 5)) == incident
    found, now = AlertLinker(harness.database).get(incident), datetime.now(UTC)
    assert (len(found.alerts), before <= found.started_at <= found.closed_at <= now) == (1, True)
    problem = define(found.alerts, now + timedelta(seconds=1))
    assert problem.fired_at in problem.window


def test_the_report_says_that_the_date_was_replaced(harness, broken_billing):
    report = harness.investigate(harness.deliver(dated(DAY)), broken_billing).report
    assert any(gap.source == "alert" and "after it arrived" in gap.reason for gap in report.gaps)


@pytest.mark.parametrize("end", [DAY, -DAY])
def test_an_end_lies_between_the_start_and_now(harness, end):
    found = AlertLinker(harness.database).get(harness.deliver(ending(dated(-5), end)))
    assert found.started_at <= found.closed_at <= datetime.now(UTC)


def test_a_firing_alerts_end_does_not_tie_it_to_the_next_days(database):
    linker, expiring = AlertLinker(database), firing("Errors", "cart") | {"endsAt": minute(7 * DAY).isoformat()}
    assert linker.open(expiring) != linker.open(firing("Errors", "cart", start=DAY), now=DAY)


def test_one_that_was_stored_with_a_future_date_hides_no_firing_even_once_that_date_has_passed(database):
    linker, real = AlertLinker(database), firing("Errors", "cart", start=5)
    linker.deliver(firing("Errors", "cart", start=DAY))
    incident = linker.open(real, now=5)
    linker.deliver(real, now=2 * DAY)
    assert [alert.status for alert in linker.get(incident).alerts] == ["firing"]


@pytest.mark.parametrize(("now", "status"), [(6, "closed"), (60, "open")])
def test_an_earlier_start_is_a_late_copy_only_soon_after_the_later_firing(database, now, status):
    linker, behind = AlertLinker(database), firing("Errors", "cart", start=-DAY)
    linker.deliver(resolved(firing("Errors", "cart")), now=5)
    incident = linker.open(behind, now=now)
    linker.deliver(behind, now=now + 10)
    assert linker.get(incident).status == status


@pytest.mark.parametrize(("was_resolved", "arrives"), [(False, 0.1), (True, 0.1), (True, 1)])
def test_a_start_a_few_seconds_ahead_hides_no_firing(database, was_resolved, arrives):
    linker, wrong, real = AlertLinker(database), firing("Errors", "cart", start=0.4), firing("Errors", "cart", start=0)
    linker.deliver(resolved(wrong, end=0.45) if was_resolved else wrong, now=0)
    incident = linker.open(real, now=arrives)
    assert [alert.starts_at for alert in linker.get(incident).alerts if alert.status == "firing"] == [minute(0)]
    linker.deliver(resolved(real), now=5)
    assert {linker.get(listed).status for listed in linker.listed()} == {"closed"}
