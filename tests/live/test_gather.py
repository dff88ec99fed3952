"""Whole investigations on real Prometheus alone."""

import pytest

from investigator import investigate as replay
from investigator.analysis.gather.recording import unpack
from investigator.domain.settings.limits import Limits
from tests.analysis.gather.investigating import gaps, investigate
from tests.connectors import world
from tests.servers import run_prometheus
from tests.servers.fixtures import needs_server
from tests.servers.network import http
from tests.support.stand_in import Reply, StandIn

SECONDS = range(-3600, 1201, 30)
CALM = [f"calm-{number:02}" for number in range(Limits().max_services + 10)]
RULES = "groups: [{name: test, rules: [{alert: Deep, expr: 'max_over_time(queue_depth[1m]) > 5', for: 2m}]}]"


def history(services):
    def labels(job):
        return {"job": job, "instance": "one"}

    def cpu(job):
        return lambda second: (second + 3600) / 10 + (2 * max(0, second - 480) if job == "zebra" else 0)

    series = [world.requests_served(job, 2) for job in services]
    series += [("process_cpu_seconds_total", labels(job), cpu(job)) for job in services]
    return world.openmetrics([*series, ("queue_depth", labels("calm-00"), lambda _: 9)], SECONDS)


@pytest.fixture(scope="module")
def calm():
    with (
        needs_server(),
        run_prometheus(config="rule_files: [rules.yml]", rules=RULES, openmetrics=history(CALM[:2])) as server,
    ):
        yield {"url": server.url}


@pytest.fixture(scope="module")
def fleet():
    with needs_server(), run_prometheus(openmetrics=history([*CALM, "zebra"])) as server:
        yield {"url": server.url}


@pytest.mark.parametrize("service", ["calm-45", None])
def test_screening_finds_the_suspect_in_a_fleet_larger_than_the_cap(fleet, service):
    report, recording = investigate(service, prometheus=fleet)
    examined = set(recording.telemetry.metrics["service"])
    assert len(examined) == 12
    assert {"zebra", service or "zebra"} <= examined
    assert (report.causes[0].service, report.causes[0].kind) == ("zebra", "cpu")
    assert "39 more were only screened" in gaps(report, "metrics")


@pytest.mark.parametrize(
    ("expression", "verdict"),
    [
        ("queue_depth > 50", "no_anomaly"),
        *((expression, "inconclusive") for expression in ("queue_depth > 5", "not promql (", None)),
        ("a_metric_of_another_prometheus > 50", "inconclusive"),
        ('queue_depth{job="calm-01"} > 50', "inconclusive"),
    ],
)
def test_all_is_well_only_if_the_alerts_expression_is_known_not_to_hold(calm, expression, verdict):
    assert investigate("calm-00", expression, "HighErrorRate", prometheus=calm)[0].verdict == verdict


def test_an_alert_with_no_link_gets_its_rule_from_the_server(calm):
    report, recording = investigate("calm-00", name="Deep", prometheus=calm)
    rule = recording.manifest.problem.rule
    assert (report.verdict, rule.holds, rule.for_seconds) == ("inconclusive", True, 120)


@pytest.mark.parametrize("hangs", [False, True])
def test_the_expression_is_run_behind_a_proxy_that_serves_only_queries(calm, hangs):
    def answer(request):
        if request.path == "/api/v1/query_range":
            reply = http.get(calm["url"] + request.path, params=request.query)
            return Reply(reply.status_code, reply.json())
        if hangs:
            proxy.closing.wait()
        return Reply(404)

    with StandIn(answer) as proxy:
        report, recording = investigate("calm-00", "queue_depth > 5", prometheus={"url": proxy.url})
    assert (report.verdict, recording.manifest.problem.rule.holds) == ("inconclusive", True)


@pytest.mark.parametrize(("limit", "found"), [("above: 5", True), ("above: 50", False), ("times_usual: 2", False)])
def test_a_users_promql_can_name_a_cause_that_no_shipped_signal_shows(calm, limit, found, tmp_path):
    (tmp_path / "depth.yaml").write_text(f"""
        when: {{alerts: [Deep]}}
        hypotheses:
          - claim: $service has $value jobs waiting
            probes:
              - probe: promql
                title: The queue's depth
                query: max(queue_depth{{job="$service"}})
                {limit}
                found: 6
                implicates: 6
    """)
    report, recording = investigate("calm-00", name="Deep", prometheus=calm, playbooks=tmp_path)
    assert (report.verdict == "root_cause", "calm-00 has 9 jobs waiting" in report.summary.what) == (found, found)
    assert 'max(queue_depth{job="calm-00"})' in [item.query for item in report.evidence]
    unpack(recording.pack(), tmp_path / "saved")
    assert replay(tmp_path / "saved").model_copy(update={"recording": "test"}) == report
