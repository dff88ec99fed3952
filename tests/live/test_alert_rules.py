"""An SLO's rules in a real Prometheus, a real vmalert and a fake Grafana, over a history with a slow burn."""

from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urlencode

import numpy as np
import pytest
import yaml

from investigator import investigate as replay
from investigator.analysis.doctor.examine import examine
from investigator.analysis.gather.conventions import shipped_conventions
from investigator.analysis.gather.recording import unpack
from investigator.domain.alert import Alert
from investigator.domain.settings import Settings
from investigator.engine.api import investigate_alerts
from tests.analysis.gather.investigating import gaps
from tests.connectors import world
from tests.servers import remote_write, run_prometheus
from tests.servers.fixtures import needs_server
from tests.servers.remote_write import Series
from tests.servers.victoria_metrics import run_vmalert
from tests.support import grafana
from tests.support.stand_in import Reply, StandIn

HOUR = 3600
SECONDS = np.arange(-11 * HOUR, 601, 60)
WINDOWS = {"a": "5m", "b": "1h", "c": "30m", "d": "6h"}  # The recorded metrics' names do not tell them.


@dataclass(frozen=True)
class Chain:
    """A caller and its callee, which fail this share of their requests from the onset on."""

    caller: str
    callee: str
    onset: int
    share: float

    def ratio(self, window):
        selector = f'istio_requests_total{{destination_workload="{self.caller}"'
        return f'sum(rate({selector},response_code="500"}}[{window}])) / sum(rate({selector}}}[{window}]))'

    def history(self):
        failing = np.where(self.onset < SECONDS, self.share, 0.0005)
        for source, destination in (("unknown", self.caller), (self.caller, self.callee)):
            labels = {"reporter": "destination", "source_workload": source, "destination_workload": destination}
            for code, share in (("200", 1 - failing), ("500", failing)):
                yield Series("istio_requests_total", labels | {"response_code": code}, np.cumsum(share * 6000))
        for name, minutes in zip(WINDOWS, (5, 60, 30, 360), strict=True):
            mean = np.convolve(failing, np.ones(minutes) / minutes)[: len(SECONDS)]
            yield Series(f"slo:errors:{name}", {"slo": f"{self.caller}-slo"}, mean)


SLOW, FAST = Chain("portal", "mailer", -4 * HOUR, 0.013), Chain("gateway", "ledger", -240, 0.4)
CALM = Chain("search", "index", 0, 0.0005)
BURN = "(slo:errors:a > 0.0144 and slo:errors:b > 0.0144) or (slo:errors:c > 0.006 and slo:errors:d > 0.006)"
RECORDED = [
    {"record": f"slo:errors:{name}", "expr": chain.ratio(window), "labels": {"slo": f"{chain.caller}-slo"}}
    for chain in (SLOW, FAST)
    for name, window in WINDOWS.items()
]


def rules(alert_name):
    return yaml.safe_dump({"groups": [{"name": "slo", "rules": [*RECORDED, {"alert": alert_name, "expr": BURN}]}]})


@pytest.fixture(scope="module")
def prometheus():
    with needs_server(), run_prometheus(config="rule_files: [rules.yml]", rules=rules("BudgetBurn")) as server:
        history = [series for chain in (SLOW, FAST, CALM) for series in chain.history()]
        remote_write.write(server.url, history, SECONDS + world.EPOCH)
        yield {"url": server.url}


def investigate(labels, link="", **settings):
    alert = Alert(labels=labels, starts_at=world.at(0), generator_url=link)
    result = investigate_alerts("test", [alert], Settings(**settings, investigation={"max_probes": 0}))
    return result.report, result.recording


def blamed(report):
    return report.title, report.verdict, report.causes[0].service


def test_a_slow_burn_is_followed_back_to_its_start(prometheus, tmp_path):
    labels = {"alertname": "BudgetBurn", "slo": "portal-slo", "service": "signing-up"}
    report, recording = investigate(labels, "/graph?" + urlencode({"g0.expr": BURN}), prometheus=prometheus)
    assert blamed(report) == ("BudgetBurn on portal", "root_cause", "mailer")
    assert abs(report.causes[0].onset - world.at(SLOW.onset)) < timedelta(minutes=5)
    unpack(recording.pack(), tmp_path)
    assert replay(tmp_path).model_copy(update={"recording": "test"}) == report


