"""Whatever is slow or stuck, the report arrives with a gap, is no all-clear, and replays the same."""

import os
import time
from contextlib import contextmanager

import pytest
import regex

from connectors.core.http.settings import HttpSettings
from connectors.loki.connector import Loki
from connectors.loki.layouts import StreamLayout
from investigator import investigate
from investigator.analysis.detect import detectors
from investigator.analysis.gather.recording import unpack
from investigator.domain.alert import Delivery
from investigator.domain.report import Report
from investigator.domain.settings import Settings
from investigator.domain.time_limit import Progress, Supervisor, supervised
from investigator.engine.api import investigate_alerts, investigate_recording
from tests.analysis.gather import investigating
from tests.analysis.gather.investigating import gaps
from tests.connectors import contract, stand_ins
from tests.connectors.core.test_http_policy import BODY, assert_all_closed, dripping
from tests.support.service import RunningService, run_cli, workers
from tests.support.shop import Shop, alert_body, during
from tests.support.stand_in import Reply, StandIn
from tests.support.waiting import eventually

BACKTRACKS = r"(\w|\w\w|\s|\W)+\x00+ timed out|(.|\w)*[\x01\x02]"
PLAYBOOK = """\
hypotheses:
  - claim: A call timed out
    kind: code
    probes:
      - {probe: finding, checks: [own_errors], found: 0.1}
      - {probe: finding, matching: 'PATTERN', found: 9}
  - claim: A key is missing
    kind: code
    probes:
      - {probe: finding, matching: KeyError, found: 9}
"""


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    error = "KeyError while looking up the rate of tax for the country of the customer in the table"
    return Shop([during("billing", 0.6, error=error)], signals=("traces",)).write(tmp_path_factory.mktemp("broken"))


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    folder = Shop([]).write(tmp_path_factory.mktemp("healthy"))
    assert investigate(folder).verdict == "no_anomaly"
    return folder


def saved_report(recording, folder, **settings):
    """The report of a live run, with this recording in place of the sources."""
    alerts = Delivery.model_validate(alert_body()).alerts
    result = investigate_alerts(str(folder), alerts, Settings(**settings), stand_in=recording)
    unpack(result.recording.pack(), folder)
    return result.report


def playbook_with(pattern, folder):
    folder.mkdir()
    (folder / "own.yaml").write_text(PLAYBOOK.replace("PATTERN", pattern))
    return folder


def statuses(report):
    return {node.description: node.status for node in report.hypotheses if node.playbook == "own"}


def test_nested_repeats_do_not_hang_a_command(broken, tmp_path):
    books = playbook_with(r"(\w+\s?)+ timed out", tmp_path / "books")
    ran = run_cli("investigate", "--json", "--playbooks", books, broken, timeout=60)
    assert Report.model_validate_json(ran.stdout).causes[0].details[0] == "A key is missing"


def test_a_pattern_that_runs_out_of_time_is_a_gap_and_rules_nothing_out(broken, tmp_path, monkeypatch):
    unmatched = investigate_recording(str(broken), Settings(playbooks=playbook_with("timed out", tmp_path / "sound")))
    assert statuses(unmatched) == {"A key is missing": "confirmed"}  # The other is outdone, which does not disprove it.

    report = saved_report(broken, tmp_path / "saved", playbooks=playbook_with(BACKTRACKS, tmp_path / "slow"))
    assert gaps(report, "playbooks") == f"the pattern {BACKTRACKS} ran out of time, so whether it matches is unknown"
    assert statuses(report) == {"A key is missing": "confirmed", "A call timed out": "investigating"}

    compiled = regex.compile  # As on a machine so fast that the pattern ends.
    monkeypatch.setattr(regex, "compile", lambda text, *flags: compiled("." if text == BACKTRACKS else text, *flags))
    assert investigate(tmp_path / "saved") == report


def test_a_conventions_pattern_that_runs_out_of_time_fails_the_query_by_name():
    def loki(request):
        stream = {"stream": {"app": "a" * 80}, "values": [[request.query.get("start"), "hello"]]}
        lines = {"resultType": "streams", "result": [stream]}
        names = ["app"] if request.path.endswith("labels") else ["pay"]
        return Reply(200, {"status": "success", "data": lines if "query_range" in request.path else names})

    layout = StreamLayout(name="ours", service="app", ignore=("(a|aa)+[bc]",))
    with StandIn(loki) as server:
        result = Loki(HttpSettings(url=server.url), [layout]).fetch(contract.lines("pay"))
    assert result.status == "failed"
    assert "the pattern (a|aa)+[bc] of the convention ours ran out of time" in result.problem


@contextmanager
def time_running_out_after(name):
    """The clock jumps by an hour once this detector has run."""
    ahead, monotonic = [0], time.monotonic

    def slow(view):
        ahead[0] = 3600
        return getattr(detectors, name)(view)

    slow.__name__ = name
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detectors, "DETECTORS", [slow if one.__name__ == name else one for one in detectors.DETECTORS])
        patch.setattr(time, "monotonic", lambda: monotonic() + ahead[0])
        yield


