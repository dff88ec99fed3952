"""The report that follows from an assessment with no claim."""

from dataclasses import replace

import pytest

from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.identity import Identity
from investigator.analysis.conclude.build import build_report
from investigator.analysis.gather.recording import Recording
from investigator.analysis.reason.suspects import Doubt, Suspect
from investigator.analysis.reason.weighting import WeightedFinding
from investigator.domain.call_graph import CallGraph
from investigator.domain.change_verdict import ChangeVerdict
from investigator.domain.coverage import BlindSpot
from investigator.domain.finding import Finding, FindingType
from investigator.domain.settings import Settings
from investigator.engine.api import index_recording
from tests.support.shop import CALLS_CSV, ONSET, Shop, at

GRAPH = CallGraph(tuple(map(Identity, line.split(","))) for line in CALLS_CSV.split()[1:])
NO_GRAPH = CallGraph(())


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    folder, settings = Shop(signals=("metrics",)).write(tmp_path_factory.mktemp("calm")), Settings()
    report, index = index_recording("test", Recording.open(folder, settings.masker), settings)
    assert report.verdict == "no_anomaly"
    return index.outcome


def found(service, check, second=ONSET, strength=0.9, **more):
    told = {"summary": f"{service} has {check}", "source": "metrics", "selection": check}
    return Finding(
        check=FindingType(check), subject=Identity(service), strength=strength, onset=at(second), **told | more
    )


def lead(service, check, doubt=None, **more):
    weighted = WeightedFinding(finding=found(service, check, **more), explained_by=(), own=1, relevance=1)
    return Suspect(Identity(service), [weighted], confidence=0.4, doubt=doubt)


def report_on(calm, graph, leads=(), findings=()):
    assessment = replace(calm.assessment, graph=graph, suspects=[*leads, *calm.assessment.alerting])
    outcome = replace(calm, assessments=[assessment], findings=[*calm.findings, *findings], steps=(), _diagnoses={})
    return build_report("test", outcome)


UNSEEN = Doubt("blind_spot", 1, BlindSpot(source="metrics", service=Identity("billing"), share=1), Identity("billing"))


@pytest.mark.parametrize(
    ("graph", "leads", "check"),
    [
        (
            GRAPH,
            [lead("stock", "latency"), lead("orders", "latency")],
            "waiting for stock, it is stock; if not, orders",
        ),
        (GRAPH, [lead("orders", "errors"), lead("stock", "errors")], "Read orders's errors since 12:10 UTC. If they"),
        (GRAPH, [lead("stock", "errors"), lead("search", "errors")], "fails at stock (called by orders) or search"),
        (NO_GRAPH, [lead("stock", "latency"), lead("orders", "latency")], "which of stock and orders calls the other"),
        (GRAPH, [lead("stock", "silent"), lead("billing", "silent")], "Send a request to each of stock and billing"),
        (GRAPH, [lead("orders", "errors", UNSEEN)], "failed call to billing, it is billing; if not, orders"),
        (NO_GRAPH, [lead("orders", "errors", UNSEEN)], "it is billing; if it is well, orders"),
        (GRAPH, [lead("stock", "backlog", facts={"queue": "mail"})], "enter and leave the queue mail"),
        (GRAPH, [lead("stock", "inbound_gap", peer=Identity("orders"))], "to stock from orders's host"),
        (GRAPH, [lead("stock", "cpu_limit"), lead("search", "latency")], "stock; if not, it is more likely search"),
        (GRAPH, [lead("stock", "error_log", source="logs")], "in stock's log. If it leads to the error in E1"),
        (GRAPH, [lead("search", "latency")], "added time goes to search, it is search; if not, drop this lead"),
    ],
)
def test_the_first_action_is_the_check_that_decides(calm, graph, leads, check):
    report = report_on(calm, graph, leads)
    assert (report.verdict, report.actions[0].type) == ("inconclusive", "escalate")
    assert check in report.summary.next_step
    names = [suspect.identity.name for suspect in leads]
    assert [cause.service for cause in report.causes] == names
    assert [action.description.split()[3] for action in report.actions[1:]] == names


@pytest.mark.parametrize(
    ("chance", "description", "is_undone"),
    [(0.95, None, True), (0.5, None, False), (0.95, "Migrate the tables", False)],
)
def test_undoing_a_change_is_the_check_only_if_it_is_likely_and_safe(calm, chance, description, is_undone):
    versions = {"version": "2", "previous_version": "1"}
    change = Change(time=at(ONSET), service="stock", type="deploy", description=description, **versions)
    verdicts = {Identity("stock"): [ChangeVerdict(change=change, role="began", reason="it came first", chance=chance)]}
    report = report_on(replace(calm, verdicts=verdicts), GRAPH, [lead("stock", "errors")])
    assert report.summary.next_step.startswith("As a test, undo the deploy of stock 2") == is_undone
    assert "rollback" not in [action.type for action in report.actions]


@pytest.mark.parametrize(
    ("graph", "finding", "verdict"),
    [
        (GRAPH, found("stock", "errors"), "inconclusive"),
        (NO_GRAPH, found("mailer", "latency"), "inconclusive"),
        (GRAPH, found("mailer", "errors"), "no_anomaly"),
        (GRAPH, found("stock", "errors", second=-3000), "no_anomaly"),
        (GRAPH, found("stock", "errors", strength=0.1), "no_anomaly"),
        (GRAPH, found("stock", "cpu"), "no_anomaly"),
    ],
)
def test_a_clear_new_anomaly_on_the_call_path_forbids_an_all_clear(calm, graph, finding, verdict):
    report = report_on(calm, graph, findings=[finding])
    assert (report.verdict, finding.summary in report.summary.what) == (verdict, verdict == "inconclusive")
