"""What access lines, a proxy's errors and a database's lines show with no other telemetry."""

import json

import msgspec
import pytest

from connectors.core.telemetry import otlp
from connectors.core.telemetry.tables import Severity, SpanKind, to_nanoseconds
from investigator import investigate
from investigator.analysis.detect.detectors import detect
from investigator.analysis.gather.recording import unpack
from investigator.domain.alert import Delivery
from investigator.domain.finding import FindingType
from investigator.domain.settings import Settings
from investigator.engine.api import investigate_alerts
from tests.analysis.detect.views import line, span, view_of
from tests.connectors.loki_stand_in import Pushed, loki
from tests.support.shop import ALERT, Shop, alert_body, at, during, top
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
        ("http://unix:/run/stock.sock:/pay", "stock"),
    ],
)
def test_an_upstream_goes_by_its_host_and_not_by_the_path(upstream, name):
    lines = writes(FRONT, [served()], [REFUSED.replace("http://10.0.3.7:8080/pay", upstream)])
    assert found_in([*lines, line("stock", "INFO started")])[FindingType.REFUSED_CALLS].subject.name == name


def refused_at(upstream):
    return writes(FRONT, [served()], [REFUSED.replace("http://10.0.3.7:8080/pay", upstream), served(502)])


def on_host(lines, name):
    for group in lines:
        group.resource.attributes += otlp.from_dict({"host.name": name})
    return lines


@pytest.mark.parametrize(
    ("upstream", "address"),
    [
        ("fastcgi://127.0.0.1:9000", "127.0.0.1:9000"),
        ("http://[::1]:9000/pay", "[::1]:9000"),
        ("http://localhost:9000/pay", "localhost:9000"),
        ("fastcgi://unix:/run/php/fpm.sock:", "fpm.sock"),
    ],
)
def test_a_local_upstream_is_part_of_its_service(tmp_path, upstream, address):
    report = report_on(tmp_path, refused_at(upstream), **{"calls.csv": f"caller,callee\n{FRONT},db\n"})
    assert [(cause.service, cause.kind) for cause in report.causes] == [(FRONT, "crash")]
    assert f"own local upstream at {address}" in report.summary.what


@pytest.mark.parametrize(
    ("said", "host", "cause"),
    [
        ("[INFO] Listening at: http://127.0.0.1:9000 (7)", "a", "ledger"),
        ("ledger listening on port 9000", "a", "ledger"),
        ("ledger listening on port 9000", "b", FRONT),
        ("ledger listening on port 19000", "a", FRONT),
    ],
)
def test_a_local_upstream_is_the_service_that_listens_there(said, host, cause):
    lines = on_host(refused_at("http://127.0.0.1:9000/pay"), "a") + on_host([line("ledger", said)], host)
    assert found_in(lines)[FindingType.REFUSED_CALLS].subject.name == cause


@pytest.mark.parametrize(("upstream", "scraped"), [("127.0.0.1:9000", "localhost:9000"), ("10.0.3.7:80",) * 2])
def test_an_upstream_is_the_service_that_is_scraped_there(tmp_path, upstream, scraped):
    metrics = f"time,service,instance,signal,value\n{at(0).isoformat()},ledger,{scraped},cpu_cores,1\n"
    assert top(report_on(tmp_path, refused_at(f"http://{upstream}/"), **{"metrics.csv": metrics}))[1] == "ledger"


def test_a_local_upstream_is_the_service_whose_spans_have_its_port():
    answered = span(1, None, "ledger", 0, 9, SpanKind.SERVER, server_port=9000)
    findings, _ = detect(view_of([answered], refused_at("http://127.0.0.1:9000/")))
    assert [found.subject.name for found in findings if found.check == FindingType.REFUSED_CALLS] == ["ledger"]


BUFFERED = '2026/03/01 12:00:00 [warn] 7#7: *9 a response is buffered to a temporary file, upstream: "{}", host: "shop"'


