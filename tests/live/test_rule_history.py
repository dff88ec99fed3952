"""Rules whose thresholds ordinary variation crosses, and those that only look so, in a real Prometheus."""

import json
from urllib.parse import urlencode

import numpy as np
import pytest

from investigator import investigate as replay
from investigator.analysis.gather.recording import unpack
from investigator.domain.manifest import RULE_HISTORY_PROBE
from investigator.render.markdown import to_markdown
from tests.servers.remote_write import Series
from tests.support.dialects import ONSET, SECONDS, Service, calls_only, history, http, shop, together

GATEWAY = {"alertname": "Slow", "job": "gateway", "namespace": "shop"}
OWN = {"job": "gateway", "namespace": "shop"}
REQUESTS = http("http_server_request_duration_seconds", "http_response_status_code", "summary")
# Between 0.26 and 0.34, and at its highest as the alert fires.
WAVE = 0.3 + 0.04 * np.cos((SECONDS - 600) / 720 * 2 * np.pi)
SERIES = [
    Series("latency", OWN, WAVE),
    Series("latency", OWN | {"job": "catalog"}, np.where(SECONDS > ONSET, 5.0, 0.1)),
    Series("success", OWN, 1 - WAVE / 300),
    Series("latency_then_fault", OWN, np.where(SECONDS > ONSET, 0.9, WAVE)),
    Series("load", {}, np.full(len(SECONDS), 40.0)),
]


def investigate(era, expression):
    return era.investigate(GATEWAY, "/graph?" + urlencode({"g0.expr": expression}))


@pytest.fixture(scope="module")
def calm(eras):
    return eras.add([*SERIES, *history(REQUESTS, shop(broken=None)[:2])])


def test_the_report_gives_the_usual_range_and_advises_on_the_rule(calm, tmp_path):
    report, recording = investigate(calm, "latency > 0.32")
    found = report.threshold
    assert (report.verdict, report.lead, found.state) == ("inconclusive", None, "within_usual_range")
    assert (found.usual_low, found.usual_high, found.threshold) == pytest.approx((0.26, 0.34, 0.32))
    assert found.crossings >= 5 and found.share_crossed == pytest.approx(1 / 3, abs=0.1)
    assert "threshold of 0.32 is within the usual range" in report.summary.what
    assert "0.26 to 0.34" in report.summary.what
    assert "latency" in next(piece.query for piece in report.evidence if piece.id == found.evidence)
    assert [(action.type, action.service) for action in report.actions] == [("rule", None)]
    assert "raise its threshold above 0.34" in report.summary.next_step
    assert "## The rule is the problem" in to_markdown(report)

    unpack(recording.pack(), tmp_path)
    assert replay(tmp_path).model_copy(update={"recording": "test"}) == report
    # An earlier release did not look back, and its recording gets no gap for that.
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["probes"].pop()["name"] == RULE_HISTORY_PROBE
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert (replay(tmp_path).threshold, replay(tmp_path).gaps) == (None, report.gaps)


@pytest.mark.parametrize(
    ("expression", "state", "advice"),
    [
        ("0.99893 > success", "within_usual_range", "lower its threshold below 0.99887"),
        ("latency > 0.32 and on () load > 1 unless latency > 9", "within_usual_range", "above 0.34"),
        ("latency > bool 0.5", "not_applied", "take `bool` out"),
        ("latency > 0.1", "too_little_history", "look for a fault from before"),
        ("latency_then_fault > 0.32", None, ""),
    ],
)
def test_other_rules(calm, expression, state, advice):
    report, _ = investigate(calm, expression)
    assert (report.verdict, report.threshold and report.threshold.state) == ("inconclusive", state)
    assert advice in report.summary.next_step


def test_a_fault_that_the_rule_does_not_show_is_no_cause_of_its_alert(eras):
    services = [Service("gateway"), Service("ledger", callers=("gateway",), failing=0.5, added=0.6)]
    era = eras.add([*SERIES, *history(together(REQUESTS, calls_only), services)])
    unrelated, _ = investigate(era, "latency > 0.32")
    assert (unrelated.verdict, unrelated.lead, unrelated.actions[0].type) == ("inconclusive", None, "rule")
    assert (unrelated.actions[1].service, unrelated.causes[0].service) == ("ledger", "ledger")
    assert "anomaly in shop/ledger" in unrelated.summary.confidence

    real, recording = investigate(era, "latency_then_fault > 0.32")
    assert (real.verdict, real.causes[0].service, real.threshold) == ("root_cause", "ledger", None)
    assert RULE_HISTORY_PROBE not in [probe.name for probe in recording.manifest.probes]
