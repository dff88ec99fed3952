"""Plain files, with a rule whose threshold the service's latency keeps crossing."""

import json
import math
from urllib.parse import urlencode

import pytest

from investigator import investigate
from investigator.render.html.incident import incident_page
from tests.support.cases import case_of, for_a_webhook
from tests.support.shop import ALERT, END, ONSET, alert_body, at

P95 = 'histogram_quantile(0.95, sum by (le) (rate(duration_seconds_bucket{service="gateway"}[30s])))'


def report_on(folder, rule, fault=1):
    """One instance serves nearly all requests. The other is always slow."""
    rows = ["time,service,instance,signal,value"]
    for second in range(0, END, 15):
        latency = (0.3 + 0.04 * math.cos((second - ALERT) / 120 * 2 * math.pi)) * (fault if second > ONSET else 1)
        for instance, rate, seconds in (("a", 50, latency), ("b", 0.001, 2)):
            row = f"{at(second).isoformat()},gateway,{instance}"
            rows += [f"{row},request_rate,{rate}", f"{row},latency_p95,{seconds}"]
    (folder / "metrics.csv").write_text("\n".join(rows) + "\n")
    alert = alert_body(name="HighLatency", generatorURL="/graph?" + urlencode({"g0.expr": rule}))
    (folder / "alert.json").write_text(json.dumps(alert))
    return investigate(folder)


def test_the_signal_of_the_same_name_stands_in_for_the_expression(tmp_path):
    report = report_on(tmp_path, f"{P95} > 0.32")
    assert (report.verdict, report.threshold.state) == ("inconclusive", "within_usual_range")
    for form in (incident_page(case_of(report)), json.dumps(for_a_webhook(report).blocks)):
        assert all(words in form for words in ("The rule is the problem", "0.26 to 0.34", "raise its threshold"))


@pytest.mark.parametrize(
    ("rule", "fault"), [(f"{P95} > 0.32", 5), (f"{P95} > 320", 1), (f"{P95.replace('95', '99')} > 0.32", 1)]
)
def test_a_fault_another_unit_or_another_quantile_is_not_put_down_to_the_rule(tmp_path, rule, fault):
    assert report_on(tmp_path, rule, fault).threshold is None
