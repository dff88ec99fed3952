"""The main job on real servers: a real fault, a real alert, a stored report and a Slack message.

The faults run one after another in one shop, so each has the earlier ones in its baseline.
"""

import json
import random
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from investigator.infra.db.database import Database
from tests.lab import FAULTS, PAYMENT_TYPES, Lab, lock_fault
from tests.lab.healthy import false_alarm
from tests.servers import run_jaeger
from tests.servers.fixtures import needs_server
from tests.servers.network import free_port
from tests.support.harness import LAB, ServiceHarness
from tests.support.service import RunningService, run_cli
from tests.support.slack import FakeSlack
from tests.support.waiting import eventually

TOKEN = "lab-token"
CALM_SECONDS = 30
HISTORY_SECONDS = 120  # With no rule to go by, an investigation reads rates over a minute, and needs some to compare.
FIX = "Give guests a default loyalty tier."


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def lab(opensearch, postgres, port):
    webhook_url = f"http://127.0.0.1:{port}/webhooks/alertmanager"
    with (
        needs_server(),
        run_jaeger() as jaeger,
        Lab(webhook_url=webhook_url, token=TOKEN, opensearch=opensearch, jaeger=jaeger, postgres=postgres) as lab,
    ):
        yield lab


def replayed(recording):
    result = run_cli("investigate", "--json", recording)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def with_a_recorded_fix(database_url):
    """An incident from an earlier run of the lab, with the fault `exception`."""
    with closing(Database(database_url)) as database:
        database.migrate()
        harness = ServiceHarness(database)
        return harness.review(harness.occur(LAB / "exception").id, fix=FIX).incident_id


def test_a_healthy_run_claims_no_cause(lab, tmp_path):
    with RunningService(tmp_path, **lab.environment) as service:
        lab.wait_until_calm(CALM_SECONDS)
        report = service.wait_for_report(service.post(false_alarm())[0])
    assert report["verdict"] != "root_cause", report["summary"]
    assert report["gaps"] == []
    assert {evidence["source"] for evidence in report["evidence"]} & {"traces", "metrics"}


@pytest.mark.parametrize("down", ["PROMETHEUS", "JAEGER", "ELASTICSEARCH"])
def test_a_source_that_is_down_is_a_gap_live_and_on_replay(lab, down, tmp_path):
    """Before any fault: one that was still in view could add the gap that nothing shows who calls whom."""
    lab.wait_until_calm(HISTORY_SECONDS)
    settings = lab.environment | {f"INVESTIGATOR_{down}__URL": f"http://127.0.0.1:{free_port()}"}
    result = run_cli("investigate", "--json", "--service", "gateway", "--save", tmp_path / "saved", **settings)
    report = json.loads(result.stdout)
    source = {"PROMETHEUS": "metrics", "JAEGER": "traces", "ELASTICSEARCH": "logs"}[down]
    assert report["gaps"] == [{"source": source, "reason": "could not be reached: Connection refused"}]
    assert report["verdict"] != "no_anomaly"
    assert replayed(tmp_path / "saved") == report


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_in_the_stored_report_and_in_slack(lab, port, name, tmp_path):
    with FakeSlack() as slack:
        settings = {
            **lab.environment,
            "INVESTIGATOR_TOKEN": TOKEN,
            "INVESTIGATOR_SLACK__WEBHOOK_URL": slack.webhook_url,
        }
        earlier = with_a_recorded_fix(f"sqlite:///{tmp_path}/data/investigator.db")
        with RunningService(tmp_path, port=port, **settings) as service:
            lab.wait_until_calm(CALM_SECONDS)
            with lab.switched_on(FAULTS[name].switch):
                incident_id = eventually(lambda: service.incidents()[:-1], what="the alert")[0]["id"]
                report = service.wait_for_report(incident_id)
            eventually(lambda: service.incident(incident_id)["status"] == "closed", what="the incident to close")
            eventually(lambda: not service.incident(incident_id)["looking"], what="the last revision")
            incident = service.incident(incident_id)
            draft = service.client.get(f"/api/incidents/{incident_id}/postmortem").text
            assert len(service.incidents()) == 2
    exported = run_cli("export", tmp_path / "exported", "--incident", incident_id, **service.settings).stdout.strip()

    cause, (expected,) = report["causes"][0], FAULTS[name].expected
    found = (report["verdict"], cause["service"], cause["kind"])
    assert found == ("root_cause", expected.service, expected.kind), f"see {exported}"
    assert [alert["labels"]["service"] for alert in incident["alerts"]] == ["gateway"]
    assert [report["chain"][0]["service"], report["chain"][-1]["service"]] == [expected.service, "gateway"]
    assert report["gaps"] == []
    assert len(slack.messages) == 1
    assert report["summary"]["what"][:40] in slack.messages[0]["text"]
    assert replayed(exported) == report | {"recording": exported}
    assert (incident["revision"], incident["report"]["causes"]) == (2, report["causes"])
    assert "Duration: " in draft and "In gateway, about " in draft, draft
    # `kill` is another fault in the same service.
    assert [(similar["id"], similar["fix"]) for similar in incident["similar"]] == [(earlier, FIX)] * (
        name == "exception"
    )
    assert (FIX in slack.posts()[0].shown) == (name == "exception")


def test_a_lock_is_traced_to_its_table_its_statement_and_the_payment_type_that_takes_it(lab, port, tmp_path):
    fault = lock_fault(random.choice(PAYMENT_TYPES))
    with RunningService(tmp_path, port=port, **lab.environment, INVESTIGATOR_TOKEN=TOKEN) as service:
        lab.wait_until_calm(CALM_SECONDS)
        with lab.switched_on(fault.switch):
            report = service.wait_for_report(eventually(service.incidents, 90, what="the alert")[0]["id"])
    exported = Path(run_cli("export", tmp_path / "exported", **service.settings).stdout.strip())
    assert replayed(exported) == report | {"recording": str(exported)}
    spans_alone = tmp_path / "spans"
    spans_alone.mkdir()
    for name in ("alert.json", "traces.jsonl.gz"):
        shutil.copy(exported / name, spans_alone)

    for result in (report, replayed(spans_alone)):
        cause = result["causes"][0]
        assert (result["verdict"], cause["service"], cause["kind"]) == ("root_cause", "payment", "database"), exported
        assert all(text in result["summary"]["what"] for text in fault.expected[0].mentions), result["summary"]["what"]
    ruled_out = {
        (hypothesis["service"], hypothesis["kind"])
        for hypothesis in report["hypotheses"]
        if hypothesis["status"] == "eliminated"
    }
    assert ruled_out >= {("payment-provider", "dependency"), ("payment", "network"), ("payment", "cpu")}
    assert any(item["source"] == "postgres" and "SET reconciled_at" in item["summary"] for item in report["evidence"])
    assert report["gaps"] == []
