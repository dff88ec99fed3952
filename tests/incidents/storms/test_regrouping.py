"""Storms, on made-up history in real Prometheus."""

import json
import random
from dataclasses import replace
from itertools import product

import pytest

from investigator import investigate
from tests.incidents.intake.bodies import firing
from tests.support import infrastructure as shared
from tests.support import storm
from tests.support.dialects import Service, history
from tests.support.office import app_of
from tests.support.shop import Shop, alert_body, at, during

ONE_RULE = storm.RULES[:1]


@pytest.fixture(scope="module")
def era(eras):
    return eras.add(history(storm.DIALECT, storm.fleet()))


def deliver(office, alerts, by=("service",), seed=0):
    groups = list(storm.grouped(alerts, by).items())
    random.Random(seed).shuffle(groups)
    for key, members in groups:
        office.deliver(*members, key=key)
    office.send()


def settle(office, recording=None):
    """Every look that follows, and then every message. Returns how many looks there were."""
    looks = 0
    for after in (0, 15, 40):
        looks += len(office.work(after, recording))
        office.send()
    office.send(120)
    return looks


def outcome(office):
    found = [
        (each.cause.service if each.verdict == "root_cause" else None, len(each.alerts)) for each in office.cases()
    ]
    return sorted(found, key=lambda each: (-each[1], str(each[0])))


def services(case):
    return {each.labels.get("service") for each in case.alerts}


@pytest.mark.parametrize(
    ("by", "database_url"),
    [(["service"], "postgresql"), (["alertname"], "sqlite"), ([], "postgresql")],
    ids=["by service", "by rule", "in one group"],
    indirect=["database_url"],
)
def test_200_alerts_in_20_services_are_one_incident_and_an_unrelated_fault_is_another(office, slack, era, by):
    deliver(office, storm.alerts(era.at(600)) + storm.alerts(era.at(600), ["search"], storm.RULES[:2]), by)
    assert settle(office) <= 4
    assert outcome(office) == [("ledger", 200), ("search", 2)]
    assert all(each.cause.confidence > 0.9 for each in office.cases())  # Neither is a rival of the other.
    assert sorted("ledger" in each.shown for each in slack.posts()) == [False, True]
    assert [len(each.replies) for each in slack.posts()] == [1, 1]


@pytest.mark.parametrize("first", ["gateway", "search", "back3"])
def test_the_order_of_arrival_changes_nothing(office, slack, era, first):
    everyone = [*storm.VICTIMS, "search"]
    deliver(office, storm.alerts(era.at(600), [first], ONE_RULE), by=())
    settle(office)
    deliver(office, storm.alerts(era.at(630), [each for each in everyone if each != first], ONE_RULE), by=())
    settle(office)
    assert outcome(office) == [("ledger", 20), ("search", 1)]
    assert len(slack.posts()) == 2


def test_no_one_sees_a_report_of_the_fault_that_was_split_off(office, slack, era):
    alerts = storm.alerts(era.at(600), ["search"], storm.RULES[:2]) + storm.alerts(era.at(600), ["back0"], ONE_RULE)
    deliver(office, alerts, by=())
    (mixed,) = office.cases()
    case = office.look(mixed.id)
    office.send()
    assert (services(case), case.cause.service, len(case.revisions)) == ({"search"}, "search", 1)
    assert not any("ledger" in each.shown for each in slack.posts()[0].versions)
    settle(office)
    assert outcome(office) == [("search", 2), ("ledger", 1)]


def test_a_later_incident_whose_look_ends_first_joins_the_thread_that_there_is(office, slack, era):
    deliver(office, storm.alerts(era.at(600), ["back0", "back1", "search"], ONE_RULE), by=())
    office.look(office.deliver(*storm.alerts(era.at(600), ["back2"], ONE_RULE), key="later"))
    office.send()
    settle(office)
    assert outcome(office) == [("ledger", 3), ("search", 1)]
    assert len(slack.posts()) == 2


def test_once_the_origin_is_known_alerts_find_their_incident_with_no_look(office, era):
    def home(service, rule="HighErrorRate0"):
        (alert,) = storm.alerts(era.at(660), [service], [rule])
        return office.deliver(alert, key=rule)

    main = home("front0")
    settle(office)
    assert {home("back7", "Other"), home("gateway", "Another"), home("ledger", "Third")} == {main}
    unrelated = home("search")  # Its rule and group are the storm's.
    assert len({main, unrelated, home("archive", "Backup")}) == 3
    settle(office)
    # Neither an alert that shares a rule with both, nor one on the gateway, ties the two together again.
    assert (home("front1"), home("search", "Another"), home("gateway")) == (main, unrelated, main)
    assert office.case(unrelated).merged_into is None


