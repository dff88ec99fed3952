"""The connectors' contract and the shipped conventions, on real Prometheus and Jaeger."""

from contextlib import closing

import pytest

from connectors.core.errors import SourceError
from connectors.core.http.settings import HttpSettings
from connectors.core.masking import Masker
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import MetricQuery
from connectors.core.telemetry.tables import METRICS
from connectors.jaeger.connector import Jaeger
from connectors.jaeger.settings import JaegerSettings
from connectors.prometheus.client import Prometheus
from connectors.prometheus.promql import quoted
from connectors.prometheus.rules import AlertingRule
from tests.analysis.gather.test_recording import opened
from tests.connectors import contract, world
from tests.connectors.discovered import metrics_of
from tests.servers import run_jaeger, run_prometheus
from tests.servers.fixtures import needs_server
from tests.servers.network import answers, http
from tests.support.waiting import eventually

RULES = """
groups:
- name: test
  rules:
  - {alert: Deep, expr: queue_depth > 5, for: 2m, labels: {severity: page, team: "{{ $labels.job }}"}}
  - {alert: Deep, expr: queue_depth > 1, labels: {severity: ticket}}
  - {alert: Other, expr: up == 0}
  - {record: Deep, expr: queue_depth}
"""
# What each shipped signal must come to for shop/cart, whose history begins at second 1000.
EXPECTED = {
    "request_rate": 10,
    "error_ratio": 0.2,
    "rejected_ratio": 0.1,
    "latency_mean": 0.25,
    "latency_p90": 0.9,
    "client_latency_p90": 1.8,
    "up": 1,
    "cpu_cores": 0.5,
    "memory_bytes": 3e8,
    "restarts": 1,
}


def cart_history():
    def series(metric, value, **labels):
        return metric, {"job": "shop/cart", "instance": "one", **labels}, value

    server, client = (f"http_{side}_request_duration_seconds" for side in ("server", "client"))
    return [
        world.requests_served("shop/cart", 7),
        world.requests_served("shop/cart", 1, "429"),
        world.requests_served("shop/cart", 2, "503"),
        world.requests_served("other/cart", 7),
        series(f"{server}_sum", lambda second: 2.5 * second),
        *(series(f"{server}_bucket", lambda second: 10 * second, le=le) for le in ("1.0", "+Inf")),
        *(series(f"{client}_bucket", lambda second: 10 * second, le=le) for le in ("2.0", "+Inf")),
        series("up", lambda _: 1),
        series("process_cpu_seconds_total", lambda second: second / 2),
        series("process_resident_memory_bytes", lambda _: 3e8),
        series("process_start_time_seconds", lambda second: 1 if second < 1200 else 2),
        series("queue_depth", lambda second: 9 if second >= 1300 else 0, team="raw", owner="ann@example.com"),
    ]


@pytest.fixture(scope="module")
def prometheus():
    history = world.openmetrics(world.requests_served(name, rate) for name, rate in world.RATES.items())
    history += "\n" + world.openmetrics(cart_history(), range(1000, 1601, 15))
    with needs_server(), run_prometheus(config="rule_files: [rules.yml]", rules=RULES, openmetrics=history) as server:
        yield Prometheus(HttpSettings(url=server.url))


@pytest.fixture(scope="module")
def metrics(prometheus):
    return metrics_of(prometheus, world.window(300, 1450))


class TestPrometheus(contract.MetricsContract):
    @pytest.fixture
    def connector(self, metrics):
        return metrics

    @pytest.mark.parametrize("signal", EXPECTED)
    def test_the_signals_of_a_scraped_service(self, connector, signal):
        query = MetricQuery(signal=signal, window=world.window(1150, 1450), services=(Identity("cart", "shop"),))
        table = connector.fetch(query).table.sort("time")
        assert set(table.select("service", "namespace", "instance").rows()) == {("cart", "shop", "one")}
        assert table["value"][-1] == pytest.approx(EXPECTED[signal])

    def test_a_service_that_never_failed_has_a_ratio_of_zero(self, connector):
        assert set(connector.fetch(contract.rates("pay", signal="error_ratio")).table["value"]) == {0}

    def test_a_refused_query_is_a_failure(self, connector):
        result = connector.fetch(contract.rates("pay", within=world.window(0, 10**6)))
        assert result.status == "failed"
        assert "11,000 points" in result.problem

    def test_finds_the_rule_by_its_name_and_labels(self, prometheus):
        found = prometheus.rules_named("Deep", {"severity": "page", "team": "shop/cart"})
        assert found == [AlertingRule("queue_depth > 5", 120, frozenset({"severity", "team"}))]
        assert prometheus.rules_named("Unknown", {}) == []

    @pytest.mark.parametrize(
        ("labels", "start", "end", "holds"),
        [
            ({"job": "shop/cart", "team": "set by the rule"}, 1200, 1400, True),
            ({"owner": Masker().text("ann@example.com")}, 1200, 1400, True),
            ({"job": "pay"}, 1200, 1400, False),
            ({}, 1100, 1200, False),
            ({}, 1299.7, 1299.7, False),
        ],
    )
    def test_knows_whether_a_rule_holds(self, prometheus, labels, start, end, holds):
        rule = AlertingRule("queue_depth > 5", own_labels=frozenset({"team"}))
        assert prometheus.holds(rule, labels, world.window(start, end), 15) is holds

    def test_a_broken_rule_is_an_error(self, prometheus):
        with pytest.raises(SourceError, match="HTTP 400"):
            prometheus.holds(AlertingRule("rate("), {}, world.window(0, 60), 15)