def test_an_outage_under_the_same_rule_keeps_a_fine_step(prometheus):
    report, recording = investigate({"alertname": "BudgetBurn", "slo": "gateway-slo"}, prometheus=prometheus)
    assert blamed(report) == ("BudgetBurn on gateway", "root_cause", "ledger")
    problem = recording.manifest.problem
    assert (problem.window.start, problem.step_seconds, problem.range_seconds) == (world.at(-HOUR), 15, 300)


def under_a_plain_rule(chain, prometheus):
    link = "/graph?" + urlencode({"g0.expr": f"{chain.ratio('5m')} > 0.01"})
    return investigate({"alertname": "Errors", "service": chain.caller}, link, prometheus=prometheus)


def test_a_window_with_no_calm_is_widened_until_it_has_some(prometheus, tmp_path):
    report, recording = under_a_plain_rule(SLOW, prometheus)
    assert blamed(report) == ("Errors on portal", "root_cause", "mailer")
    assert abs(report.causes[0].onset - world.at(SLOW.onset)) < timedelta(minutes=5)
    unpack(recording.pack(), tmp_path)
    assert replay(tmp_path).model_copy(update={"recording": "test"}) == report


def test_a_window_that_begins_calm_is_not_widened(prometheus):
    assert under_a_plain_rule(FAST, prometheus)[1].manifest.problem.window.start == world.at(-HOUR)


def test_the_rule_comes_from_vmalert(prometheus):
    labels = {"alertname": "OnlyInVmalert", "slo": "gateway-slo"}
    with needs_server(), run_vmalert(rules("OnlyInVmalert")) as url:
        link = "/vmalert/alert?group_id=1&alert_id=2"
        report, recording = investigate(labels, link, prometheus=prometheus, vmalert={"url": url})
        (check,) = examine(Settings(vmalert={"url": url}), shipped_conventions(), world.window(0, 600)).sources
    assert blamed(report) == ("OnlyInVmalert on gateway", "root_cause", "ledger")
    assert recording.manifest.problem.rule.holds
    assert (check.name, check.ok) == ("vmalert", True)


def in_grafana(chain, reducer="last"):
    steps = grafana.query(chain.ratio("5m")), grafana.reduce(reducer), grafana.threshold("gt", 0.05)
    return {"r1": grafana.rule("Errors", *steps)}


ERRORS, PAGE = {"alertname": "Errors", "grafana_folder": "shop"}, "/alerting/grafana/r1/view?orgId=1"


@pytest.mark.parametrize(("reducer", "holds"), [("last", True), ("mean", None)])
def test_the_rule_comes_from_the_grafana_in_the_settings_and_never_from_the_link(prometheus, reducer, holds):
    with grafana.grafana(in_grafana(FAST, reducer)) as server, StandIn(lambda _: Reply(404)) as linked:
        access = {"url": server.url, "bearer_token": grafana.TOKEN}
        report, recording = investigate(ERRORS, linked.url + PAGE, prometheus=prometheus, grafana_api=access)
    assert blamed(report) == ("Errors on gateway", "root_cause", "ledger")
    assert (recording.manifest.problem.rule.holds, linked.requests) == (holds, [])


def test_only_the_rules_own_data_source_can_disprove_it(prometheus):
    with grafana.grafana(in_grafana(CALM), prometheus["url"]) as server:
        access = {"url": server.url, "bearer_token": grafana.TOKEN}
        proxied = access | {"url": f"{server.url}/api/datasources/proxy/uid/{grafana.DATASOURCE}"}
        _, through_grafana = investigate(ERRORS, PAGE, prometheus=proxied)
        _, beside_grafana = investigate(ERRORS, PAGE, prometheus=prometheus, grafana_api=access)
    assert [one.manifest.problem.rule.holds for one in (through_grafana, beside_grafana)] == [False, None]


@pytest.mark.parametrize(
    ("token", "name", "reason"), [("expired", "Errors", "HTTP 401"), (grafana.TOKEN, "Other", "another name")]
)
def test_a_rule_that_cannot_be_read_is_a_gap(prometheus, token, name, reason):
    with grafana.grafana(in_grafana(FAST)) as server:
        access = {"url": server.url, "bearer_token": token}
        report, _ = investigate({"alertname": name, "app": "search"}, PAGE, prometheus=prometheus, grafana_api=access)
        (check,) = examine(Settings(grafana_api=access), shipped_conventions(), world.window(0, 600)).sources
    assert "its rule could not be read: Grafana" in gaps(report, "alert")
    assert reason in gaps(report, "alert")
    assert report.verdict != "no_anomaly"
    assert check.ok == (token == grafana.TOKEN)
