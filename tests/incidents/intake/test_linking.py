import pytest

from tests.incidents.intake.bodies import firing, minute, resolved
from tests.incidents.intake.linker import AlertLinker

ERRORS, SLOW = firing("Errors", "cart"), firing("Slow", "cart", start=2)
DISK = firing("DiskFull", "archive")


@pytest.fixture
def linker(database):
    return AlertLinker(database)


def test_a_repeat_changes_nothing(linker):
    first, again = linker.deliver(ERRORS, ERRORS), linker.deliver(ERRORS, now=240)
    assert list(first.grown) == first.incidents == again.incidents == linker.listed()
    assert again.grown == {}
    assert len(linker.get(first.incidents[0]).alerts) == 1


def test_the_same_start_in_another_zone_is_the_same_alert(linker):
    linker.deliver(ERRORS | {"startsAt": "2026-03-01T12:11:00.123456789Z"})
    assert linker.deliver(ERRORS | {"startsAt": "2026-03-01T13:11:00.123456789+01:00"}).grown == {}


def test_an_incident_closes_when_its_last_alert_resolves(linker):
    incident = linker.open(ERRORS, SLOW)
    linker.deliver(resolved(ERRORS, end=9))  # Being left out of a delivery does not resolve the other.
    assert linker.get(incident).status == "open"
    assert linker.deliver(resolved(SLOW, end=7)).grown == {}
    assert (linker.get(incident).status, linker.get(incident).closed_at) == ("closed", minute(9))


def test_a_late_firing_copy_does_not_reopen(linker):
    incident = linker.open(ERRORS)
    linker.deliver(resolved(ERRORS), now=5)
    assert linker.deliver(ERRORS, now=6).grown == {}
    assert linker.get(incident).status == "closed"


def test_an_alert_still_firing_long_after_it_resolved_reopens(linker):
    incident = linker.open(ERRORS)
    linker.deliver(resolved(ERRORS), now=5)
    assert list(linker.deliver(ERRORS, SLOW, now=20).grown) == [incident]
    assert (linker.get(incident).status, linker.get(incident).closed_at) == ("open", None)


def test_a_resolved_alert_never_seen_firing_is_a_closed_incident(linker):
    linked = linker.deliver(resolved(ERRORS), now=5)
    linker.deliver(ERRORS, now=5)
    assert list(linked.grown) == linker.listed()
    assert linker.get(linked.incidents[0]).status == "closed"


def test_interleaved_groups_stay_apart(linker):
    cart, archive = linker.open(ERRORS, key="a"), linker.open(DISK, key="b")
    assert linker.open(ERRORS, SLOW, key="a") == cart
    assert linker.open(resolved(DISK), key="b") == archive
    assert [
        (linker.get(incident_id).status, len(linker.get(incident_id).alerts)) for incident_id in linker.listed()
    ] == [
        ("closed", 1),
        ("open", 2),
    ]


def test_a_group_of_unrelated_alerts_is_split(linker):
    titles = {linker.get(incident_id).title for incident_id in linker.deliver(ERRORS, DISK, SLOW).incidents}
    assert titles == {"Errors on cart", "DiskFull on archive"}


def test_groups_about_one_service_are_joined(linker):
    incident = linker.open(SLOW, key="a")
    assert linker.open(ERRORS, key="b") == incident
    assert linker.get(incident).started_at == minute(0)


@pytest.mark.parametrize("other", [{"namespace": "staging"}, {"cluster": "west"}, {"start": 16}, {"start": -16}])
def test_a_namesake_elsewhere_or_at_another_time_is_not_joined(linker, other):
    linker.deliver(firing("Errors", "cart", namespace="shop", cluster="east"), key="a")
    linker.deliver(firing("Slow", "cart", **{"namespace": "shop", "cluster": "east"} | other), key="b")
    assert len(linker.listed()) == 2


def test_faults_of_the_monitoring_join_each_other_and_no_services_incident(linker):
    cart, outage = linker.open(ERRORS), linker.open(firing("DatasourceError", "cart", rulename="Slow"))
    assert linker.open(firing("DatasourceError", "stock", rulename="Full"), key="other") == outage != cart
    assert linker.open(SLOW) == cart


def test_a_closed_incident_takes_no_other_alert(linker):
    closed = linker.open(resolved(ERRORS, end=1))
    assert linker.open(SLOW) != closed


def test_an_alert_that_ties_incidents_together_merges_them_into_the_oldest(linker):
    oldest = linker.open(ERRORS, key="a")
    middle, newest = linker.open(firing("Slow", "stock"), key="b"), linker.open(DISK, key="c")
    assert list(linker.deliver(firing("DiskFull", "stock"), key="c").grown) == [middle]
    assert list(linker.deliver(firing("Errors", "stock"), key="a").grown) == [oldest]
    assert linker.listed() == [oldest]
    assert [linker.get(incident_id).merged_into for incident_id in (middle, newest)] == [oldest, oldest]
    assert len(linker.get(oldest).alerts) == 5
    assert linker.open(DISK, key="c") == oldest


def test_a_delivery_never_names_an_incident_that_it_merged_away(linker):
    linked = linker.deliver(ERRORS, firing("Slow", "stock"), firing("Errors", "stock", start=1))
    assert linked.incidents == list(linked.grown) == linker.listed()
    assert len(linked.incidents) == 1


@pytest.mark.parametrize(("start", "reopens"), [(15, True), (16, False)])
def test_firing_again_soon_reopens(linker, start, reopens):
    incident = linker.open(resolved(ERRORS, end=5))
    assert (linker.open(firing("Errors", "cart", start=start)) == incident) == reopens
    assert linker.get(incident).status == ("open" if reopens else "closed")


def test_alerts_that_come_with_a_reopening_one_join_it(linker):
    incident = linker.open(resolved(ERRORS, end=5))
    assert linker.open(firing("Errors", "cart", start=8), firing("Slow", "cart", start=9)) == incident


def test_an_incident_closes_though_a_flap_hid_one_resolution(linker):
    again = firing("Errors", "cart", start=3)
    incident = linker.open(ERRORS)
    linker.deliver(again, now=5)
    linker.deliver(resolved(again, end=8), now=10)
    assert linker.deliver(ERRORS, now=30).grown == {}
    assert linker.get(incident).status == "closed"


def test_without_resolutions_the_next_days_firing_is_a_new_incident_and_ends_the_old(linker):
    old, new = linker.open(ERRORS), linker.open(firing("Errors", "cart", start=24 * 60))
    assert [linker.get(incident_id).status for incident_id in (old, new)] == ["closed", "open"]
