"""What holds for every client: it follows no redirect, and it hangs up on a reply that never ends."""

import json
import ssl
import threading
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime

import pytest
import trustme

from connectors.core.delivery import NotDelivered
from connectors.core.errors import InputError, SourceError
from connectors.core.http.client import HttpClient
from connectors.core.http.settings import HttpSettings
from connectors.git import mirror
from connectors.github.api import GitHub
from connectors.github.settings import GitHubSettings
from connectors.kubernetes.api import connect
from connectors.kubernetes.objects import Deployment
from connectors.kubernetes.settings import KubernetesSettings
from connectors.model.chat import ChatClient, NoReply
from connectors.model.settings import ModelSettings
from connectors.pagerduty.api import PagerDutyApi
from connectors.pagerduty.settings import PagerDutySettings
from connectors.slack.api import SlackApi
from connectors.slack.message import SlackMessage
from connectors.slack.settings import SlackSettings
from connectors.slack.webhook import send_to_webhook
from connectors.webhook import WebhookSettings, send_signed
from investigator.cli import rollback
from investigator.domain.settings import Settings
from investigator.infra.observability import traces
from tests.connectors.raw_server import raw_server
from tests.connectors.test_failures import fetch
from tests.support.stand_in import Reply, StandIn
from tests.support.waiting import eventually

SECRET = "q7Zk2-vX9pLw4Rt8mN3bY6cH1dF5gJ0s"
HELLO = SlackMessage(text="hello", blocks=[])


def source(kind):
    def ask(url, seconds, _):
        raise SourceError(fetch(kind, url, api_key=SECRET, api_key_header="X-Key", timeout_seconds=seconds).problem)

    return ask