def test_a_saved_reply_of_query_range_is_a_recordings_metrics(prometheus, tmp_path):
    def download(query):
        window = {"start": world.EPOCH + 1300, "end": world.EPOCH + 1330, "step": 15}
        return http.get(f"{prometheus.settings.url}/api/v1/query_range", params={"query": query, **window}).content

    files = {
        "metrics.csv": None,
        "request_rate.json": download(
            'sum by (job) (rate(http_server_request_duration_seconds_count{job="shop/cart"}[1m]))'
        ),
        "query_range.json": download("up"),
        "error_ratio.json": download("rate("),
    }
    recording = opened(tmp_path, files)
    read = recording.telemetry.metrics.select("namespace", "service", "instance", "signal", "value").rows()
    assert (
        read == [("shop", "cart", "one", "up", 1)] * 3 + [("shop", "cart", "", "request_rate", pytest.approx(10))] * 3
    )
    (gap,) = recording.gaps
    assert gap.reason.startswith("error_ratio.json: not read: line 1: it holds Prometheus's error")


class TestExpressions:
    @pytest.fixture
    def ask(self, metrics):
        def ask(expression, second=120):
            query = MetricQuery(signal="own", window=world.window(second, second), services=(Identity("web", "shop"),))
            return metrics.fetch(query.model_copy(update={"expression": expression}))

        return ask

    def test_series_are_filed_under_the_signal_and_the_service(self, ask):
        expression = 'sum by (job, instance) (rate({job=~"pay.*"}[1m]))'
        result = ask(expression)
        assert (result.text, result.capped, result.table.schema) == (expression, False, METRICS)
        assert set(result.table.select("service", "namespace", "signal").rows()) == {("web", "shop", "own")}
        values = dict(result.table.select("instance", "value").rows())
        assert values == pytest.approx({"instance=one,job=pay": 2, "instance=one,job=pay-gateway": 5})

    def test_labels_are_masked(self, ask):
        assert ask("sum by (owner) (queue_depth)", 1300).table["instance"][0] == Masker().text("owner=ann@example.com")

    def test_the_highest_fifty_are_kept_and_long_labels_stay_apart(self, ask):
        result = ask(" or ".join(f'label_replace(vector({n}), "a", "{"x" * 200}{n}", "", "")' for n in range(60)))
        assert (sorted(result.table["value"]), result.capped) == (list(range(10, 60)), True)
        assert (result.table["instance"].n_unique(), len(result.table["instance"][0])) == (50, 120)

    @pytest.mark.parametrize(("expression", "status"), [("rate(", "failed"), ("none", "empty"), ("0 / 0", "empty")])
    def test_no_values(self, ask, expression, status):
        assert ask(expression).status == status

    @pytest.mark.parametrize(("name", "count"), [*((name, 1) for name in world.ODD_NAMES), ('"} or {job="pay\n', 0)])
    def test_quoted_text_stays_inside_its_string(self, ask, name, count):
        result = ask(f'{{job="{quoted(name)}"}}')
        assert (len(result.table), result.problem) == (count, None)


@pytest.fixture(scope="module")
def jaeger_url():
    with needs_server(), run_jaeger() as server:
        http.post(server.zipkin_url, json=[world.zipkin_span(span) for span in world.SPANS]).raise_for_status()

        def stored():
            replies = [http.get(f"{server.url}/api/traces/{world.trace_id(n)}") for n in {s.trace for s in world.SPANS}]
            return sum(len(reply.json()["data"][0]["spans"]) for reply in replies if reply.is_success) == len(
                world.SPANS
            )

        eventually(stored, what="Jaeger to store the spans")
        # Version 3 goes through an inner gRPC connection, which comes up later than the rest.
        eventually(lambda: answers(f"{server.url}/api/v3/services"), what="Jaeger's version 3 API")
        yield server.url


@pytest.mark.parametrize(
    "target",
    [
        "traces?service=web&start=1&prettyPrint=true",
        "v3/traces?query.service_name=web&query.num_traces=20"
        "&query.start_time_min=2026-01-01T00:00:00Z&query.start_time_max=2027-01-01T00:00:00Z",
    ],
)
def test_what_jaeger_exports_is_a_recordings_traces(jaeger_url, tmp_path, target):
    download = http.get(f"{jaeger_url}/api/{target}").raise_for_status().content
    recording = opened(tmp_path, {"traces-1772366400.json": download})
    read = recording.telemetry.traces.select("span_id", "parent_id", "service", "duration", "failed").rows()
    sent = {(s.id, s.parent, s.service, s.micros * 1000, s.failed) for s in world.SPANS if s.service in ("web", "pay")}
    assert (set(read), recording.gaps) == (sent, ())


class TestJaegerLegacy(contract.TracesContract):
    @pytest.fixture
    def connector(self, jaeger_url):
        with closing(Jaeger(JaegerSettings(url=jaeger_url))) as jaeger:
            yield jaeger


class TestEarlyJaegerV3(contract.TracesContract):
    """Version 1.31 streams one object a line, with base64 ids and the former name for scopes."""

    @pytest.fixture
    def connector(self, jaeger_url):
        with closing(Jaeger(JaegerSettings(url=jaeger_url, api="v3"))) as jaeger:
            yield jaeger

    def test_picks_failing_traces(self, connector):
        """It cannot, and that must not look as if none had failed."""
        assert connector.fetch(contract.traces(failing=True)).status == "failed"
