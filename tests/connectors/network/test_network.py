"""Checks of targets, on loopback servers. No name is really looked up."""

import socket
import ssl
import threading
import time
from base64 import b64encode
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from pydantic import ValidationError

from connectors.core.telemetry.inspections import TargetInspection
from connectors.network.connector import TargetChecker
from connectors.network.settings import TargetSettings
from tests.connectors.raw_server import raw_server, stay_silent
from tests.servers.network import free_port
from tests.support.stand_in import Reply, StandIn

NOW = datetime.now(UTC).replace(microsecond=0)
DAY = timedelta(days=1)
OURS, STRANGER = trustme.CA(), trustme.CA()


def inspect(check, url, resolve=lambda _: ["127.0.0.1"], timeout_seconds=20, **settings):
    target = TargetSettings(url=url, timeout_seconds=timeout_seconds, **settings)
    found = TargetChecker({"pay": target}, resolve).inspect(TargetInspection(target="pay", check=check))
    assert (found.observation is None) != (found.reason is None)
    return found


def failing(code):
    def resolve(_):
        raise socket.gaierror(code, "no")

    return resolve


@pytest.fixture
def ca_file(tmp_path):
    OURS.cert_pem.write_to_path(tmp_path / "ca.pem")
    return tmp_path / "ca.pem"


@contextmanager
def https(issuer=OURS, name="pay.test", begins=-10, ends=30.5):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert(name, not_before=NOW + begins * DAY, not_after=NOW + ends * DAY).configure_cert(context)

    def talk(plain):
        with context.wrap_socket(plain, server_side=True) as connection:
            connection.recv(4096)
            connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")

    with raw_server(talk) as port:
        yield f"https://pay.test:{port}"


@pytest.mark.parametrize(
    ("resolve", "healthy", "summary"),
    [
        (lambda _: ["127.0.0.1"], True, "pay.test resolves to 127.0.0.1"),
        (failing(socket.EAI_NONAME), False, "pay.test does not resolve"),
    ],
)
def test_a_resolvers_answer_is_an_observation(resolve, healthy, summary):
    found = inspect("dns", "https://pay.test", resolve).observation
    assert (found.healthy, found.summary) == (healthy, summary)


def test_a_resolver_that_fails_or_hangs_is_a_reason():
    assert "resolver failed" in inspect("dns", "https://pay.test", failing(socket.EAI_AGAIN)).reason
    done = threading.Event()
    assert inspect("dns", "https://pay.test", lambda _: done.wait(), 0.1).reason == "timed out after 0.1 s"
    done.set()


def test_a_missing_name_counts_only_in_the_dns_check():
    assert "does not resolve" in inspect("tcp", "https://pay.test", failing(socket.EAI_NONAME)).reason


def test_an_address_is_not_looked_up():
    assert inspect("dns", "tcp://[::1]:80", failing(socket.EAI_NONAME)).observation.healthy


def test_connects_to_the_first_address_that_accepts():
    with raw_server(stay_silent) as port:
        found = inspect("tcp", f"tcp://pay.test:{port}", lambda _: ["::1", "127.0.0.1"]).observation
    assert found.healthy
    assert found.summary.startswith(f"pay.test:{port} accepts a connection in ")


@pytest.mark.parametrize("check", ["tcp", "tls", "http"])
def test_a_refusal_is_a_reason(check):
    assert inspect(check, f"https://pay.test:{free_port()}").reason == "could not be reached: connection refused"


def test_only_listed_targets_and_their_own_checks():
    with StandIn(lambda _: Reply()) as server:
        assert (
            TargetChecker({}).inspect(TargetInspection(target=server.url, check="http")).reason
            == "is not a listed target"
        )
        assert "no http check" in inspect("http", server.url.replace("http", "tcp")).reason
    assert server.requests == []


@pytest.mark.parametrize(
    ("certificate", "healthy", "words"),
    [
        ({"ends": 30.5}, True, "is valid, with 30 days left"),
        ({"ends": -1}, False, "expired at"),
        ({"ends": -1, "issuer": STRANGER}, False, "expired at"),
        ({"ends": 30, "begins": 1}, False, "is not valid until"),
        ({"ends": 30, "name": "other.test"}, False, "is for another name"),
    ],
)
def test_a_certificate_is_an_observation(ca_file, certificate, healthy, words):
    with https(**certificate) as url:
        found = inspect("tls", url, ca_file=ca_file).observation
    assert (found.healthy, found.expires) == (healthy, NOW + certificate["ends"] * DAY)
    assert words in found.summary


