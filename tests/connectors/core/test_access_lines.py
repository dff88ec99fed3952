"""The request in an access line, in each server's default format."""

import json

import pytest

from connectors.core.masking import Masker
from connectors.core.parsing.logs.reading import holds_any
from connectors.core.parsing.otlp_tables import logs_table
from connectors.search.layouts import combined
from connectors.search.lines import LogDocument
from investigator.analysis.gather.conventions import shipped_conventions
from tests.support.log_samples import EPOCH, record

COMMON = '10.0.0.4 - - [01/Mar/2026:12:00:00 +0000] "POST /pay/17?x=1 HTTP/1.1" 503 148'
COMBINED = f'{COMMON} "-" "curl/8.5.0"'
HAPROXY = "10.0.0.4:5123 [01/Mar/2026:12:00:00.120] web~ be_ledger/{} 217 - - {} 1/1/0/0/0 0/0 {{a}} " + (
    '"POST /pay/17 HTTP/1.1"'
)
ENVOY = '[2026-03-01T12:00:00.120Z] "POST /pay/17 HTTP/1.1" 503 {} 0 91 250 - "-" "curl/8" "a-b" "shop" "10.0.3.7:80"'
CLUSTER = "outbound|80||ledger.shop.svc.cluster.local"
ROUTE = "POST /pay/{id}"

UNTIMED = {
    "nginx": COMBINED,
    "nginx in Docker": f'{COMBINED} "-"',
    "apache": COMMON,
    "apache with bytes in and out": f"{COMBINED} 412 377",
    "a last number in no known unit": f"{COMBINED} 250000",
    "php's own server": "[Sun Mar  1 12:00:00 2026] 10.0.0.4:5123 [503]: POST /pay/17",
    **{
        said: json.dumps({"msg": said, "method": "POST", "path": "/pay/17", "status": 503})
        for said in ("outgoing response", "handler called", "request to /pay/17 failed", "API request")
    },
    "uvicorn": 'INFO:     10.0.0.4:5123 - "POST /pay/17 HTTP/1.1" 503 Service Unavailable',
    "werkzeug": '10.0.0.4 - - [01/Mar/2026 12:00:00] "\x1b[35m\x1b[1mPOST /pay/17 HTTP/1.1\x1b[0m" 503 -',
    "php-fpm": '10.0.0.4 -  01/Mar/2026:12:00:00 +0000 "POST /pay/17" 503',
    "in a message": json.dumps({"level": "info", "message": COMMON}),
    "no known unit": json.dumps({"msg": "done", "method": "POST", "path": "/pay/17", "status": 503, "duration": 250}),
}
TIMED = {
    "nginx": f"{COMBINED} 0.250 0.249",
    "nginx, named": f'{COMBINED} rt=0.250 uct="0.001"',
    "ingress-nginx": f"{COMBINED} 412 0.250 [shop-ledger-80] [] 10.0.3.7:80 148 0.249 503 c3f5",
    "puma": f"{COMMON} 0.2500",
    "traefik": f'{COMBINED} 7 "ledger@docker" "http://10.0.3.7:80" 250ms',
    "haproxy": HAPROXY.format("s1 0/0/1/249/250 503", "----"),
    "envoy": ENVOY.format("-"),
    "istio": ENVOY.format('- via_upstream - "-"') + " inbound|80|| - 10.0.3.7:80 10.0.0.4:5123 - default",
    "morgan dev": "\x1b[0mPOST /pay/17 \x1b[31m503\x1b[0m 250.000 ms - 19\x1b[0m",
    "morgan tiny": "POST /pay/17 503 19 - 250.000 ms",
    "morgan short": "::1 - POST /pay/17 HTTP/1.1 503 - - 250.000 ms",
    "serilog": "[12:00:00 ERR] HTTP POST /pay/17 responded 503 in 250.0000 ms",
    "gin": '[GIN] 2026/03/01 - 12:00:00 | 503 |       250ms |        10.0.0.4 | POST     "/pay/17"',
    "chi": '2026/03/01 12:00:00 "POST http://shop/pay/17 HTTP/1.1" from 10.0.0.4:5123 - 503 19B in 250ms',
    "uwsgi": "[Sun Mar  1 12:00:00 2026] POST /pay/17 => generated 19 bytes in 250 msecs (HTTP/1.1 503) 2 headers",
    "tornado": "[E 260301 12:00:00 web:2344] 503 POST /pay/17 (10.0.0.4) 250.00ms",
    "asp.net": "Request finished HTTP/1.1 POST http://shop/pay/17 - 503 - text/plain;+charset=utf-8 250.0000ms",
    "asp.net 6": "Request finished HTTP/1.1 POST http://shop/pay/17 application/json 19 - 503 0 - 250.0000ms",
    "lograge": "method=POST path=/pay/17 format=json controller=PayController action=create status=503 duration=250.00",
    "logfmt": "level=info msg=served method=POST path=/pay/17 status=503 duration=250ms",
    "nginx json": json.dumps({"request": "POST /pay/17 HTTP/1.1", "status": "503", "request_time": "0.250"}),
    "caddy": json.dumps(
        {"msg": "handled request", "request": {"method": "POST", "uri": "/pay/17"}, "duration": 0.25, "status": 503}
    ),
    "traefik json": json.dumps(
        {"DownstreamStatus": 503, "Duration": 25 * 10**7, "RequestMethod": "POST", "RequestPath": "/pay/17", "msg": ""}
    ),
    "envoy json": json.dumps({"method": "POST", "path": "/pay/17", "response_code": 503, "duration": 250}),
    "pino-http": json.dumps(
        {"msg": "done", "req": {"method": "POST", "url": "/pay/17"}, "res": {"statusCode": 503}, "responseTime": 250}
    ),
}


