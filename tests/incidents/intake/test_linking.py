import pytest

from tests.incidents.intake.bodies import firing, minute, resolved
from tests.incidents.intake.desk import Desk

ERRORS, SLOW = firing("Errors", "cart"), firing("Slow", "cart", start=2)
DISK = firing("DiskFull", "archive")


@pytest.fixture
def desk(database):
    return Desk(database)


def test_a_repeat_changes_nothing(desk):
    first, again = desk.deliver(ERRORS, ERRORS), desk.deliver(ERRORS, now=240)
    assert list(first.grown) == first.incidents == again.incidents == desk.listed()
    assert again.grown == {}
    assert len(desk.get(first.incidents[0]).alerts) == 1


def test_the_same_start_in_another_zone_is_the_same_alert(desk):
    desk.deliver(ERRORS | {"startsAt": "2026-03-01T12:11:00.123456789Z"})
    assert desk.deliver(ERRORS | {"startsAt": "2026-03-01T13:11:00.123456789+01:00"}).grown == {}


def test_an_incident_closes_when_its_last_alert_resolves(desk):
    incident = desk.open(ERRORS, SLOW)
    desk.deliver(resolved(ERRORS, end=9))  # Being left out of a delivery does not resolve the other.
    assert desk.get(incident).status == "open"
    assert desk.deliver(resolved(SLOW, end=7)).grown == {}
    assert (desk.get(incident).status, desk.get(incident).closed_at) == ("closed", minute(9))


def test_a_late_firing_copy_does_not_reopen(desk):
    incident = desk.open(ERRORS)
    desk.deliver(resolved(ERRORS), now=5)
    assert desk.deliver(ERRORS, now=6).grown == {}
    assert desk.get(incident).status == "closed"


def test_an_alert_still_firing_long_after_it_resolved_reopens(desk):
    incident = desk.open(ERRORS)
    desk.deliver(resolved(ERRORS), now=5)
    assert list(desk.deliver(ERRORS, SLOW, now=20).grown) == [incident]
    assert (desk.get(incident).status, desk.get(incident).closed_at) == ("open", None)


def test_a_resolved_alert_never_seen_firing_is_a_closed_incident(desk):
    linked = desk.deliver(resolved(ERRORS), now=5)
    desk.deliver(ERRORS, now=5)
    assert list(linked.grown) == desk.listed()
    assert desk.get(linked.incidents[0]).status == "closed"


def test_interleaved_groups_stay_apart(desk):
    cart, archive = desk.open(ERRORS, key="a"), desk.open(DISK, key="b")
    assert desk.open(ERRORS, SLOW, key="a") == cart
    assert desk.open(resolved(DISK), key="b") == archive
    assert [(desk.get(each).status, len(desk.get(each).alerts)) for each in desk.listed()] == [
        ("closed", 1),
        ("open", 2),
    ]


def test_a_group_of_unrelated_alerts_is_split(desk):
    titles = {desk.get(each).title for each in desk.deliver(ERRORS, DISK, SLOW).incidents}
    assert titles == {"Errors on cart", "DiskFull on archive"}


def test_groups_about_one_service_are_joined(desk):
    incident = desk.open(SLOW, key="a")
    assert desk.open(ERRORS, key="b") == incident
    assert desk.get(incident).started_at == minute(0)


@pytest.mark.parametrize("other", [{"namespace": "staging"}, {"cluster": "west"}, {"start": 16}, {"start": -16}])
def test_a_namesake_elsewhere_or_at_another_time_is_not_joined(desk, other):
    desk.deliver(firing("Errors", "cart", namespace="shop", cluster="east"), key="a")
    desk.deliver(firing("Slow", "cart", **{"namespace": "shop", "cluster": "east"} | other), key="b")
    assert len(desk.listed()) == 2


def test_faults_of_the_monitoring_join_each_other_and_no_services_incident(desk):
    cart, outage = desk.open(ERRORS), desk.open(firing("DatasourceError", "cart", rulename="Slow"))
    assert desk.open(firing("DatasourceError", "stock", rulename="Full"), key="other") == outage != cart
    assert desk.open(SLOW) == cart


def test_a_closed_incident_takes_no_other_alert(desk):
    closed = desk.open(resolved(ERRORS, end=1))
    assert desk.open(SLOW) != closed


def test_an_alert_that_ties_incidents_together_merges_them_into_the_oldest(desk):
    oldest = desk.open(ERRORS, key="a")
    middle, newest = desk.open(firing("Slow", "stock"), key="b"), desk.open(DISK, key="c")
    assert list(desk.deliver(firing("DiskFull", "stock"), key="c").grown) == [middle]
    assert list(desk.deliver(firing("Errors", "stock"), key="a").grown) == [oldest]
    assert desk.listed() == [oldest]
    assert [desk.get(each).merged_into for each in (middle, newest)] == [oldest, oldest]
    assert len(desk.get(oldest).alerts) == 5
    assert desk.open(DISK, key="c") == oldest


def test_a_delivery_never_names_an_incident_that_it_merged_away(desk):
    linked = desk.deliver(ERRORS, firing("Slow", "stock"), firing("Errors", "stock", start=1))
    assert linked.incidents == list(linked.grown) == desk.listed()
    assert len(linked.incidents) == 1


@pytest.mark.parametrize(("start", "reopens"), [(15, True), (16, False)])
def test_firing_again_soon_reopens(desk, start, reopens):
    incident = desk.open(resolved(ERRORS, end=5))
    assert (desk.open(firing("Errors", "cart", start=start)) == incident) == reopens
    assert desk.get(incident).status == ("open" if reopens else "closed")


def test_alerts_that_come_with_a_reopening_one_join_it(desk):
    incident = desk.open(resolved(ERRORS, end=5))
    assert desk.open(firing("Errors", "cart", start=8), firing("Slow", "cart", start=9)) == incident


def test_an_incident_closes_though_a_flap_hid_one_resolution(desk):
    again = firing("Errors", "cart", start=3)
    incident = desk.open(ERRORS)
    desk.deliver(again, now=5)
    desk.deliver(resolved(again, end=8), now=10)
    assert desk.deliver(ERRORS, now=30).grown == {}
    assert desk.get(incident).status == "closed"


def test_without_resolutions_the_next_days_firing_is_a_new_incident_and_ends_the_old(desk):
    old, new = desk.open(ERRORS), desk.open(firing("Errors", "cart", start=24 * 60))
    assert [desk.get(each).status for each in (old, new)] == ["closed", "open"]
