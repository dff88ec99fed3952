"""The main job on real servers: a real fault, a real alert, a stored report and a Slack message.

The faults run one after another in one shop, so each has the earlier ones in its baseline.
Without `--all-faults`, all but two are left to tests/server/test_lab_faults.py and `scripts/bench lab`.
"""

import json
import random
import shutil
from pathlib import Path

import pytest

from tests.lab import FAULTS, PAYMENT_TYPES, Lab, lock_fault
from tests.lab.healthy import false_alarm
from tests.servers import run_jaeger
from tests.servers.fixtures import needs_server
from tests.servers.network import free_port
from tests.support.lab_faults import LIVE_FAULT, assert_is_stored_and_told, replayed
from tests.support.service import RunningService, run_cli
from tests.support.waiting import eventually

TOKEN = "lab-token"
CALM_SECONDS = 30
HISTORY_SECONDS = 120  # With no rule to go by, an investigation reads rates over a minute, and needs some to compare.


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


def pytest_generate_tests(metafunc):
    if "fault" in metafunc.fixturenames:
        metafunc.parametrize("fault", FAULTS if metafunc.config.getoption("--all-faults") else [LIVE_FAULT])


def test_a_fault_is_named_in_the_stored_report_and_in_slack(lab, port, fault, tmp_path):
    def firing(_):
        lab.wait_until_calm(CALM_SECONDS)
        return lab.switched_on(FAULTS[fault].switch)

    assert_is_stored_and_told(fault, firing, tmp_path, port=port, **lab.environment, INVESTIGATOR_TOKEN=TOKEN)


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