def kubernetes_api(url, seconds, folder):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": url}}],
        "users": [{"name": "u", "user": {"token": SECRET}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return connect(KubernetesSettings(kubeconfig=folder / "kubeconfig", timeout_seconds=seconds))


def kubernetes(url, seconds, folder):
    with kubernetes_api(url, seconds, folder) as api:
        api.text("/api/v1/pods")


def model(url, seconds, _):
    ChatClient(ModelSettings(base_url=url, name="m", api_key=SECRET)).ask(
        "", "", {"title": "t"}, seconds=max(seconds, 1), tokens=9
    )


def slack_app(url, seconds, _):
    secrets = {"bot_token": f"xoxb-{SECRET}", "signing_secret": SECRET}
    SlackApi(SlackSettings(api_url=url, channel="#a", timeout_seconds=max(seconds, 1), **secrets)).post("#a", HELLO)


def slack_webhook(url, seconds, _):
    send_to_webhook(SlackSettings(webhook_url=f"{url}/{SECRET}", timeout_seconds=max(seconds, 1)), HELLO)


def pagerduty(url, seconds, _):
    settings = PagerDutySettings(url=url, api_key=SECRET, from_email="a@example.com", timeout_seconds=seconds)
    with closing(PagerDutyApi(settings)) as api:
        api.open_incidents()


def github(url, seconds, _):
    GitHub(GitHubSettings(api_url=url, token=SECRET, timeout_seconds=seconds), "shop/pay").get(object, "/pulls")


def git(url, seconds, folder):
    mirror.fetch(mirror.mirror_of(url, folder).within(max(seconds, 1)), f"{url}/pay.git", SECRET)


def webhook(url, seconds, _):
    settings = WebhookSettings(url=f"{url}/{SECRET}", secret=SECRET, timeout_seconds=seconds)
    send_signed(settings, "m1", b"{}", datetime.now(UTC))


def otlp(url, seconds, _):
    logged = []
    with pytest.MonkeyPatch.context() as patch:
        name = "opentelemetry.exporter.otlp.proto.http.trace_exporter._logger.error"
        patch.setattr(name, lambda text, *values: logged.append(text % values))
        patch.setattr("opentelemetry.sdk.trace.export.BatchSpanProcessor", lambda made, **_: made.export([]))
        patch.setattr("opentelemetry.trace.set_tracer_provider", lambda _: None)
        traces.export_traces(HttpSettings(url=url, bearer_token=SECRET, timeout_seconds=seconds))
    raise SourceError(" ".join(logged))


def command_line(url, seconds, _):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rollback, "_TIMEOUT_SECONDS", seconds)
        rollback.RollbackClient(Settings(token=SECRET), url).list(None, as_json=True)


# By the setting that holds the address.
CLIENTS = {
    "prometheus.url": source("prometheus"),
    "jaeger.url": source("jaeger-v3"),
    "tempo.url": source("tempo"),
    "loki.url": source("loki"),
    "elasticsearch.url": source("elasticsearch-9"),
    "kubeconfig": kubernetes,
    "model.base_url": model,
    "slack.api_url": slack_app,
    "slack.webhook_url": slack_webhook,
    "pagerduty.url": pagerduty,
    "github.api_url": github,
    "repository's url": git,
    "webhook.url": webhook,
    "otlp.url": otlp,
    "--url": command_line,
}


def complaint(setting, url, seconds, folder):
    with pytest.raises((SourceError, NotDelivered, NoReply, InputError)) as raised:
        CLIENTS[setting](url, seconds, folder)
    return str(raised.value)


@pytest.mark.parametrize("setting", CLIENTS)
def test_a_redirect_is_not_followed_and_says_where_it_points_and_what_to_set(setting, tmp_path):
    def redirect(request):
        return Reply(302, headers={"Location": f"{elsewhere.url}{request.path}?key={SECRET}"})

    with StandIn(lambda _: Reply(200, {})) as elsewhere, StandIn(redirect) as configured:
        said = complaint(setting, configured.url, 10, tmp_path)
    assert configured.requests
    assert not elsewhere.requests
    assert elsewhere.url in said
    assert setting in said
    assert SECRET not in said


@pytest.mark.parametrize(
    ("location", "told"),
    [
        ("https://new.example/prom/api/v1/query_range?a=1", "set prometheus.url to https://new.example/prom"),
        ("https://ann:pw@sso.example/login?state=1#x", "to https://sso.example/login, which"),
        ("/login", "/login, which"),
        (f"https://sso.example/{SECRET}", "https://sso.example/[hidden]"),
        ("https://sso.example/" + "x" * 5000, "check prometheus.url"),
    ],
    ids=["moved", "sign-in", "relative", "secret", "long"],
)
def test_the_new_address_is_told_without_its_secrets(location, told, tmp_path):
    with StandIn(lambda _: Reply(301, headers={"Location": location})) as server:
        said = complaint("prometheus.url", server.url, 10, tmp_path)
    assert told in said
    assert len(said) < 280


HEADERS, BODY = b"HTTP/1.1 200 OK\r\nX-Padding: ", b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n0fff"


@contextmanager
def dripping(start, tls=None, answered=0):
    """Yields its URL and the connections that drip. It gives up by itself, so that a client that stays fails."""
    connections = []

    def talk(connection):
        connection = tls.wrap_socket(connection, server_side=True) if tls else connection
        for _ in range(answered):
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        connection.recv(65536)
        connections.append(hung_up := threading.Event())
        try:
            connection.sendall(start)
            for _ in range(300):
                connection.sendall(b"a")
                hung_up.wait(0.02)
        except OSError:
            hung_up.set()

    with raw_server(talk) as port:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{port}", connections


def assert_all_closed(connections):
    assert connections
    assert all(hung_up.wait(3) for hung_up in connections)
    eventually(lambda: "deadline" not in [thread.name for thread in threading.enumerate()], what="the threads to end")


@pytest.mark.parametrize(
    ("setting", "start"),
    [*((name, HEADERS) for name in CLIENTS), ("prometheus.url", BODY), ("kubeconfig", BODY), ("--url", BODY)],
    ids={HEADERS: "headers", BODY: "body"}.get,
)
def test_a_reply_that_drips_is_closed_at_the_timeout(setting, start, tmp_path):
    with dripping(start) as (url, connections):
        said = complaint(setting, url, 0.3, tmp_path)
        assert_all_closed(connections)
    assert "timed out" in said or "took too long" in said


def test_a_connection_that_was_kept_open_is_closed_too_and_so_is_tls(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with dripping(HEADERS, tls, answered=1) as (url, connections):
        settings = HttpSettings(url=url, ca_file=tmp_path / "ca.pem", timeout_seconds=1)
        with closing(HttpClient(settings)) as client:
            assert client.get("/").status == 200
            with pytest.raises(SourceError, match="timed out after 1 s"):
                client.get("/")
            assert_all_closed(connections)


def test_closing_a_client_ends_its_requests_and_allows_no_more():
    def ask():
        with suppress(SourceError):
            client.get("/")

    with dripping(BODY) as (url, connections):
        client = HttpClient(HttpSettings(url=url, timeout_seconds=600))
        (asking := threading.Thread(target=ask, daemon=True)).start()
        eventually(lambda: connections, what="the request")
        client.close()
        assert_all_closed(connections)
        asking.join(3)
        assert not asking.is_alive()
        with pytest.raises(SourceError, match="given up"):
            client.get("/")
    assert len(connections) == 1


def test_a_reply_that_ends_when_its_connection_does_is_not_taken_for_whole():
    with dripping(b"HTTP/1.0 200 OK\r\n\r\n") as (url, _), pytest.raises(SourceError, match="timed out"):
        HttpClient(HttpSettings(url=url, timeout_seconds=0.2)).get("/")


@pytest.mark.parametrize(("status", "reason"), [(200, "is this a Kubernetes API"), (500, "HTTP 500")])
def test_a_reply_from_kubernetes_that_is_nested_too_deeply_is_a_failure(status, reason, tmp_path):
    with (
        StandIn(lambda _: Reply(status, b"[" * 100_000)) as server,
        kubernetes_api(server.url, 5, tmp_path) as api,
        pytest.raises(SourceError, match=reason),
    ):
        api.get(Deployment, "/apis/apps/v1/namespaces/shop/deployments/pay")
