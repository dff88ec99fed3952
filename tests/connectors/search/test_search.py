"""The search connectors' transport and links, with each of the two clients."""

import json
import ssl
import threading
from contextlib import closing, suppress
from urllib.parse import parse_qs, urlsplit

import pytest
import trustme
from pydantic import ValidationError

from connectors.core.errors import SourceError
from connectors.search.connector import LogSearch
from connectors.search.documents import nanoseconds
from connectors.search.settings import SearchSettings
from connectors.search.traces import TraceSearch
from investigator.analysis.gather.conventions import shipped_conventions
from tests.connectors import contract, stand_ins, world
from tests.connectors.raw_server import raw_server
from tests.support import search_proxies as proxies
from tests.support.stand_in import Reply, StandIn

PAY = contract.lines("pay")


@pytest.fixture(params=[8, 9])
def server(request):
    return stand_ins.elasticsearch(request.param)


def logs(url, **settings):
    return closing(LogSearch(SearchSettings(url=url, retries=0, **settings), shipped_conventions().logs))


def fetch(url, **settings):
    with logs(url, **settings) as search:
        return search.fetch(PAY)


def test_a_key_in_a_file_is_read_for_each_request(server, tmp_path):
    key = tmp_path / "key"
    key.write_text("first\n")
    with StandIn(server) as stand_in, logs(stand_in.url, api_key_file=key) as search:
        assert search.fetch(PAY).status == "ok"
        assert {request.headers["authorization"] for request in stand_in.requests} == {"ApiKey first"}
        key.write_text("second\n")
        search.fetch(PAY)
        key.unlink()
        assert "cannot be read" in search.fetch(PAY).problem
    assert stand_in.requests[-1].headers["authorization"] == "ApiKey second"