def access(*records):
    """As the detectors get it, which is after masking."""
    attributes = json.loads(Masker().table(logs_table(records))["attributes"].item() or "{}")
    return {key.removeprefix("access."): value for key, value in attributes.items() if key.startswith("access.")}


@pytest.mark.parametrize("text", UNTIMED.values(), ids=UNTIMED)
def test_the_status_and_the_route(text):
    assert access(record(text)) == {"status": 503, "route": ROUTE}


@pytest.mark.parametrize("text", TIMED.values(), ids=TIMED)
def test_the_duration(text):
    found = access(record(text))
    found.pop("upstream", None)
    assert found == {"status": 503, "route": ROUTE, "microseconds": 250_000}


@pytest.mark.parametrize(
    "text",
    [
        "I, [2026-03-01T12:00:00.120 #7]  INFO -- : [ab] Completed 500 Internal Server Error in 250ms (Views: 1.0ms)",
        "12:00:00.120 request_id=F7 [info] Sent 500 in 250ms",
        json.dumps({"level": 30, "res": {"statusCode": 500}, "responseTime": 250.0, "msg": "request completed"}),
    ],
)
def test_a_line_that_leaves_the_route_to_another(text):
    assert access(record(text)) == {"status": 500, "microseconds": 250_000}


@pytest.mark.parametrize(
    ("text", "upstream", "failure"),
    [
        (HAPROXY.format("<NOSRV> 0/-1/-1/-1/0 503", "SC--"), "be_ledger", "refused"),
        (HAPROXY.format("s1 0/0/0/-1/3001 504", "sH--"), "be_ledger", "timeout"),
        (HAPROXY.format("s1 0/0/0/2/2 502", "----"), "be_ledger", None),
        (HAPROXY.format("<NOSRV> 0/101/-1/-1/101 503", "sQ--"), "be_ledger", "timeout"),
        (HAPROXY.format("s1 0/0/-1/-1/900 503", "CC--"), "be_ledger", "timeout"),
        (HAPROXY.format("s1 0/0/0/-1/9 502", "DH--"), "be_ledger", "refused"),
        (HAPROXY.format("s1 0/0/0/-1/9 502", "PH--"), "be_ledger", None),
        (HAPROXY.format("<NOSRV> -1/-1/-1/-1/0 503", "SC--"), None, "own"),
        (HAPROXY.format("<NOSRV> 0/-1/-1/-1/0 503", "LR--"), None, "own"),
        (ENVOY.format("UF,URX"), "10.0.3.7:80", "refused"),
        (ENVOY.format('UH no_healthy_upstream - "-"') + f" {CLUSTER} - - - - default", CLUSTER, "refused"),
        (ENVOY.format("UO"), "10.0.3.7:80", "own"),
        (ENVOY.format("URX"), "10.0.3.7:80", None),
        (TIMED["traefik"].replace("503", "502"), "ledger@docker", "refused"),
        (TIMED["ingress-nginx"].replace("503", "504"), "shop-ledger-80", "timeout"),
    ],
)
def test_what_a_proxy_says_of_its_upstream(text, upstream, failure):
    found = access(record(text))
    assert (found.get("upstream"), found.get("upstream_failure")) == (upstream, failure)


