"""Whole investigations of made-up faults, through the public API."""

from datetime import timedelta

import pytest

from investigator import investigate
from tests.support.shop import ALERT, END, ONSET, STACK, Shop, alert_body, at, during, raised, top

ALL = ("metrics", "traces", "logs")


def climbing(service, signal, start_value, per_second, start=ONSET):
    def change(name, measured, second, value):
        is_climbing = (name, measured) == (service, signal) and second > start
        return start_value + per_second * (second - start) if is_climbing else value

    return change


def restarting(service):
    return lambda name, signal, second, value: (
        max(0, (second - ONSET) // 30) if (name, signal) == (service, "restarts") else value
    )


FAULTS = {
    "exception": (Shop([during("billing", 0.5, error="KeyError")]), "billing", "code"),
    "cpu": (Shop([during("stock", own_seconds=0.3)], raised("stock", "cpu_utilization", 0.99)), "stock", "cpu"),
    "network": (Shop([during("orders", network_seconds=0.4)]), "orders", "network"),
    "down": (Shop([during("search", down=True)]), "search", "crash"),
    "crash loop": (Shop([during("stock", 0.5, down=True)], restarting("stock")), "stock", "crash"),
    "memory": (
        Shop([during("search", own_seconds=0.1)], climbing("search", "memory_bytes", 4e8, 4e6)),
        "search",
        "memory",
    ),
    "database": (Shop([during("stock", backend_seconds=0.5)]), "stock", "database"),
    "third party": (Shop([during("billing", backend_seconds=0.8)]), "pay.example", "dependency"),
    "slow tail": (Shop([during("search", 0.25, network_seconds=2)]), "search", "network"),
    "skipped step": (Shop([during("stock", lines=[("INFO", "request accepted")])]), "stock", "code"),
    "in the alerting service": (Shop([during("gateway", 0.5, error="KeyError")]), "gateway", "code"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_with_its_kind_and_onset(name, tmp_path):
    shop, service, kind = FAULTS[name]
    report = investigate(shop.write(tmp_path))
    assert top(report) == ("root_cause", service, kind)
    assert at(ONSET) <= report.causes[0].onset <= at(ONSET) + timedelta(seconds=30)
    assert report.chain[0].service == service
    assert report.chain[-1].service == "gateway"


def test_a_surge_is_blamed_on_the_service_where_it_comes_in(tmp_path):
    def surge(service, signal, second, value):
        return value * 8 if signal == "request_rate" and second > ONSET else value

    slow = [during(service, own_seconds=0.03) for service in ("gateway", "orders", "billing", "stock", "search")]
    assert top(investigate(Shop(slow, surge).write(tmp_path))) == ("root_cause", "gateway", "traffic")


@pytest.mark.parametrize("seed", range(3))
def test_a_healthy_shop_has_no_anomaly(seed, tmp_path):
    report = investigate(Shop(seed=seed).write(tmp_path))
    assert (report.verdict, report.causes, report.gaps) == ("no_anomaly", [], [])


@pytest.mark.parametrize("signal", ALL)
def test_any_one_signal_is_enough_to_run(signal, tmp_path):
    folder = Shop([during("billing", 0.5, error="KeyError")], signals=(signal,)).write(tmp_path)
    (folder / "calls.csv").write_text("caller,callee\ngateway,orders\norders,billing\norders,stock\ngateway,search\n")
    report = investigate(folder)
    assert report.causes[0].service == "billing"
    assert {gap.source for gap in report.gaps} == set(ALL) - {signal}


def test_errors_that_were_there_before_are_not_evidence(tmp_path):
    standing = during("billing", 0.3, start=0, error="KeyError")
    assert investigate(Shop([standing]).write(tmp_path / "alone")).verdict != "root_cause"
    report = investigate(Shop([standing, during("search", network_seconds=0.4)]).write(tmp_path / "beside"))
    assert top(report) == ("root_cause", "search", "network")


def test_an_earlier_fault_that_ended_is_only_baseline(tmp_path):
    earlier = [
        during("billing", start=200, end=450, error="KeyError"),
        during("stock", start=100, end=300, own_seconds=1),
    ]
    shop = Shop([*earlier, during("search", network_seconds=0.4)], raised("stock", "cpu_utilization", 0.99, 100, 300))
    report = investigate(shop.write(tmp_path))
    assert top(report) == ("root_cause", "search", "network")
    assert all(cause.confidence < 0.05 for cause in report.causes[1:])


def test_a_fault_that_comes_back_is_dated_from_its_return(tmp_path):
    shop = Shop([during("billing", start=200, end=300, error="KeyError"), during("billing", error="KeyError")])
    report = investigate(shop.write(tmp_path))
    assert top(report) == ("root_cause", "billing", "code")
    assert report.causes[0].onset >= at(ONSET)


def test_a_fault_that_ended_after_the_alert_is_still_found(tmp_path):
    shop = Shop([during("orders", start=200, end=300, network_seconds=0.4)])
    assert top(investigate(shop.write(tmp_path, alert_body(second=260)))) == ("root_cause", "orders", "network")


def test_two_faults_with_different_symptoms_are_both_likely(tmp_path):
    report = investigate(
        Shop([during("billing", error="KeyError"), during("search", network_seconds=0.4)]).write(tmp_path)
    )
    assert {(cause.service, cause.kind) for cause in report.causes if cause.confidence >= 0.7} == {
        ("billing", "code"),
        ("search", "network"),
    }
    assert [node.group for node in report.hypotheses if node.description == "None of these"] == [1, 2]


def test_the_stack_trace_and_an_example_trace_are_evidence(tmp_path):
    folder = FAULTS["exception"][0].write(tmp_path)
    report = investigate(folder)
    evidence = next(evidence for evidence in report.evidence if evidence.id == report.causes[0].evidence[0])
    assert evidence.detail == STACK
    assert "KeyError: 'XK'" in evidence.summary
    assert evidence.trace_id in (folder / "logs.jsonl").read_text()


def test_a_caller_that_only_waits_is_ruled_out_with_the_reason(tmp_path):
    report = investigate(FAULTS["cpu"][0].write(tmp_path))
    orders = next(node for node in report.hypotheses if node.service == "orders")
    assert (orders.status, orders.reason) == ("eliminated", "its trouble is explained by stock")
    assert orders.evidence_against
    assert [link.service for link in report.chain] == ["stock", "orders", "gateway"]


def test_one_bad_instance_is_a_leaf_of_the_tree(tmp_path):
    def one_instance(service, second, instance, draw):
        return {"error": "KeyError"} if instance == "billing-2" and second >= ONSET else {}

    report = investigate(Shop([one_instance]).write(tmp_path))
    assert "On the instance billing-2" in [node.description for node in report.hypotheses if node.status == "confirmed"]


def test_an_alert_with_no_service_label_still_gets_its_cause(tmp_path):
    report = investigate(FAULTS["network"][0].write(tmp_path, alert_body(service=None)))
    assert top(report) == ("root_cause", "orders", "network")


@pytest.mark.parametrize(
    ("alert", "reason"),
    [
        (alert_body(second=END + 7200), "the data ends 2 h before the alert"),
        (alert_body(second=-60), "there is no data from before the alert to compare with"),
        (alert_body("warehouse", ALERT), "no telemetry was found under the name warehouse"),
    ],
)
def test_telemetry_that_misses_the_alert_is_a_gap_and_not_health(alert, reason, tmp_path):
    report = investigate(Shop().write(tmp_path, alert))
    assert report.verdict == "inconclusive"
    assert reason in [gap.reason for gap in report.gaps]


@pytest.mark.parametrize("name", ["exception", "cpu", "third party"])
def test_the_tree_is_consistent_and_every_claim_cites_evidence(name, tmp_path):
    report = investigate(FAULTS[name][0].write(tmp_path))
    known = {evidence.id for evidence in report.evidence}
    assert all(evidence.query for evidence in report.evidence)
    assert all(cause.evidence and set(cause.evidence) <= known for cause in report.causes)
    for node in report.hypotheses:
        assert {*node.evidence_for, *node.evidence_against} <= known
        assert not set(node.evidence_for) & set(node.evidence_against) or node.parent
        if node.status == "confirmed":
            assert node.evidence_for
    roots = [node for node in report.hypotheses if node.parent is None]
    assert sum(node.confidence for node in roots) == pytest.approx(1, abs=0.01)
    for parent in report.hypotheses:
        mechanisms = [node for node in report.hypotheses if node.parent == parent.id and not parent.kind]
        assert sum(node.confidence for node in mechanisms) <= parent.confidence + 0.005
