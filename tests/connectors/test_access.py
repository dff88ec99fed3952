"""Every way to sign in and to secure the connection, for each connector, against a server that demands it."""

import gzip
import ssl
from base64 import b64encode
from collections.abc import Callable
from contextlib import closing, contextmanager
from typing import NamedTuple

import pytest
import trustme

from connectors.core.errors import SourceError
from connectors.core.http.settings import HttpSettings
from connectors.core.telemetry.queries import Query
from connectors.jaeger.connector import Jaeger
from connectors.jaeger.settings import JaegerSettings
from connectors.loki.connector import Loki
from connectors.prometheus.client import Prometheus
from connectors.tempo.connector import Tempo
from investigator.analysis.gather.conventions import shipped_conventions
from tests.connectors import contract, stand_ins, world
from tests.connectors.discovered import metrics_of, metrics_of_pay
from tests.connectors.loki_stand_in import loki
from tests.connectors.tempo_stand_in import tempo
from tests.support.stand_in import Reply, StandIn


class Kind(NamedTuple):
    connect: Callable  # From the settings, as keywords, to something with fetch, survey and close.
    healthy: Callable
    query: Query


class PrometheusAsConnector:
    def __init__(self, **given):
        prometheus = Prometheus(HttpSettings(**given))
        self.fetch, self.close = metrics_of_pay(prometheus).fetch, prometheus.close
        self.survey = lambda window: metrics_of(prometheus, window)


MATRIX = {"data": {"result": [{"metric": {"job": "pay"}, "values": [[world.EPOCH, "2"]]}]}}
KINDS = {
    "prometheus": Kind(PrometheusAsConnector, lambda _: Reply(200, MATRIX), contract.rates("pay")),
    "jaeger": Kind(lambda **given: Jaeger(JaegerSettings(**given)), stand_ins.modern_jaeger, contract.traces()),
    "loki": Kind(lambda **given: Loki(HttpSettings(**given), shipped_conventions().streams), loki(), contract.lines()),
    "tempo": Kind(lambda **given: Tempo(HttpSettings(**given)), tempo(), contract.traces(failing=True)),
}


class SignIn(NamedTuple):
    setting: str
    others: dict
    header: str
    value: Callable

    def given(self, secret):
        return {self.setting: {self.header: secret} if self.setting == "headers" else secret, **self.others}

    def given_in(self, file):
        files = {"header_files": {self.header: file}} if self.setting == "headers" else {f"{self.setting}_file": file}
        return files | self.others


def basic(password):
    return "Basic " + b64encode(f"ann:{password}".encode()).decode()


SIGN_INS = {
    "basic": SignIn("password", {"username": "ann"}, "authorization", basic),
    "bearer": SignIn("bearer_token", {}, "authorization", "Bearer {}".format),
    "api-key": SignIn("api_key", {}, "authorization", "ApiKey {}".format),
    "api-key-header": SignIn("api_key", {"api_key_header": "X-Key"}, "x-key", str),
    "extra-header": SignIn("headers", {}, "x-extra", str),
}


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture(params=SIGN_INS)
def sign_in(request):
    return SIGN_INS[request.param]


@pytest.fixture(scope="module")
def ca():
    return trustme.CA()


@pytest.fixture
def ca_file(ca, tmp_path):
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    return tmp_path / "ca.pem"