@pytest.mark.parametrize(("check", "name"), [("tls", "pay.test"), ("tls", "other.test"), ("http", "pay.test")])
def test_an_unknown_ca_is_a_reason(ca_file, check, name):
    with https(STRANGER, name) as url:
        assert "set ca_file" in inspect(check, url, ca_file=ca_file).reason


def test_http_over_tls(ca_file):
    with https() as url:
        assert "HTTP 204" in inspect("http", url, ca_file=ca_file).observation.summary


@pytest.mark.parametrize(
    ("status", "healthy"), [(200, True), (302, True), (429, False), (503, False), (401, None), (403, None), (404, None)]
)
def test_http_statuses_with_no_redirect_and_no_proxy(monkeypatch, status, healthy):
    with StandIn(lambda _: Reply()) as other, StandIn(lambda _: Reply(status, "", {"Location": other.url})) as server:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url)
        found = inspect("http", f"{server.url}/health")
    assert (found.observation and found.observation.healthy) is healthy
    assert f"HTTP {status}" in (found.reason or found.observation.summary)
    assert ([request.path for request in server.requests], other.requests) == (["/health"], [])


@pytest.mark.parametrize("status", [200, 401])
def test_credentials_are_sent_and_never_shown(status):
    with StandIn(lambda request: Reply(status, request.headers)) as server:
        found = inspect("http", server.url.replace("//", "//ann:hunter2%21@") + "/health?key=opensesame")
    (request,) = server.requests
    assert request.headers["authorization"] == f"Basic {b64encode(b'ann:hunter2!').decode()}"
    assert request.query == {"key": "opensesame"}
    assert not [secret for secret in ("ann:", "hunter2", "opensesame") if secret in found.model_dump_json()]


def test_the_body_is_not_waited_for():
    def talk(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999999999\r\n\r\n")
        stay_silent(connection)

    with raw_server(talk) as port:
        assert inspect("http", f"http://pay.test:{port}").observation.healthy


def test_a_trickle_is_cut_off():
    hung_up = threading.Event()

    def talk(connection):
        try:
            connection.sendall(b"HTTP/1.1 200 OK\r\nSlow: ")
            while True:
                connection.sendall(b"a")
                time.sleep(0.02)
        finally:
            hung_up.set()

    with raw_server(talk) as port:
        assert inspect("http", f"http://pay.test:{port}", timeout_seconds=0.5).reason == "timed out after 0.5 s"
        assert hung_up.wait(60)


@pytest.mark.parametrize(("check", "scheme", "words"), [("http", "http", "in HTTP"), ("tls", "tls", "TLS exchange")])
def test_another_protocol_is_a_reason(check, scheme, words):
    def talk(connection):
        connection.sendall(b"220 mail ready\r\n")
        stay_silent(connection)

    with raw_server(talk) as port:
        assert words in inspect(check, f"{scheme}://pay.test:{port}").reason


def test_a_target_may_be_a_bare_url():
    target = TargetSettings.model_validate(" HTTPS://ann:hunter2@pay.test/health ")
    assert (target.address, target.checks) == ("pay.test:443", ("dns", "tcp", "tls", "http"))
    assert "hunter2" not in repr(target)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("pay.test:443", "starts with http://"),
        ("ftp://ann:hunter2@pay.test", "starts with http://"),
        ("tcp://pay.test", "tcp://HOST:PORT"),
        ("tls://pay.test:443/health", "tls://HOST:PORT"),
        ("https://ann:hunter2", "any port"),
        ("https://pay..test", "a host"),
        ("https://", "a host"),
        ("http://pay.test/a\r\nb", "no spaces"),
    ],
)
def test_a_bad_url_is_explained_and_not_echoed(url, words):
    with pytest.raises(ValidationError, match=words) as caught:
        TargetSettings.model_validate(url)
    assert "hunter2" not in str(caught.value)