@pytest.mark.parametrize(
    ("name", "said", "calls", "cause"),
    [
        ("edge-nginx", "started", "", "upstream of edge-nginx"),
        ("edge-nginx", "started", "edge-nginx,ledger\n", "ledger"),
        ("edge", BUFFERED.format("http://10.0.3.7:80/pay"), "", "upstream of edge"),
        ("edge-nginx", BUFFERED.format("fastcgi://127.0.0.1:9000"), "", "edge-nginx"),
        ("ledger", "started", "", "ledger"),
    ],
    ids=["by its name", "its only callee", "by its error log", "with its program beside it", "no proxy"],
)
def test_a_500_in_a_proxys_common_log_was_passed_on(tmp_path, name, said, calls, cause):
    files = {"alert.json": json.dumps(alert_body(name)), "calls.csv": f"caller,callee\n{calls}"}
    report = report_on(tmp_path, [line(name, said), *writes(name, [served()], [served(500)])], **files)
    assert top(report)[1] == cause
    assert cause == name or top(report)[2] == "unknown"


@pytest.mark.parametrize("callee", ["ledger", "orders-db"])
def test_logging_only_requests_makes_no_proxy(tmp_path, callee):
    calls = {"calls.csv": f"caller,callee\n{FRONT},{callee}\n"}
    assert top(report_on(tmp_path, writes(FRONT, [served()], [served(500)]), **calls))[1] == FRONT


@pytest.mark.parametrize(("status", "cause"), [(500, "ledger"), (200, "upstream of nginx")])
def test_the_lines_of_the_service_behind_a_proxy_say_whose_500_it_is(tmp_path, status, cause):
    lines = writes("nginx", [served()], [served(500)]) + writes("ledger", [served()], [served(status)])
    report = report_on(tmp_path, lines, **{"alert.json": json.dumps(alert_body("nginx"))})
    assert [found.service for found in report.causes] == [cause]


def test_nodes_error_with_a_name_is_quoted_once():
    texts = ("DOMException [TimeoutError]: too late", "    at run (node:internal/timers:5:1)")
    assert view_of(lines=[line("web", text) for text in texts]).lines.quote(0) == f'"{texts[0]}"'


def through_haproxy(backend, status=200, milliseconds=2, state="----"):
    timers = f"0/0/0/{milliseconds}/{milliseconds}"
    head = f"10.0.0.4:5123 [01/Mar/2026:12:00:00.120] web {backend}/s1"
    return f'{head} {timers} {status} 9 - - {state} 1/1/0/0/0 0/0 "GET / HTTP/1.1"'


def test_what_a_proxy_cannot_reach_comes_before_what_it_passes_on():
    usual, during = [through_haproxy("app"), through_haproxy("ledger")], [through_haproxy("app", 500)]
    found = found_in(writes(FRONT, usual, [*during, through_haproxy("ledger", 503, state="SC--")]))
    assert found[FindingType.REFUSED_CALLS].subject.name == "ledger"


@pytest.mark.parametrize("with_metrics", [False, True])
@pytest.mark.parametrize(("usual", "cause"), [(300, (FRONT, "config")), (20, ("ledger",))])
def test_a_timeout_below_what_was_answered_before_is_the_proxys_setting(tmp_path, usual, cause, with_metrics):
    quick, cut = through_haproxy("ledger"), through_haproxy("ledger", 504, 100, "sH--")
    texts = {
        second: [quick, through_haproxy("ledger", 200, usual) if second < ONSET else cut]
        for second in range(0, ALERT, 4)
    }
    rows = (f"{at(now).isoformat()},{FRONT},,error_ratio,{0.5 * (now >= ONSET)}\n" for now in range(0, ALERT, 15))
    files = {"metrics.csv": "time,service,instance,signal,value\n" + "".join(rows)} if with_metrics else {}
    lines = [line(FRONT, text, second) for second, both in texts.items() for text in both]
    report = report_on(tmp_path, lines, **files)
    assert top(report)[1 : 1 + len(cause)] == cause


