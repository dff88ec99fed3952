"""Logs in real OpenSearch, under each layout."""

import json
from contextlib import ExitStack, closing
from urllib.parse import unquote

import pytest

from connectors.core.identity import Identity
from connectors.core.queries import LogQuery
from connectors.core.tables import Severity
from connectors.search.connector import LogSearch
from connectors.search.layouts import LogLayout
from connectors.search.settings import SearchSettings
from investigator.api import investigate_alerts
from investigator.domain.alert import Alert
from investigator.gather.conventions import shipped_conventions
from investigator.settings import Settings
from tests.connectors import contract, world
from tests.servers.network import http
from tests.support import search_documents as shipped
from tests.support import search_proxies as proxies
from tests.support.log_samples import TRACES
from tests.support.search_documents import KEYWORDS, container_line, iso, store
from tests.support.stand_in import StandIn

DAY = 86_400


@pytest.fixture(scope="module")
def search(opensearch):
    """Gives a connector. One that is `blind` cannot see how fields are mapped."""
    with ExitStack() as stack:
        proxy = stack.enter_context(StandIn(proxies.only_search(proxies.forwarding(opensearch.url))))

        def connect(index=None, blind=False, layouts=(), **settings):
            settings = {"url": proxy.url if blind else opensearch.url, "index": index, **settings}
            connector = LogSearch(SearchSettings(**settings), (*layouts, *shipped_conventions().logs))
            return stack.enter_context(closing(connector))

        yield connect


def bodies(result):
    assert not result.problem
    return result.table["body"].to_list()


def of(*services, limit=50, **picks):
    return LogQuery(services=services, window=world.window(0, 600), limit=limit, **picks)


class TestOpenSearch(contract.LogsContract):
    @pytest.fixture(scope="class", params=["ecs-dynamic", "ecs-keywords", "otel-dynamic", "otel-keywords", "mixed"])
    @classmethod
    def connector(cls, request, opensearch, search):
        index = f"contract-{request.param}"
        if request.param == "mixed":
            nanos = {"properties": {"@timestamp": {"type": "date_nanos"}}}
            store(opensearch.url, f"{index}-1", map(world.ecs_document, world.LINES[0::3]), KEYWORDS | nanos)
            store(opensearch.url, f"{index}-2", map(shipped.fluent_bit_merged_alone, world.LINES[1::3]))
            store(opensearch.url, f"{index}-3", map(shipped.ss4o_line, world.LINES[2::3]))
            return search(f"{index}-*", blind=True)
        document = world.ecs_document if "ecs" in index else world.otel_document
        store(opensearch.url, index, map(document, world.LINES), KEYWORDS if "keywords" in index else {})
        return search(index)


@pytest.mark.parametrize(("index", "reason"), [("absent-*", "no index that matches"), ("absent", "index_not_found")])
def test_a_missing_index_is_a_failure(search, index, reason):
    result = search(index).fetch(contract.lines())
    assert result.status == "failed"
    assert reason in result.problem