def test_past_the_limit_the_report_keeps_what_was_found(broken, tmp_path):
    with time_running_out_after("detect_errors"):
        report = saved_report(broken, tmp_path / "saved")
    assert report.causes[0].service == "billing"
    assert report.causes[0].confidence < investigate(broken).causes[0].confidence
    assert "the time limit of 120 s (limits.max_seconds) left no time for detect_latency" in gaps(report, "timeout")
    assert investigate(tmp_path / "saved") == report


def test_past_the_limit_there_is_no_all_clear(healthy, tmp_path):
    with time_running_out_after("detect_silence"):
        report = saved_report(healthy, tmp_path / "saved")
    assert report.verdict == "inconclusive"
    assert investigate(tmp_path / "saved") == report


def test_a_source_with_a_long_timeout_leaves_time_for_the_others_and_is_hung_up_on():
    with dripping(BODY) as (url, connections), StandIn(stand_ins.modern_jaeger) as jaeger:
        sources = {"prometheus": {"url": url, "timeout_seconds": 600}, "jaeger": {"url": jaeger.url}}
        report, recording = investigating.investigate("web", limits={"max_seconds": 6}, **sources)
        assert_all_closed(connections)
    assert "limits.max_seconds" in gaps(report, "metrics")
    assert not recording.telemetry.traces.is_empty()


@pytest.mark.parametrize(
    ("step", "optional"),
    [
        ('the stage "gather"', False),
        ("detect_logs", True),
        ("round 1 of the probes", True),
        ('the probe "finding"', True),
        ("judging the changes", True),
        ("reading the repository", True),
    ],
)
def test_starting_over_leaves_out_the_step_that_was_stuck(step, optional, broken, tmp_path):
    repositories, first, second = {"billing": {"path": tmp_path}}, [], []
    with supervised(Supervisor(first.append)):
        saved_report(broken, tmp_path / "whole", repositories=repositories)
    assert (step, optional) in [(progress.step, progress.is_optional) for progress in first[:-1]]

    with supervised(Supervisor(second.append, [Progress(step, optional, 0)])):
        report = saved_report(broken, tmp_path / "saved", repositories=repositories)
    assert f"{step} was stopped at the time limit of 120 s" in gaps(report, "timeout")
    assert [cause.service for cause in report.causes[:1]] == (["billing"] if optional else [])
    assert not optional or step not in [progress.step for progress in second[:-1]]
    assert report.verdict != "no_anomaly"
    assert investigate(tmp_path / "saved") == report


def test_a_command_gets_its_report_though_a_file_never_opens(broken, tmp_path):
    (tmp_path / "books").mkdir()
    os.mkfifo(tmp_path / "books" / "own.yaml")  # As on a network disk that has gone away.
    arguments = ("investigate", "--json", "--playbooks", tmp_path / "books", broken)
    ran = run_cli(*arguments, timeout=180, INVESTIGATOR_LIMITS__MAX_SECONDS=4)
    report = Report.model_validate_json(ran.stdout)
    assert (ran.returncode, ran.stderr, report.causes[0].service) == (0, "", "billing")
    assert "reading the playbooks was stopped at the time limit of 4 s" in gaps(report, "timeout")


# Each process that has this on its path gets a detector which never gives up the interpreter's lock.
STUCK_IN_C = """\
import ctypes
from investigator.analysis.detect import detectors

def detect_stuck(scene):
    return ctypes.PyDLL(None).sleep(300)

detectors.DETECTORS = (detect_stuck, *detectors.DETECTORS)
"""


def test_the_service_reports_though_a_c_call_never_returns_and_has_a_fresh_worker(broken, tmp_path, monkeypatch):
    def detect_stuck(_):
        pytest.fail("the replay ran what was left out")

    monkeypatch.setattr(detectors, "DETECTORS", (detect_stuck, *detectors.DETECTORS))
    (tmp_path / "sitecustomize.py").write_text(STUCK_IN_C)
    settings = {"PYTHONPATH": tmp_path, "INVESTIGATOR_LIMITS__MAX_SECONDS": 4}
    with RunningService(tmp_path, "--recording", broken, cold_workers=True, **settings) as service:
        before, (incident,) = workers(service), service.post(alert_body())
        report = Report.model_validate(eventually(lambda: service.incident(incident)["report"], 180))
        (tmp_path / "saved.zip").write_bytes(service.client.get(f"/api/incidents/{incident}/recording").content)
        after = workers(service)
    assert report.causes[0].service == "billing"
    assert "detect_stuck was stopped at the time limit of 4 s" in gaps(report, "timeout")
    assert (len(after), before & after) == (1, set())
    assert investigate(tmp_path / "saved.zip").model_copy(update={"recording": report.recording}) == report
