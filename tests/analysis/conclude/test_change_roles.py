"""A report says no more of a change than it knows."""

import json
from dataclasses import replace

import pytest

from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.identity import Identity
from investigator import investigate
from investigator.analysis.conclude.changes import changes_near
from investigator.analysis.reason.suspects import Doubt
from investigator.domain.change_verdict import ChangeVerdict
from tests.analysis.conclude.test_inconclusive import GRAPH, NO_GRAPH, calm, lead, report_on  # noqa: F401
from tests.analysis.probes.test_changes import BROKEN, deploy, roles, run
from tests.support.shop import ONSET, Shop, at, during

STOCK = Identity("stock")
RELEASE = Change(time=at(ONSET), service="stock", type="deploy", version="2", previous_version="1")


@pytest.fixture
def released(calm):  # noqa: F811
    return replace(calm, changes=[RELEASE])


def judged(outcome, role="began"):
    return replace(outcome, verdicts={STOCK: [ChangeVerdict(change=RELEASE, role=role, reason="it fits", chance=0.95)]})


@pytest.mark.parametrize("role", ["began", "worsened", "restart"])
def test_a_change_is_no_surer_than_its_service(released, role):
    suspect = lead("stock", "errors")
    [listed] = report_on(judged(released, role), GRAPH, [suspect]).changes
    assert (listed.role, listed.reason) == ("possible", "it fits, but stock is not shown to be the cause")
    assert report_on(judged(released, role), GRAPH, [replace(suspect, confidence=0.9)]).changes[0].role == role


def test_no_one_is_asked_whether_a_listed_deploy_took_place(released):
    report = report_on(judged(released), GRAPH, [lead("stock", "own_errors")])
    assert "Find the fault in stock's code" in report.actions[1].description


def test_a_rival_that_stopped_serving_is_tried_before_anything_is_undone(released):
    report = report_on(judged(released), NO_GRAPH, [lead("stock", "errors"), lead("billing", "silent")])
    assert report.summary.next_step.startswith("Send a request to billing. If it does not answer, it is billing")


@pytest.mark.parametrize(
    ("doubt", "is_undone"), [(None, True), (Doubt("direction", 1, other=Identity("search")), False)]
)
def test_the_release_of_a_possible_victim_is_not_undone_as_a_test(released, doubt, is_undone):
    report = report_on(judged(released), NO_GRAPH, [lead("stock", "errors", doubt), lead("search", "cpu_limit")])
    assert report.summary.next_step.startswith("As a test, undo") == is_undone


def test_an_all_clear_blames_no_change(released):
    for outcome in (released, judged(released, "possible")):
        report = report_on(outcome, GRAPH)
        assert (report.verdict, roles(report)) == ("no_anomaly", [("stock", "unrelated")])


@pytest.mark.parametrize(("unmeasured", "role"), [(None, "unrelated"), ("stock", "possible"), ("gateway", "possible")])
def test_with_no_lead_a_deploy_is_cleared_only_by_measurements(released, unmeasured, role):
    findings = [finding for finding in released.findings if finding.subject.name != unmeasured]
    assert [change.role for change in changes_near(replace(released, findings=findings), "inconclusive")] == [role]


def test_a_rollback_between_two_episodes_did_not_come_after_the_onset(tmp_path):
    earlier = during("billing", 0.6, start=ONSET - 300, end=ONSET - 160, error="KeyError")
    back = deploy(ONSET - 170, version="1.4.1", previous_version="1.4.2")
    report = run(tmp_path, Shop([earlier, BROKEN], signals=("metrics",)), deploy(ONSET - 310), back)
    assert report.causes[0].onset > report.changes[0].time
    assert report.changes[0].reason.startswith("the same symptoms had shown at 12:05")


def test_a_release_does_not_lift_a_caller_above_its_callee_where_no_call_is_known(tmp_path):
    ratios = {"gateway": 0.08, "orders": 0.2, "billing": 0.3}

    def metrics(service, signal, second, value):
        return ratios.get(service, value) if signal == "error_ratio" and second >= ONSET else value

    Shop(metrics=metrics, signals=("metrics",)).write(tmp_path)
    (tmp_path / "calls.csv").unlink(missing_ok=True)
    (tmp_path / "changes.jsonl").write_text(json.dumps(deploy(ONSET - 40, "orders")))
    report = investigate(tmp_path)
    assert (report.causes[0].service, roles(report)) == ("billing", [("orders", "possible")])
