"""The signed outgoing webhook."""

import logging
import ssl
from base64 import b64encode
from datetime import UTC, datetime

import httpx
import pytest
import trustme
from pydantic import ValidationError

from connectors.core.delivery import NotDelivered
from connectors.webhook import WebhookSettings, send_signed
from tests.connectors.raw_server import raw_server
from tests.support.stand_in import Reply, StandIn

# The example that the Standard Webhooks libraries test with.
SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
MESSAGE = ("msg_p5jXN8AQM9LWM0D4loKWxJek", b'{"test": 2432232314}', datetime.fromtimestamp(1614265330.7, UTC))
SIGNATURE = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def send(url, **settings):
    send_signed(WebhookSettings(**{"url": f"{url}/hook?key=t0ken", "secret": SECRET} | settings), *MESSAGE)


def failure(url, **settings):
    with pytest.raises(NotDelivered) as raised:
        send(url, **settings)
    assert not any(word in str(raised.value) for word in ("t0ken", "127.0.0.1"))
    return raised.value


def test_a_message_is_signed_as_the_specification_says():
    with StandIn(lambda _: Reply(204)) as receiver:
        send(receiver.url)
    [request] = receiver.requests
    assert (request.method, request.path, request.query) == ("POST", "/hook", {"key": "t0ken"})
    assert (request.body, request.headers["content-type"]) == (MESSAGE[1], "application/json")
    signed = [request.headers[f"webhook-{name}"] for name in ("id", "timestamp", "signature")]
    assert signed == [MESSAGE[0], "1614265330", SIGNATURE]


def test_any_other_secret_is_used_as_its_bytes():
    encoded = "whsec_" + b64encode("plain sécret".encode()).decode()
    with StandIn(lambda _: Reply()) as receiver:
        for secret in ("plain sécret", encoded, encoded.rstrip("=")):
            send(receiver.url, secret=secret)
    [signature] = {request.headers["webhook-signature"] for request in receiver.requests}
    assert signature != SIGNATURE


@pytest.mark.parametrize(
    ("status", "fault"),
    [(307, "setup"), (401, "setup"), (410, "setup"), (400, "message"), (429, "outage"), (503, "outage")],
)
def test_a_refusal_has_its_fault_and_is_neither_retried_nor_followed(status, fault):
    with StandIn(lambda _: Reply(status, "No t0ken", {"Location": "/elsewhere", "Retry-After": "12"})) as receiver:
        error = failure(receiver.url)
    assert (error.fault, error.retry_after_seconds, len(receiver.requests)) == (fault, 12, 1)
    assert f"HTTP {status}" in str(error)


def test_the_body_of_a_reply_is_not_waited_for():
    with StandIn(lambda _: Reply(200, "cut short", {"Content-Length": 10**9})) as receiver:
        send(receiver.url)
    assert len(receiver.requests) == 1


def test_silence_is_an_outage():
    with StandIn(lambda _: receiver.closing.wait()) as receiver:
        error = failure(receiver.url, timeout_seconds=0.05)
    assert (error.fault, str(error)) == ("outage", "The webhook timed out after 0.05 s")


def test_a_reply_that_is_not_http_is_not_quoted():
    with raw_server(lambda connection: connection.sendall(connection.recv(4096))) as port:
        error = failure(f"http://127.0.0.1:{port}")
    assert (error.fault, "could not be reached" in str(error)) == ("outage", True)


def test_a_private_authority_is_trusted_only_through_ca_file(tmp_path):
    authority, tls, file = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), tmp_path / "ca.pem"
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(file)
    with StandIn(lambda _: Reply(), tls) as receiver:
        error = failure(receiver.url)
        send(receiver.url, ca_file=file)
        settings = WebhookSettings(url=receiver.url, secret=SECRET, ca_file=file)
        file.unlink()
        with pytest.raises(NotDelivered, match="ca_file can no longer be used"):
            send_signed(settings, *MESSAGE)
    assert (error.fault, "certificate" in str(error), len(receiver.requests)) == ("setup", True, 1)


def test_its_url_is_not_logged_though_others_still_are(caplog):
    with caplog.at_level(logging.DEBUG), StandIn(lambda _: Reply()) as receiver:
        send(receiver.url)
        httpx.get(f"{receiver.url}/other")
    assert ("t0ken" in caplog.text, "/other" in caplog.text) == (False, True)


def test_both_secrets_can_come_from_files_and_are_never_shown(tmp_path):
    with StandIn(lambda _: Reply()) as receiver:
        (tmp_path / "url").write_text(f"{receiver.url}/t0ken\n")
        (tmp_path / "secret").write_text(f"{SECRET}\n")
        settings = WebhookSettings(url_file=tmp_path / "url", secret_file=tmp_path / "secret")
        send_signed(settings, *MESSAGE)
    assert receiver.requests[0].headers["webhook-signature"] == SIGNATURE
    assert not any(word in repr(settings) for word in ("t0ken", SECRET))


@pytest.mark.parametrize(
    "wrong", [{"url": "hooks"}, {"secret": None}, {"secret": ""}, {"secret": "whsec_"}, {"secret": "whsec_no base64!"}]
)
def test_a_setting_that_cannot_work_is_refused(wrong):
    with pytest.raises(ValidationError) as raised:
        WebhookSettings(**{"url": "http://127.0.0.1/hook", "secret": SECRET} | wrong)
    assert raised.value.errors()[0]["loc"] == tuple(wrong)