def mixture(line):
    return (world.ecs_document, world.otel_document, shipped.filebeat)[line.second // 5 % 3](line)


LAYOUTS = {
    "logs-ecs-default": (world.ecs_document, KEYWORDS),
    "logs-generic.otel-default": (world.otel_document, KEYWORDS),
    "logs-mixed-default": (mixture, {}),
    "fluent-bit": (shipped.fluent_bit_json, {}),
    "logstash-2026.02.01": (shipped.fluent_bit_merged, {}),
    "logstash-2026.02.02": (shipped.fluent_bit_merged_alone, KEYWORDS),
    "logstash-2026.02.03": (shipped.fluent_bit_plain, {}),
    "logstash-2026.02.04": (shipped.fluent_bit_plain, KEYWORDS),
    "filebeat-9.1.0": (shipped.filebeat, {}),
    "ss4o_logs-default-namespace": (shipped.ss4o_line, {}),
}


class TestOnlyTheUrl:
    """Each layout has the same fault, on a day of its own."""

    @pytest.fixture(scope="class", params=LAYOUTS)
    @classmethod
    def day(cls, request, opensearch):
        day = -DAY * (1 + list(LAYOUTS).index(request.param))
        calm = [(name, second, "INFO", "work done") for name in ("web", "pay") for second in range(-2400, 700, 10)]
        errors = [("pay", second, "ERROR", "no rate for XK") for second in range(540, 700, 2)]
        lines = [world.Line(name, day + s, level, text, 10_000 + s) for name, s, level, text in calm + errors]
        document, mappings = LAYOUTS[request.param]
        store(opensearch.url, request.param, map(document, lines), mappings)
        return day

    def test_the_same_fault_gets_the_same_cause(self, opensearch, day):
        alert = Alert(labels={"alertname": "Trouble", "service": "web"}, starts_at=world.at(day + 600))
        settings, saved = Settings(elasticsearch={"url": opensearch.url}), []
        report = investigate_alerts("test", [alert], settings, lambda _, recording: saved.append(recording))
        assert (report.causes[0].service, report.causes[0].kind) == ("pay", "code")
        assert "no rate for XK" in report.model_dump_json()
        assert [gap.reason for gap in report.gaps if gap.source == "logs"] == []
        asked = [query for probe in saved[0].manifest.probes for query in probe.queries]
        assert 80 in [each.rows for each in asked if each.query.errors_only]

    def test_the_lines_of_a_trace_are_found_among_others(self, search, day):
        connector, within = search(), world.window(day, day + 700)
        traced = connector.fetch(contract.lines(within=within, limit=2, trace_ids=(world.trace_id(10_020),)))
        assert sorted(traced.table.select("service", "namespace").rows()) == [("pay", "shop"), ("web", "shop")]


PODS = {
    "by name label": {"pod": "one-0", "labels": {"app_kubernetes_io/name": "cart", "app": "legacy"}},
    "by app label": {"pod": "two-0", "labels": {"app": "cart"}},
    "by workload": {"pod": "cart-7d9f8b6c5d-x2k4p"},
    "by container": {"pod": None, "container": "cart"},
    "its sidecar": {"pod": "cart-7d9f8b6c5d-x2k4p", "container": "istio-proxy"},
    "its init container": {"pod": "cart-7d9f8b6c5d-x2k4p", "container": "migrate"},
    "under the chart's label": {"pod": "cart-1", "labels": {"app": "umbrella"}},
    "under the release's name": {"pod": "prod-cart-7d9f8b6c5d-x2k4p", "container": "cart"},
}
OTHERS = {
    "a longer name": {"pod": "cart-db-0"},
    "another's sidecar": {"pod": "web-0", "container": "cart"},
    "a sidecar alone": {"pod": None, "container": "istio-proxy"},
    "another namespace": {"pod": "cart-0", "namespace": "staging"},
    "another cluster": {"pod": "cart-0", "cluster_name": "west"},
    "a name of its own": {"pod": "cart-0", "service": {"name": "audit"}},
}


class TestKubernetes:
    @pytest.fixture(scope="class")
    @classmethod
    def index(cls, opensearch):
        lines = [container_line(n, text, **pod) for n, (text, pod) in enumerate((PODS | OTHERS).items())]
        store(opensearch.url, "pods", lines)
        return "pods"

    @pytest.mark.parametrize("blind", [False, True])
    def test_a_service_is_found_under_any_name_and_nothing_else_uses_up_the_limit(self, search, index, blind):
        result = search(index, blind).fetch(of(Identity("cart", "shop", "east"), limit=len(PODS)))
        assert bodies(result) == list(reversed(PODS))
        assert set(result.table["service"]) == {"cart"}

    def test_sidecars_are_no_services_and_namesakes_are_two(self, search, index):
        connector = search(index)
        survey = connector.survey(world.window(0, 600))
        names = ["shop/audit", "shop/cart", "west/shop/cart", "staging/cart", "shop/cart-db", "shop/prod-cart"]
        assert list(map(str, survey.services)) == [*names, "shop/umbrella", "shop/web"]
        assert survey.found == "fluent-bit lines in pods"
        assert "1 of the newest 14 lines name no service" in [hole.problem for hole in survey.holes]
        assert bodies(connector.fetch(of(Identity("istio-proxy"), Identity("migrate")))) == []

    def test_a_service_keeps_the_name_that_it_was_asked_for_by(self, search, index):
        connector = search(index)
        connector.fetch(of(Identity("cart")))
        assert not {"umbrella", "prod-cart"} & set(connector.fetch(of()).table["service"])

    @pytest.mark.parametrize(
        "query",
        [of(Identity("cart", "shop")), of(phrases=("by app", "sidec")), of(Identity('a "b" \\'), Identity("web"))],
    )
    def test_a_link_finds_the_same_lines(self, opensearch, search, index, query):
        result = search(index, link_url="https://dashboards.example", data_view="a-1").fetch(query)
        assert result.link.startswith("https://dashboards.example/app/data-explorer/discover#?")
        state = dict(unquote(part).split("=", 1) for part in result.link.partition("?")[2].split("&"))
        assert state["_a"] == "(metadata:(indexPattern:'a-1',view:'discover'))"
        assert state["_g"] == "(time:(from:'2026-03-01T12:00:00.000Z',to:'2026-03-01T12:10:00.000Z'))"
        text = state["_q"].removeprefix("(query:(language:'lucene',query:'").removesuffix("'))")
        assert found_by(opensearch, index, text) == set(bodies(result)) != set()


def found_by(opensearch, index, text):
    body = {"query": {"query_string": {"query": text}}, "size": 100}
    hits = http.post(f"{opensearch.url}/{index}/_search", json=body).raise_for_status().json()["hits"]["hits"]
    return {hit["_source"]["log"] for hit in hits}


FAILURES = [
    '{"level":50,"msg":"declined","err":{"type":"Declined"}}',
    "level=error msg=declined",
    "\x1b[1;31mERR\x1b[0m declined",
    "E0301 12:00:00.000000 1 pay.go:7] declined",
    "[12:00:00 FTL] declined",
    "fail: Shop.Pay[0]",
    "java.lang.IllegalStateException: declined",
    "dial tcp 10.0.0.1:5432: connection refused",
    "unable to charge",
    '10.0.0.1 - - "GET /pay HTTP/1.1" 503 12',
]


class TestErrorsInText:
    @pytest.fixture(scope="class", params=["dynamic", "keywords"])
    @classmethod
    def index(cls, request, opensearch):
        """All the lines of a stack trace share one moment, and lie on several shards."""
        lines = [container_line(10 * n, text, "assorted-0") for n, text in enumerate(FAILURES)]
        lines += [container_line(200 + n, "INFO done with 0 errors", "assorted-0") for n in range(30)]
        for runtime, sample in TRACES.items():
            for n, text in enumerate(["INFO work done", *sample.lines]):
                lines.append(container_line(300, text, f"{runtime}-0", time=iso(300, n)))
                lines.append(container_line(300, "INFO proxied", f"{runtime}-0", "istio-proxy", time=iso(300, n)))
        store(opensearch.url, f"text-{request.param}", lines, KEYWORDS if request.param == "keywords" else {}, shards=3)
        return f"text-{request.param}"

    def test_finds_whatever_reads_as_an_error_behind_lines_that_only_mention_one(self, search, index):
        result = search(index).fetch(of(Identity("assorted"), limit=len(FAILURES), errors_only=True))
        assert (len(bodies(result)), result.capped) == (len(FAILURES), False)

    def test_a_stack_trace_that_was_split_comes_whole(self, search, index):
        connector, services = search(index), [Identity(runtime) for runtime in TRACES]
        errors = connector.fetch(of(*services, errors_only=True)).table
        everything = connector.fetch(of(*services, limit=1000)).table
        assert errors.rows() == everything.filter(everything["severity"] >= Severity.ERROR).rows()
        thrown = {row["service"]: json.loads(row["attributes"] or "{}") for row in errors.iter_rows(named=True)}
        for runtime, sample in TRACES.items():
            assert sample.lines[-1] in thrown[runtime]["exception.stacktrace"]

    def test_a_link_to_errors_can_be_searched(self, opensearch, search, index):
        result = search(index, link_url="https://g.example", grafana_datasource="logs").fetch(of(errors_only=True))
        (panel,) = json.loads(unquote(result.link.partition("panes=")[2]))["a"]["queries"]
        assert panel["datasource"] == {"type": "grafana-opensearch-datasource", "uid": "logs"}
        assert "level=error msg=declined" in found_by(opensearch, index, panel["query"])


class TestOwnLayout:
    LAYOUT = LogLayout(name="own", indices="homemade", time="at", message="text", service="program")

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def stored(cls, opensearch):
        seconds = {"properties": {"at": {"type": "date", "format": "epoch_second"}}}
        store(opensearch.url, "homemade", [{"at": world.EPOCH + 5, "text": "ERROR one", "program": "pay"}], seconds)
        store(opensearch.url, "homemade-not", [container_line(4, "two"), container_line(6, "three")])

    def test_is_read_beside_the_others(self, search):
        result = search(layouts=[self.LAYOUT]).fetch(of(Identity("pay"), limit=2))
        assert bodies(result) == ["three", "ERROR one"]
        assert result.table["time"][1] == world.nanoseconds(5)

    def test_without_it_the_index_does_not_look_empty(self, search):
        result = search("homemade").fetch(of(Identity("pay")))
        assert (result.status, "no layout fits" in result.problem) == ("failed", True)


def test_an_index_with_no_line_yet_is_empty(opensearch, search):
    store(opensearch.url, "fresh", [])
    connector = search("fresh")
    assert connector.fetch(of(Identity("pay"))).status == "empty"
    assert [hole.problem for hole in connector.survey(world.window(0, 600)).holes] == ["no recent line is in fresh"]


class TestFleet:
    QUIET = tuple(Identity(f"a-quiet-service-{n}x", f"team-{n % 50}") for n in range(300))

    @pytest.fixture(scope="class")
    @classmethod
    def connector(cls, opensearch, search):
        labels = {"app": "any", "app_kubernetes_io/name": "loud"}
        quiet = [container_line(1, "it failed", f"{each.name}-0", namespace=each.namespace) for each in cls.QUIET]
        store(opensearch.url, "fleet", [*quiet, *[container_line(2, "hello", "loud-0", labels=labels)] * 2100])
        return search("fleet", blind=True)

    def test_a_survey_finds_quiet_services_behind_a_loud_one(self, connector):
        survey = connector.survey(world.window(0, 600))
        assert set(survey.services) == {*self.QUIET, Identity("loud", "shop")}
        assert [hole.problem.split(" has ")[1][:10] for hole in survey.holes] == ["a level, s", "a trace id"]

    def test_hundreds_of_services_and_their_errors_fit_the_servers_limits(self, connector):
        assert bodies(connector.fetch(of(*self.QUIET, limit=1000, errors_only=True))) == ["it failed"] * 300


class TestBehindGuards:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, opensearch):
        store(opensearch.url, "logs-guarded", [container_line(7, "let through", "guarded-0")])
        return proxies.forwarding(opensearch.url)

    def test_grafanas_proxy(self, search, server):
        with StandIn(proxies.grafana(server)) as proxy:
            result = search(url=proxy.url + proxies.GRAFANA_PATH).fetch(of(Identity("guarded")))
            missing = search("absent", url=proxy.url + proxies.GRAFANA_PATH).fetch(of())
        assert (bodies(result), result.link.startswith(f"{proxy.url}/explore?")) == (["let through"], True)
        assert (missing.status, "index_not_found" in missing.problem) == ("failed", True)

    def test_an_account_that_may_read_only_some_of_the_usual_indices(self, search, server):
        with StandIn(proxies.forbidding("logstash", server)) as proxy:
            connector = search(url=proxy.url)
            assert bodies(connector.fetch(of(Identity("guarded")))) == ["let through"]
            holes = connector.survey(world.window(0, 600)).holes
        assert "the account may not read logstash-*" in [hole.problem for hole in holes]
