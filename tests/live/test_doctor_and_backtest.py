"""`doctor` and `backtest`, on a real Prometheus."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml

from investigator import investigate as replay
from tests.connectors import stand_ins
from tests.servers.network import free_address
from tests.servers.remote_write import Series
from tests.support.dialects import MICROMETER, SECONDS, STABLE, calls_only, containers, history, http, shop, together
from tests.support.service import run_cli
from tests.support.stand_in import Reply, StandIn


def firing(name, start, end, state="firing", **labels):
    values = np.where((start <= SECONDS) & (end >= SECONDS), 1.0, np.nan)
    return Series("ALERTS", {"alertname": name, "alertstate": state, **labels}, values)


@pytest.fixture(scope="module")
def era(eras):
    *most, reports = shop()
    return eras.add(
        [
            *history(together(http(*STABLE), calls_only), most),
            *history(http(MICROMETER[0], "outcome", "summary"), [reports]),
            *history(
                containers, [replace(member, name=member.name.replace("ledger", "shop-ledger")) for member in most]
            ),
            firing("Watchdog", -3900, 1200),
            firing("DiskFilling", -3900, 1200, service="reports"),
            firing("Errors", 540, 570, "pending", service="gateway"),
            firing("Errors", 600, 1200, service="gateway", owner="ann@example.com"),
            firing("Slow", 720, 900, service="gateway"),
            firing("Flapping", -900, -870, service="catalog"),
            firing("Flapping", -450, -420, service="catalog"),
        ]
    )


@pytest.fixture
def run(era, tmp_path):
    def run(command, *arguments, **settings):
        settings = {"prometheus": {"url": era.url}, "data_dir": str(tmp_path), **settings}
        (tmp_path / "settings.yaml").write_text(json.dumps(settings))
        period = ["--since", era.at(-3600).isoformat(), "--until", era.at(1200).isoformat()]
        return run_cli(command, *period, "--config", tmp_path / "settings.yaml", *arguments)

    return run


def test_doctor_shows_services_against_signals_and_a_fix_for_each_hole(run):
    result = run("doctor", "--json")
    checkup = json.loads(result.stdout)
    has = {row["service"]: set(row["has"]) for row in checkup["services"]}
    assert result.returncode == 0
    assert has["shop/payment"] == {"requests", "errors", "latency", "cpu", "memory", "liveness", "calls"}
    assert has["shop/reports"] == {"requests", "latency", "liveness"}
    fixes = {hole["problem"].partition(".")[0]: hole["fix"] for hole in checkup["holes"]}
    block = fixes["These may each be one service: ledger and shop-ledger"].partition("\n")[2]
    assert yaml.safe_load(block) == {"aliases": {"ledger": ["shop-ledger"]}}
    assert "cAdvisor" in fixes["No CPU use or memory use of shop/ledger and shop/reports"]
    assert "HTTP status" in fixes["No error ratio of shop/reports"]
    assert "tempo.url" in fixes["No source of traces is set up"]


def test_the_alias_that_doctor_suggests_fills_the_hole(run):
    rows = [line.split() for line in run("doctor", aliases={"ledger": ["shop-ledger"]}).stdout.splitlines()]
    assert ["shop/ledger", *["yes"] * 7, "-", "-"] in rows
    assert not any("shop/shop-ledger" in row for row in rows)


def test_doctor_checks_every_source_though_some_fail(run):
    with StandIn(lambda _: Reply(401, "no org id")) as tenants, StandIn(stand_ins.elasticsearch(8)) as search:
        sources = {"tempo": tenants.url, "jaeger": f"http://{free_address()}", "elasticsearch": search.url}
        settings = {name: {"url": url, "retries": 0} for name, url in sources.items()}
        result = run("doctor", "--json", **settings)
    fixes = {source["name"]: source["fix"] for source in json.loads(result.stdout)["sources"]}
    assert (result.returncode, fixes["prometheus"], fixes["elasticsearch"]) == (1, None, None)
    assert "X-Scope-OrgID" in fixes["tempo"]
    assert "Check jaeger.url" in fixes["jaeger"]


def test_doctor_tells_of_the_path_that_a_url_lacks(run, era):
    result = run("doctor", prometheus={"url": f"{era.url}/wrong"})
    assert (result.returncode, "FAILED" in result.stdout, "/select/0/prometheus" in result.stdout) == (1, True, True)


def test_backtest_investigates_each_past_incident_as_it_began_and_posts_nothing(run, era, tmp_path):
    with StandIn(lambda _: Reply(200, "ok")) as slack:
        result = run("backtest", "--json", slack={"webhook_url": slack.url})
    flapping, errors = map(json.loads, result.stdout.splitlines())
    assert (flapping["title"], flapping["verdict"], flapping["causes"]) == ("Flapping on catalog", "inconclusive", [])
    assert (errors["title"], errors["verdict"], errors["causes"][0]["service"]) == (
        "Errors on gateway",
        "root_cause",
        "payment",
    )
    assert errors["fired_at"] == f"{era.at(600):%Y-%m-%dT%H:%M:%SZ}"
    assert "firing already: DiskFilling." in result.stderr
    assert (slack.requests, list(tmp_path.glob("*.db"))) == ([], [])

    assert json.loads(replay(errors["recording"]).model_dump_json()) == errors
    saved = {file.name: file.read_text() for file in tmp_path.glob("backtests/*/*Errors/*.json")}
    assert json.loads(saved["manifest.json"])["problem"]["window"]["end"] == f"{era.at(640):%Y-%m-%dT%H:%M:%SZ}"
    assert "ann@" not in saved["alert.json"]


def test_backtest_takes_a_past_alerts_rule_from_vmalert_and_not_a_namesakes(run, tmp_path):
    queries = [f'up{{service="{service}"}} == 0' for service in ("payment", "catalog")]
    rules = [{"name": "Flapping", "query": query} for query in queries]
    with StandIn(lambda _: Reply(200, {"status": "success", "data": {"groups": [{"rules": rules}]}})) as vmalert:
        run("backtest", "--alert", "Flapping", vmalert={"url": vmalert.url})
    (manifest,) = tmp_path.glob("backtests/*/*/manifest.json")
    assert json.loads(manifest.read_text())["problem"]["rule"]["expression"] == queries[1]


@pytest.mark.parametrize(
    ("arguments", "printed", "told"),
    [
        (["--limit", "1"], "Errors on gateway: root cause", "the latest 1 of 2 incidents"),
        (["--alert", "Slow"], "Slow on gateway: root cause", "1 incident: 1 with a root cause"),
        (["--alert", "Never"], "", "No alert began to fire"),
    ],
)
def test_backtest_can_be_narrowed(run, arguments, printed, told):
    result = run("backtest", *arguments)
    assert (result.returncode, result.stdout.count(" UTC  ")) == (0, int(bool(printed)))
    assert printed in result.stdout
    assert told in result.stderr


@pytest.mark.parametrize(
    ("arguments", "settings", "error"),
    [
        (["--since", "last week"], {}, "--since: 'last week' is not a time"),
        (["--since", "1h"], {}, "expected a time before --until"),
        ([], {"prometheus": None}, "past alerts are read from Prometheus"),
        ([], {"prometheus": {"url": f"http://{free_address()}", "retries": 0}}, "Prometheus could not be reached"),
    ],
)
def test_backtest_says_what_is_wrong(run, arguments, settings, error):
    result = run("backtest", *arguments, **settings)
    assert (result.returncode, error in result.stderr) == (2, True)