@pytest.mark.parametrize(
    "text",
    [
        'DEBUG http://ledger:80 "GET /pay HTTP/1.1" 500 19',
        'INFO HTTP Request: GET http://ledger/pay "HTTP/1.1 500 Internal Server Error"',
        json.dumps({"msg": "called", "method": "GET", "url": "http://ledger/pay", "status": 500}),
        json.dumps({"msg": "job ended", "status": 200, "duration_ms": 3}),
        'Started GET "/pay" for 10.0.0.4',
        "order moved to status=300",
        "Sent 512 bytes in 3ms",
        "outbound request method=GET path=/pay status=500",
        *(
            json.dumps({"msg": "done", "method": "GET", "path": "/pay", "status": 500} | more)
            for more in (
                {"msg": "outgoing request finished"},
                {"msg": "Upstream call failed"},
                {"msg": "request to ledger failed"},
                {"msg": "called ledger"},
                {"direction": "outbound"},
                {"span": {"kind": "CLIENT"}},
                {"logger": "System.Net.Http.HttpClient.Ledger"},
                {"target_service": "ledger"},
                {"endpoint": "https://pay.example.com/charges"},
            )
        ),
        "Completed 500 jobs in 250ms",
        "GET https://pay.example.com/charges 503 250ms",
        json.dumps({"msg": "got", "StatusCode": 503, "Uri": "http://ledger/pay", "RequestPath": "/cart"}),
    ],
)
def test_calls_and_other_numbers_are_no_requests(text):
    assert access(record(text)) == {}


def test_a_secret_in_the_path_is_masked_in_the_route():
    assert "ada@" not in access(record('"GET /users/ada@example.com?token=abc HTTP/1.1" 200 1'))["route"]


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ('"GET /patients/17/lovelace HTTP/1.1" 200 1', r"/patients/\d+/\w+"),
        ("level=info msg=served method=GET path=/invite/lovelace status=200", r"path=\S+"),
        (f'"GET /{"a" * 108}/lovelace@example.com HTTP/1.1" 200 1', None),
    ],
    ids=["with an id", "by its field", "cut short"],
)
def test_the_route_shows_nothing_that_is_masked_in_its_line(text, pattern):
    masker = Masker("key", {"own": pattern} if pattern else None)
    masked = masker.table(logs_table([record(text)]))
    assert json.loads(masked["attributes"].item())["access.route"].startswith("GET ")
    assert "lovelace" not in str(masked.rows())
    assert masker.table(masked).equals(masked)


@pytest.mark.parametrize(
    "text",
    [
        f'{COMBINED} "203.0.113.9:50123"',
        json.dumps({"msg": "done", "serviceName": "ledger-api", "method": "GET", "path": "/", "status": 502}),
    ],
    ids=["the client's address", "the program's own name"],
)
def test_these_are_no_upstreams(text):
    found = access(record(text))
    assert "status" in found
    assert "upstream" not in found


def test_a_request_of_over_a_minute():
    assert access(record(TIMED["gin"].replace("250ms", "1m30s")))["microseconds"] == 90 * 10**6


def test_the_two_lines_of_asp_nets_console():
    texts = ("info: Microsoft.AspNetCore.Hosting.Diagnostics[2]", f"      {TIMED['asp.net']}")
    expected = {"status": 503, "route": ROUTE, "microseconds": 250_000}
    assert access(*(record(text, n) for n, text in enumerate(texts))) == access(record("\n".join(texts))) == expected


def test_a_phrase_is_not_found_in_what_the_reader_added():
    assert not logs_table([record(COMMON)]).select(holds_any(["status"])).item()


def test_a_line_that_the_shipper_took_apart():
    fields = {"http.response.status_code": 503, "http.request.method": "POST", "url.original": "/pay/17"}
    fields |= {"event.duration": 25 * 10**7, "service.name": "ledger"}
    document = LogDocument(("logs", "1"), EPOCH, fields, combined(shipped_conventions().logs))
    assert access(document.to_otlp(document.service())) == {"status": 503, "route": ROUTE, "microseconds": 250_000}