def test_alerts_that_nothing_connects_to_the_storm_keep_their_own_incidents(office, era):
    strangers = [{"labels": {"alertname": "BackupFailed"}, "startsAt": era.at(600).isoformat()}]
    deliver(office, storm.alerts(era.at(600), ["front0", "images", "archive"], ONE_RULE))
    office.deliver(*strangers)
    settle(office)
    assert sorted(map(str, map(services, office.cases()))) == ["{'archive'}", "{'front0'}", "{'images'}", "{None}"]


def test_a_dependency_that_no_source_shows_still_gives_one_incident(office, slack, eras):
    era = eras.add(history(storm.DIALECT, storm.fleet(search=False, ledger_is_seen=False)))
    deliver(office, storm.alerts(era.at(600), rules=ONE_RULE))
    settle(office)
    assert [len(each.alerts) for each in office.cases()] == [20]
    assert len(slack.posts()) == 1


def test_a_storm_wider_than_one_look_can_examine_is_still_one_incident(office, slack, eras, era):
    office.configure(prometheus={"url": eras.url}, slack=app_of(slack), limits={"max_services": 6})
    deliver(office, storm.alerts(era.at(600), [*storm.VICTIMS, "search"], ONE_RULE))
    settle(office)
    assert outcome(office) == [("ledger", 20), ("search", 1)]


@pytest.mark.parametrize("cause", ["coredns", "node-1"])
def test_services_that_share_only_infrastructure_are_one_incident(office, eras, cause):
    names = shared.NAMES[:5]
    if cause == "coredns":
        series = [*history(shared.served, shared.fleet(names=names)), *shared.coredns(0.3, upstream_is_gone=True)]
    else:
        series = list(shared.placed(names, {f"node-{n}": (f"zone-{n}", "pool") for n in range(3)}, sick=["node-1"]))
    era = eras.add(series)
    deliver(office, storm.alerts(era.at(600), [f"{each}-svc" for each in names], ONE_RULE))
    settle(office)
    assert outcome(office) == [(cause, 5)]


def test_the_same_fault_in_another_namespace_is_another_incident(office, eras):
    small = [Service("gateway", failing=0.3, pods=1), Service("cart", callers=("gateway",), failing=0.3, pods=1)]
    era = eras.add(history(shared.served, [*small, *(replace(each, namespace="staging") for each in small)]))
    for namespace in ("shop", "staging"):
        (alert,) = storm.alerts(era.at(600), ["cart"], ONE_RULE)
        office.deliver(alert | {"labels": alert["labels"] | {"namespace": namespace}}, key=namespace)
    settle(office)
    assert len(office.cases()) == 2


@pytest.mark.parametrize("broken", [["billing"], ["billing", "search"]], ids=" and ".join)
def test_traces_alone_tell_the_faults_apart(office, tmp_path, broken):
    recording = Shop([during(each, error="KeyError") for each in broken], signals=("traces",)).write(tmp_path / "shop")
    office.deliver(*(firing("Errors", each) for each in ("gateway", "orders", *broken)))
    settle(office, recording)
    assert outcome(office) == [("billing", 3), ("search", 1)][: len(broken)]


def test_a_dependency_in_the_graph_with_no_metrics_is_named_with_less_confidence(office, tmp_path):
    rows = ["time,service,instance,signal,value"]
    for second, each in product(range(0, 721, 15), storm.fleet(ledger_is_seen=False)):
        rows.append(f"{at(second).isoformat()},{each.name},,error_ratio,{each.failing * (second > 600)}")
    calls = [f"{caller},{each.name}" for each in storm.fleet() for caller in each.callers]
    (tmp_path / "metrics.csv").write_text("\n".join(rows))
    (tmp_path / "calls.csv").write_text("\n".join(["caller,callee", *calls]))
    (tmp_path / "alert.json").write_text(json.dumps(alert_body("back0")))
    office.deliver(*(firing("Errors", each) for each in (*storm.VICTIMS, "search")))
    settle(office, tmp_path)
    assert outcome(office) == [("ledger", 20), ("search", 1)]
    for report in (office.cases()[0].report, investigate(tmp_path)):
        assert (report.causes[0].service, report.causes[0].confidence) == ("ledger", 0.75)
        assert "ledger has no telemetry" in report.summary.what
