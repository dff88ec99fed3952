"""What access lines, a proxy's errors and a database's lines show with no other telemetry."""

import json

import msgspec
import pytest

from connectors.core.telemetry import otlp
from connectors.core.telemetry.tables import to_nanoseconds
from investigator import investigate
from investigator.analysis.detect.detectors import detect
from investigator.analysis.gather.recording import unpack
from investigator.domain.alert import Delivery
from investigator.domain.finding import FindingType
from investigator.domain.settings import Settings
from investigator.engine.api import investigate_alerts
from tests.analysis.detect.views import line, view_of
from tests.connectors.loki_stand_in import Pushed, loki
from tests.support.shop import ALERT, alert_body, at, top
from tests.support.stand_in import StandIn

FRONT = alert_body()["alerts"][0]["labels"]["service"]
ONSET = ALERT - 120
REFUSED = (
    "2026/03/01 12:00:00 [error] 7#7: *9 connect() failed (111: Connection refused) while connecting to upstream, "
    'client: 10.0.0.4, server: _, request: "POST /pay HTTP/1.1", upstream: "http://10.0.3.7:8080/pay", host: "shop"'
)


def served(status=200, seconds=0.02, path="/pay"):
    return f'10.0.0.4 - - [01/Mar/2026:12:00:00 +0000] "POST {path} HTTP/1.1" {status} 9 "-" "curl/8" {seconds:.3f}'


def through_envoy(status, cluster):
    return f'[2026-03-01T12:00:00Z] "GET / HTTP/1.1" {status} - via_upstream - "-" 0 9 2 1 "-" "a" "b" "c" {cluster} -'


def through_nginx(status=200, seconds=0.02, upstream="shop-ledger-80"):
    return f"{served(status).rpartition(' ')[0]} 412 {seconds:.3f} [{upstream}] [] 10.0.3.7:80 9 0.001 {status} c3f5"