def serving_tls(ca, name="127.0.0.1", clients_from=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert(name).configure_cert(context)
    if clients_from:
        clients_from.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


@contextmanager
def connected(kind, server, **settings):
    with closing(kind.connect(url=server.url, retries=0, **settings)) as connector:
        yield connector


def fetch(kind, server, **settings):
    with connected(kind, server, **settings) as connector:
        return connector.fetch(kind.query)


def demanding(kind, sign_in, secrets):
    """Takes the last of the secrets, and quotes a wrong one as servers do."""

    def answer(request):
        sent = request.headers.get(sign_in.header)
        return kind.healthy(request) if sent == sign_in.value(secrets[-1]) else Reply(401, f"rejected {sent}")

    return StandIn(answer)


def assert_down(result, reason):
    assert (result.status, result.down) == ("failed", True)
    assert reason in result.problem


def test_the_right_secret_is_let_in_and_a_wrong_one_is_never_shown(kind, sign_in):
    with demanding(kind, sign_in, ["right-secret"]) as server:
        assert fetch(kind, server, **sign_in.given("right-secret")).status == "ok"
        with connected(kind, server, **sign_in.given("wrong-secret")) as connector:
            refused = connector.fetch(kind.query)
            with pytest.raises(SourceError, match="refused our credentials") as raised:
                connector.survey(world.window(0, 600))
    assert_down(refused, "refused our credentials (HTTP 401)")
    assert sign_in.value("wrong-secret").split()[-1] not in f"{refused.problem} {raised.value}"


def test_a_secret_file_may_rotate_and_is_named_once_it_is_gone(kind, sign_in, tmp_path):
    file, secrets = tmp_path / "secret", ["first"]
    file.write_text("first\n")
    with demanding(kind, sign_in, secrets) as server, connected(kind, server, **sign_in.given_in(file)) as connector:
        assert connector.fetch(kind.query).status == "ok"
        secrets.append("second")
        file.write_text("second\r\n")
        assert connector.fetch(kind.query).status == "ok"
        file.unlink()
        server.requests.clear()
        assert_down(connector.fetch(kind.query), f"{file} cannot be read: No such file")
        assert not server.requests


def test_a_private_ca_is_trusted_only_when_it_is_given(kind, ca, ca_file):
    with StandIn(kind.healthy, serving_tls(ca)) as server:
        assert_down(fetch(kind, server, bearer_token="secret"), "certificate verify failed")
        assert not server.requests
        assert fetch(kind, server, ca_file=ca_file).status == "ok"


def test_a_certificate_for_another_host_is_refused(kind, ca, ca_file):
    with StandIn(kind.healthy, serving_tls(ca, "other.example")) as server:
        assert_down(fetch(kind, server, ca_file=ca_file), "not valid for '127.0.0.1'")


def test_a_ca_file_that_is_gone_is_a_failure(kind, ca, ca_file):
    with StandIn(kind.healthy, serving_tls(ca)) as server, connected(kind, server, ca_file=ca_file) as connector:
        ca_file.unlink()
        assert_down(connector.fetch(kind.query), "a certificate file cannot be used")


def test_a_client_certificate_is_shown_to_a_server_that_demands_one(kind, ca, ca_file, tmp_path):
    own, cert, key, both = ca.issue_cert("client.example"), *(tmp_path / name for name in ("cert", "key", "both"))
    own.cert_chain_pems[0].write_to_path(cert)
    own.private_key_pem.write_to_path(key)
    own.private_key_and_cert_chain_pem.write_to_path(both)
    with StandIn(kind.healthy, serving_tls(ca, clients_from=ca)) as server:
        assert_down(fetch(kind, server, ca_file=ca_file), "certificate required")
        assert fetch(kind, server, ca_file=ca_file, cert_file=cert, key_file=key).status == "ok"
        assert fetch(kind, server, ca_file=ca_file, cert_file=both).status == "ok"
    with StandIn(kind.healthy, serving_tls(ca, clients_from=trustme.CA())) as server:
        assert_down(fetch(kind, server, ca_file=ca_file, cert_file=both), "unknown ca")


@pytest.mark.parametrize(
    "reply",
    [Reply(200, b" " * 2**20), Reply(200, gzip.compress(b" " * 2**20), {"Content-Encoding": "gzip"})],
    ids=["plain", "compressed"],
)
def test_a_reply_over_the_limit_is_a_failure_that_names_the_setting(kind, reply):
    with StandIn(lambda _: reply) as server:
        result = fetch(kind, server, max_reply_megabytes=0.5)
    assert (result.status, result.problem) == ("failed", "sent more than 0.5 MB for one query (max_reply_megabytes)")


def test_a_reply_packed_in_parts_or_twice_over_meets_the_limit_too(kind):
    bomb = gzip.compress(b" " * 2**20) * 200
    for reply in (
        Reply(200, bomb, {"Content-Encoding": "gzip"}),
        Reply(200, gzip.compress(bomb), {"Content-Encoding": "gzip, gzip"}),
    ):
        with StandIn(lambda _, reply=reply: reply) as server:
            result = fetch(kind, server, max_reply_megabytes=2)
        assert result.status == "failed"
        assert "max_reply_megabytes" in result.problem or "only gzip was asked for" in result.problem