@pytest.mark.parametrize(
    "during",
    [
        [through_haproxy("ledger"), through_haproxy("ledger", 503, 100, "CQ--")],
        [through_haproxy("ledger"), through_haproxy("ledger", 503, 100, "sC--")],
        [through_haproxy("ledger", 504, 100, "sH--")] * 2,
    ],
    ids=["the client gives up", "no connection", "the quick ones hang too"],
)
def test_slow_answers_before_do_not_make_every_timeout_a_setting(tmp_path, during):
    usual = [through_haproxy("ledger"), through_haproxy("ledger", 200, 300)]
    lines = [line(FRONT, text, second) for second in range(0, ALERT, 4) for text in (usual, during)[second >= ONSET]]
    assert top(report_on(tmp_path, lines))[1] == "ledger"


@pytest.mark.parametrize("prefix", ["", "[WARNING]  (7) : "])
@pytest.mark.parametrize(
    ("reason", "check"),
    [
        ('Layer4 connection problem, info: "Connection refused"', FindingType.REFUSED_CALLS),
        ("Layer7 timeout", FindingType.UNANSWERED_CALLS),
        ('Layer7 wrong status, code: 500, info: "Internal Server Error"', FindingType.ERRORS),
    ],
)
def test_a_server_that_fails_its_check_is_not_haproxys_fault(tmp_path, prefix, reason, check):
    down = f"{prefix}Server be_ledger/s1 is DOWN, reason: {reason}, check duration: 2ms. 1 active and 0 backup servers"
    usual = through_haproxy("be_ledger")
    lines = [*writes(FRONT, [usual], [usual, down]), line("ledger", "INFO started")]
    assert found_in(lines)[check].subject.name == "ledger"
    assert top(report_on(tmp_path, lines))[1] == "ledger"


def test_a_traced_program_that_logs_only_requests_is_no_proxy(tmp_path):
    Shop([during(FRONT, share=0.5, error="KeyError")], signals=("traces",)).write(tmp_path)
    report = report_on(tmp_path, writes(FRONT, [served()], [served(500)]))
    assert [cause.service for cause in report.causes] == [FRONT]


FPM = '[01-Mar-2026 12:00:00] WARNING: [pool www] child 7 said into stderr: "{}"'
PHP = (
    "PHP Fatal error:  Uncaught TypeError: no rate in /app/Tax.php:7",
    "Stack trace:",
    "#0 /app/a.php(3): tax()",
    "#1 {main}",
)


@pytest.mark.parametrize(
    ("texts", "exception"),
    [
        ([FPM.format(text) for text in (f"NOTICE: PHP message: {PHP[0]}", *PHP[1:])], "TypeError: no rate"),
        ([*PHP, "", "Next App\\NoTax: none in /app/a.php:4", *PHP[1:]], "TypeError: no rate"),
        (
            ["E, [2026-03-01T12:00:00.1 #7] ERROR -- : no rate (Billing::NoRate)", "a.rb:3:in `rate'"],
            "Billing::NoRate: no rate",
        ),
        (
            [
                "Internal Server Error: /pay/",
                "Traceback (most recent call last):",
                '  File "a.py", line 3, in pay',
                "KeyError: 1",
            ],
            "KeyError: 1",
        ),
        (["[ioredis] Unhandled error event: Error: no route", "    at connect (node:net:16:1)"], "Error: no route"),
    ],
    ids=["through PHP-FPM", "PHP's chain", "Ruby's logger", "Django", "ioredis"],
)
def test_these_lines_are_one_error(texts, exception):
    lines = view_of(lines=[line("web", text) for text in texts]).lines
    assert (len(lines), lines.exception(0), lines.severity[0] >= Severity.ERROR) == (1, exception, True)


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