def writes(service, usual, during, every=4):
    """After the onset, every other time it writes the lines of `during`."""
    return [
        line(service, text, second)
        for second in range(0, ALERT + 30, every)
        for text in (during if second >= ONSET and second // every % 2 else usual)
    ]


def found_in(lines):
    findings, gaps = detect(view_of(lines=lines))
    assert not gaps
    return {finding.check: finding for finding in findings}


def report_on(folder, lines, **files):
    (folder / "alert.json").write_text(json.dumps(alert_body()))
    (folder / "logs.jsonl").write_bytes(msgspec.json.encode(otlp.LogsData(lines)))
    for name, text in files.items():
        (folder / name).write_text(text)
    return investigate(folder)


def test_5xx_at_the_level_info_name_the_service(tmp_path):
    lines = writes(FRONT, [f"INFO: {served()}"], [f"INFO: {served(503)}"])
    report = report_on(tmp_path, lines)
    assert top(report)[:2] == ("root_cause", FRONT)
    assert "fails POST /pay in 19 of" in report.summary.what


def test_a_live_store_gives_the_true_share_though_its_errors_are_fetched_too(tmp_path):
    statuses = {second: 500 if second >= ONSET and second % 4 == 0 else 200 for second in range(0, ALERT, 2)}
    pushed = [Pushed({"app": FRONT}, to_nanoseconds(at(second)), served(code)) for second, code in statuses.items()]
    alerts = Delivery.model_validate(alert_body()).alerts
    with StandIn(loki(pushed)) as store:
        result = investigate_alerts("test", alerts, Settings(loki={"url": store.url}))
    probed = [record for probe in result.recording.manifest.probes for record in probe.queries]
    assert any(record.query.picked and record.rows for record in probed)
    assert "fails POST /pay in 30 of 60 logged requests" in result.report.summary.affected
    unpack(result.recording.pack(), tmp_path / "saved")
    assert investigate(tmp_path / "saved").summary == result.report.summary


def test_one_slow_route_is_found_among_others():
    lines = writes("ledger", [served(), served(path="/list")], [served(seconds=2), served(path="/list")])
    slow = found_in(lines)[FindingType.LATENCY]
    assert (slow.operation, slow.level, slow.added) == ("POST /pay", 2, 1.98)


def test_a_scanner_that_is_turned_away_is_no_fault():
    assert FindingType.REJECTIONS not in found_in(writes("ledger", [served()], [served(), served(403, path="/.env")]))


def test_rejections_keep_their_status():
    assert found_in(writes("ledger", [served()], [served(429)]))[FindingType.REJECTIONS].error == "HTTP 429"


@pytest.mark.parametrize(
    ("usual", "during"),
    [
        ([served()], [served(404)]),
        ([served(), served(500)], [served(), served(500)]),
        ([served()], [served(), served(seconds=2, path="/export")]),
        ([served()], [served(), served(503, path="/healthz")]),
        ([served()], [served(), served(503, path="/").replace("curl/8", "kube-probe/1.34")]),
        ([through_envoy(200, "inbound|80||")], [through_envoy(503, "PassthroughCluster")]),
        ([served(404)], [served(500)]),
    ],
    ids=["a crawler", "standing errors", "a slow route", "a probe", "a probe of /", "a call", "only failures"],
)
def test_these_give_no_rate_of_errors_and_no_latency(usual, during):
    found = found_in(writes("ledger", usual, during))
    assert found.keys() <= {FindingType.NEW_LOG, FindingType.ERROR_LOG}


@pytest.mark.parametrize("path", ["/healthcare-plans", "/orders/17/ready"])
def test_a_route_is_no_probe_for_one_word_in_it(path):
    assert FindingType.ERRORS in found_in(writes("ledger", [served(path=path)], [served(500, path=path)]))


def test_a_log_of_failures_only_still_shows_new_ones():
    failed = json.dumps({"level": "warn", "msg": "request gave up", "path": "/pay", "status": 503})
    assert FindingType.NEW_LOG in found_in(writes("ledger", ["INFO paid"], [failed]))


@pytest.mark.parametrize("during", [through_nginx(500), through_nginx(seconds=2)], ids=["errors", "latency"])
@pytest.mark.parametrize(("others", "cause"), [([line("ledger", "INFO started")], "ledger"), ([], "shop-ledger-80")])
def test_what_a_proxy_passes_on_is_its_upstreams(tmp_path, during, others, cause):
    assert top(report_on(tmp_path, writes(FRONT, [through_nginx()], [during]) + others))[1] == cause


@pytest.mark.parametrize(
    ("upstream", "status", "error"),
    [
        ("127.0.0.1:9000", 500, "INFO paid"),
        ("10.0.3.7:80", 500, "[alert] 7#7: *9 512 worker_connections are not enough while connecting to upstream"),
        ("10.0.3.7:80", 502, REFUSED.replace("111: Connection refused", "99: Cannot assign requested address")),
    ],
    ids=["its own host", "no connections left", "no ports left"],
)
def test_a_proxys_own_failure_is_not_its_upstreams(upstream, status, error):
    lines = writes(FRONT, [through_nginx(upstream=upstream)], [through_nginx(status, upstream=upstream), error])
    assert {finding.subject.name for finding in detect(view_of(lines=lines))[0]} == {FRONT}


def test_a_bare_502_does_not_show_a_callee_that_still_answers_to_be_down(tmp_path):
    lines = writes(FRONT, [served()], [served(502)]) + writes("ledger", [served()], [served()])
    assert top(report_on(tmp_path, lines, **{"calls.csv": f"caller,callee\n{FRONT},ledger\n"}))[1] == FRONT


def test_the_exception_leads_and_not_the_status(tmp_path):
    thrown = "NOTICE: PHP message: PHP Fatal error:  Uncaught TypeError: no rate in /app/Tax.php:7"
    report = report_on(tmp_path, writes(FRONT, [served()], [served(500), thrown]))
    assert top(report) == ("root_cause", FRONT, "code")
    assert "TypeError: no rate" in report.summary.what


@pytest.mark.parametrize(
    "error",
    [
        REFUSED,
        "[Sun Mar 01 12:00:00 2026] [proxy:error] [pid 7] (111)Connection refused: AH00957: http: attempt to connect"
        " to 10.0.3.7:8080 (*) failed",
        json.dumps({"level": "error", "msg": "dial tcp 10.0.3.7:8080: connect: connection refused", "status": 502}),
    ],
    ids=["nginx", "apache", "caddy"],
)
def test_a_refused_upstream_is_the_cause_and_not_the_proxy(tmp_path, error):
    report = report_on(tmp_path, writes(FRONT, [served()], [error, served(502)]))
    assert top(report) == ("root_cause", "10.0.3.7:8080", "crash")


@pytest.mark.parametrize(("callees", "cause"), [(["ledger"], "ledger"), (["ledger", "stock"], "10.0.3.7:8080")])
def test_a_call_graph_may_say_whose_address_it_is(tmp_path, callees, cause):
    calls = "caller,callee\n" + "".join(f"{FRONT},{callee}\n" for callee in callees)
    report = report_on(tmp_path, writes(FRONT, [served()], [REFUSED]), **{"calls.csv": calls})
    assert top(report)[1:] == (cause, "crash")


@pytest.mark.parametrize(
    ("upstream", "name"),
    [
        ("http://10.0.3.7:8080/stock", "10.0.3.7:8080"),
        ("http://stock:8080/pay", "stock"),
        ("fastcgi://unix:/run/php/fpm.sock:", "fpm.sock"),
    ],
)
def test_an_upstream_goes_by_its_host_and_not_by_the_path(upstream, name):
    lines = writes(FRONT, [served()], [REFUSED.replace("http://10.0.3.7:8080/pay", upstream)])
    assert found_in([*lines, line("stock", "INFO started")])[FindingType.REFUSED_CALLS].subject.name == name


def test_a_502_that_the_upstream_gave_itself_does_not_show_it_to_be_down():
    usual, failed = (f'{served(status).rpartition(" ")[0]} 7 "ledger@docker" "http://a" 2ms' for status in (200, 502))
    at_the_proxy = writes(FRONT, [usual], [failed])
    assert FindingType.REFUSED_CALLS in found_in([*at_the_proxy, line("ledger", "INFO started")])
    assert FindingType.REFUSED_CALLS not in found_in(at_the_proxy + writes("ledger", [served()], [served(502)]))


def test_a_backend_is_known_by_its_name(tmp_path):
    text = '10.0.0.4:5123 [01/Mar/2026:12:00:00.120] web be_ledger/{} 9 - - {} 1/1/0/0/0 0/0 "GET / HTTP/1.1"'
    lines = writes(FRONT, [text.format("s1 0/0/0/2/2 200", "----")], [text.format("s1 0/0/-1/-1/0 503", "SC--")])
    assert top(report_on(tmp_path, [*lines, line("ledger", "INFO started")])) == ("root_cause", "ledger", "crash")


def test_an_address_does_not_compete_with_a_service_that_is_in_trouble(tmp_path):
    lines = writes(FRONT, [served()], [REFUSED]) + writes("ledger", ["INFO paid"], ["FATAL out of memory"])
    report = report_on(tmp_path, lines)
    assert [cause.service for cause in report.causes] == ["ledger", FRONT]


def test_after_a_change_to_the_proxy_the_address_may_be_wrong(tmp_path):
    change = json.dumps({"time": at(ONSET - 10).isoformat(), "service": FRONT, "type": "config"})
    report = report_on(tmp_path, writes(FRONT, [served()], [REFUSED]), **{"changes.jsonl": change})
    assert report.causes[0].service == FRONT
    assert report.causes[0].kind != "code"


@pytest.mark.parametrize("error", ["ERROR connect ECONNREFUSED 10.0.3.7:8080", served(502)])
def test_a_failed_call_to_no_known_callee_is_no_fault_in_the_code(tmp_path, error):
    report = report_on(tmp_path, writes(FRONT, [served()], [error]))
    assert top(report)[1:] == (FRONT, "unknown")
    assert "roll" not in report.summary.next_step


def test_lock_waits_in_the_databases_log(tmp_path):
    parts = (
        "LOG:  process 41 still waiting for ShareLock on transaction 735 after 1000.061 ms",
        "DETAIL:  Process holding the lock: 40. Wait queue: 41.",
        'CONTEXT:  while updating tuple (0,1) in relation "invoices"',
    )
    waits = writes("db", [], [f"2026-03-01 12:00:00.120 UTC [41] {part}" for part in parts])
    report = report_on(tmp_path, writes(FRONT, [served()], [served(500, 5)]) + waits)
    assert top(report) == ("root_cause", "db", "database")
    assert "queue for a lock on invoices" in report.summary.what


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[Sun Mar 01 23:59:59 2026]", "[Mon Mar 02 00:00:00 2026]"),
        ("28-Feb-2026 23:59:59.120", "01-Mar-2026 00:00:00.120"),
        ("Saturday, February 28, 2026 11:59:59 AM", "Sunday, March 1, 2026 12:00:00 PM"),
        ("2026-03-29 01:59:59 CET", "2026-03-29 03:00:00 CEST"),
    ],
)
def test_a_date_in_words_is_no_part_of_a_template(before, after):
    texts = (f"{before} no script", f"{after} no script", f"{after} no POST")
    first, second, other = view_of(lines=[line("web", text, n) for n, text in enumerate(texts)]).lines.template
    assert first == second != other