def test_a_private_ca_and_a_client_certificate(server, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    files = {name: tmp_path / name for name in ("ca_file", "cert_file", "key_file")}
    ours = authority.issue_cert("investigator.test")
    for pem, path in zip(
        (authority.cert_pem, ours.cert_chain_pems[0], ours.private_key_pem), files.values(), strict=True
    ):
        pem.write_to_path(path)
    stand_in = StandIn(server)
    stand_in._server.socket = context.wrap_socket(stand_in._server.socket, server_side=True)
    with stand_in:
        url = stand_in.url.replace("http:", "https:")
        assert fetch(url, **files).status == "ok"
        assert fetch(url, ca_file=files["ca_file"]).status == "failed"
        assert "certificate verify failed" in fetch(url, **files | {"ca_file": None}).problem


@pytest.mark.parametrize("major", [8, 9])
def test_a_reply_with_no_end_is_dropped_at_the_limit(major):
    dropped = threading.Event()

    def talk(connection):
        head = b"HTTP/1.1 200 OK\r\nX-Elastic-Product: Elasticsearch\r\nContent-Type: application/json\r\n\r\n"
        asked = connection.recv(65536)
        connection.sendall(head + b'{"version": {"number": "%d.1.0"}}' % major)
        if not asked.startswith(b"GET / "):
            with suppress(OSError):
                while True:
                    connection.sendall(b" " * 65536)
            dropped.set()

    with raw_server(talk) as port:
        result = fetch(f"http://127.0.0.1:{port}", max_reply_megabytes=0.5)
        assert (result.status, "more than 0.5 MB" in result.problem, dropped.wait(30)) == ("failed", True, True)


def test_bytes_that_are_not_utf8_cost_no_line(server):
    def garbling(request):
        reply = server(request)
        body = json.dumps(reply.body).encode().replace(b"charge 6", b"\xff \\ud83d")
        return Reply(reply.status, body, reply.headers | {"Content-Type": "application/json"})

    with StandIn(garbling) as stand_in:
        assert fetch(stand_in.url).table["body"][:2].to_list() == ["\ufffd \ufffd €", "charge 5 €"]


def test_only_known_fields_are_fetched(server):
    with StandIn(server) as stand_in:
        fetch(stand_in.url)
    asked = json.loads(stand_in.requests[-1].body)["_source"]
    assert "kubernetes.labels.app" in asked
    assert not {"*", "kubernetes", "kubernetes.labels", "resource", "attributes"} & set(asked)


@pytest.mark.parametrize(("proxy", "path"), [(proxies.only_search, ""), (proxies.grafana, proxies.GRAFANA_PATH)])
def test_behind_a_proxy_that_serves_only_searches(server, proxy, path):
    with StandIn(proxy(server)) as stand_in:
        result = fetch(stand_in.url + path)
    assert (result.status, len(result.table)) == ("ok", 6)


def test_an_account_that_may_read_no_index_is_refused(server):
    with StandIn(proxies.forbidding("logs-", server)) as stand_in:
        assert "HTTP 403" in fetch(stand_in.url).problem


class TestTracesOnTheChance:
    @pytest.mark.parametrize("forbidden", ["no index is", "traces"])
    def test_none_is_absent_and_is_not_looked_for_again(self, server, forbidden):
        with (
            StandIn(proxies.forbidding(forbidden, server)) as stand_in,
            closing(TraceSearch(SearchSettings(url=stand_in.url))) as search,
        ):
            first, asked = search.fetch(contract.traces()), len(stand_in.requests)
            second = search.fetch(contract.traces())
            with pytest.raises(SourceError) as raised:
                search.survey(world.window(0, 600))
        assert (first.absent, second.absent, raised.value.absent) == (True, True, True)
        assert len(stand_in.requests) == asked

    @pytest.mark.parametrize(("status", "index"), [(401, None), (500, None), (403, "spans")])
    def test_trouble_is_not_absence(self, status, index):
        with (
            StandIn(lambda _: Reply(status)) as stand_in,
            closing(TraceSearch(SearchSettings(url=stand_in.url, trace_index=index))) as search,
        ):
            result = search.fetch(contract.traces())
        assert (result.status, result.absent) == ("failed", False)


class TestKibanaLinks:
    QUERY = 'service.name:("pay")'

    @pytest.fixture
    def link(self):
        with StandIn(stand_ins.elasticsearch(9)) as stand_in:
            yield lambda **settings: fetch(stand_in.url, index="logs-*", **settings).link

    def test_there_is_none_without_an_address(self, link):
        assert link() is None

    def test_needs_no_data_view(self, link):
        address = urlsplit(link(link_url="https://ann:secret@kibana.example/s/shop/"))
        asked = parse_qs(address.query)
        assert (address.netloc, address.path, asked["l"]) == (
            "kibana.example",
            "/s/shop/app/r",
            ["DISCOVER_APP_LOCATOR"],
        )
        state = json.loads(asked["p"][0])
        assert state["dataViewSpec"].items() >= {("title", "logs-*"), ("timeFieldName", "@timestamp")}
        assert state["timeRange"] == {"from": "2026-03-01T12:00:00.000Z", "to": "2026-03-01T12:10:00.000Z"}
        assert self.QUERY in state["query"]["query"]

    def test_opens_the_data_view_that_is_set(self, link):
        page, _, state = link(link_url="https://kibana.example", data_view="it's!").partition("?")
        assert page == "https://kibana.example/app/discover#/"
        assert parse_qs(state)["_a"][0].startswith("(index:'it!'s!!',query:(language:'lucene',query:'")


@pytest.mark.parametrize(
    ("written", "past"),
    [
        ("2026-03-01T12:00:00.123456789Z", 123_456_789),
        ("2026-03-01T21:00:00.1234567+09:00", 123_456_700),
        ("2026-03-01T12:00:00", 0),
        (f"{world.EPOCH}123.456789", 123_456_789),
    ],
)
def test_a_time_keeps_its_nanoseconds(written, past):
    assert nanoseconds(written) == world.nanoseconds(0) + past


@pytest.mark.parametrize("index", ["", "a,,b", "a b", ".."])
def test_an_index_that_cannot_be_one_is_refused(index):
    with pytest.raises(ValidationError, match="expected index names"):
        SearchSettings(url="http://127.0.0.1:1", trace_index=index)
