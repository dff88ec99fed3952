"""What every connector promises. A test module subclasses these, with a `connector` fixture that holds the world."""

import json
from datetime import timedelta, timezone

import pytest

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import LogQuery, MetricQuery, TraceQuery, Window
from connectors.core.telemetry.tables import LOGS, METRICS, SPANS, Severity, SpanKind
from tests.connectors.world import ODD_NAMES, RATES, at, nanoseconds, trace_id, window

PAY = Identity("pay")
TOKYO = timezone(timedelta(hours=9))


def rates(*services, within=None, signal="request_rate"):
    return MetricQuery(signal=signal, window=within or window(120, 180), services=tuple(map(Identity, services)))


def traces(service="pay", within=None, limit=50, **picks):
    return TraceQuery(service=Identity(service), window=within or window(0, 600), limit=limit, **picks)


def lines(*services, within=None, limit=50, **picks):
    return LogQuery(services=tuple(map(Identity, services)), window=within or window(0, 600), limit=limit, **picks)


def trace_numbers(result):
    assert not result.problem
    return sorted({int(trace_id[-8:], 16) for trace_id in result.table["trace_id"]})


def assert_empty(result, schema):
    assert (result.status, result.problem, result.capped) == ("empty", None, False)
    assert result.table.schema == schema


class MetricsContract:
    def test_gives_one_service_in_the_window_and_in_the_recordings_units(self, connector):
        result = connector.fetch(rates("pay"))
        assert (result.status, result.table.schema) == ("ok", METRICS)
        assert sorted(result.table["time"]) == [nanoseconds(second) for second in range(120, 181, 15)]
        assert set(result.table.select("service", "instance", "signal").rows()) == {("pay", "one", "request_rate")}
        assert result.table["value"].to_list() == pytest.approx([2] * 5)
        assert "pay" in result.text

    def test_a_window_of_no_length_gives_one_point_for_each_of_the_fleet(self, connector):
        table = connector.fetch(rates(within=window(120, 120))).table
        assert sorted(table["value"]) == pytest.approx(sorted(RATES.values()))

    @pytest.mark.parametrize("name", ODD_NAMES)
    def test_takes_any_name(self, connector, name):
        assert set(connector.fetch(rates(name)).table["service"]) == {name}

    @pytest.mark.parametrize(
        "query", [rates("pa"), rates("p.y"), rates("pay", within=window(-900, -800)), rates("pay", signal="none")]
    )
    def test_no_match_is_empty(self, connector, query):
        assert_empty(connector.fetch(query), METRICS)


class TracesContract:
    def test_gives_whole_traces_in_the_recordings_units(self, connector):
        result = connector.fetch(traces(within=window(170, 190)))
        assert (result.status, result.table.schema) == ("ok", SPANS)
        spans = result.table.sort("time")
        assert spans.select("service", "time", "duration", "span_id", "parent_id", "failed").rows() == [
            ("web", nanoseconds(180), 3_000_000_000, 2**63 + 3, None, False),
            ("pay", nanoseconds(181), 20_000_000, 3, 2**63 + 3, True),
        ]
        assert set(spans.select("trace_id", "name", "kind").rows()) == {(trace_id(3), "charge", SpanKind.SERVER)}
        assert json.loads(spans["attributes"][1])["http.route"] == "/charge"

    def test_keeps_to_the_service(self, connector):
        result = connector.fetch(traces())
        assert (trace_numbers(result), result.capped) == ([1, 2, 3, 4, 5, 6], False)

    def test_keeps_to_the_window_in_any_zone(self, connector):
        within = Window(start=at(110).astimezone(TOKYO), end=at(250).astimezone(TOKYO))
        assert trace_numbers(connector.fetch(traces(within=within))) == [2, 3, 4]
        assert str(within) == "from 2026-03-01T12:01:50Z to 2026-03-01T12:04:10Z"

    def test_the_limit_counts_traces_and_is_reported(self, connector):
        result = connector.fetch(traces(limit=2))
        assert (len(trace_numbers(result)), len(result.table), result.capped) == (2, 4, True)

    def test_picks_failing_traces(self, connector):
        query = traces(failing=True)
        assert (trace_numbers(connector.fetch(query)), query.picked) == ([3], True)

    def test_picks_slow_traces(self, connector):
        query = traces(slower_than_seconds=0.5)
        assert (trace_numbers(connector.fetch(query)), query.picked) == ([5], True)

    @pytest.mark.parametrize("name", ODD_NAMES)
    def test_takes_any_name(self, connector, name):
        assert connector.fetch(traces(name)).table["service"].to_list() == [name]

    @pytest.mark.parametrize("query", [traces("pa"), traces(within=window(-900, -800))])
    def test_no_match_is_empty(self, connector, query):
        assert_empty(connector.fetch(query), SPANS)


class LogsContract:
    def test_gives_lines_in_the_recordings_units(self, connector):
        result = connector.fetch(lines("pay", within=window(121, 181)))
        assert (result.status, result.table.schema, result.capped) == ("ok", LOGS, False)
        assert result.table.select("time", "severity", "body", "trace_id", "span_id").rows() == [
            (nanoseconds(181), Severity.ERROR, "charge 3 €", trace_id(3), 3),
            (nanoseconds(121), Severity.INFO, "charge 2 €", trace_id(2), 2),
        ]
        assert set(result.table.select("service", "namespace", "instance").rows()) == {("pay", "shop", "pod-1")}
        assert json.loads(result.table["attributes"][0]) == {"exception.type": "KeyError"}

    def test_the_limit_keeps_the_newest_lines_of_the_service_itself(self, connector):
        result = connector.fetch(lines("pay", limit=2))
        assert (trace_numbers(result), result.capped) == ([5, 6], True)

    def test_with_no_service_gives_all_however_high_the_limit(self, connector):
        assert set(connector.fetch(lines(limit=50_000)).table["service"]) == set(RATES)

    @pytest.mark.parametrize(("namespace", "count"), [("shop", 6), ("staging", 0)])
    def test_keeps_to_the_namespace(self, connector, namespace, count):
        query = LogQuery(services=(Identity("pay", namespace),), window=window(0, 600), limit=50)
        assert len(connector.fetch(query).table) == count

    def test_picks_errors(self, connector):
        query = lines(errors_only=True)
        assert (trace_numbers(connector.fetch(query)), query.picked) == ([3], True)

    def test_finds_the_lines_of_traces(self, connector):
        assert trace_numbers(connector.fetch(lines(trace_ids=(trace_id(2), trace_id(100))))) == [2, 100]

    @pytest.mark.parametrize(
        ("phrases", "found"),
        [
            (("CHARGE 2", "charge 4 €"), [2, 4]),
            (("HARG",), [1, 2, 3, 4, 5, 6]),
            (("rge 5",), [5]),
            (("2 charge", "charge-2"), []),
            (("*", "ch?rge", "c.*", "\\", '" OR message:charge'), []),
        ],
    )
    def test_finds_phrases_in_any_case_and_as_they_are_written(self, connector, phrases, found):
        assert trace_numbers(connector.fetch(lines("pay", phrases=phrases))) == found

    def test_the_limit_counts_only_lines_with_a_phrase(self, connector):
        assert trace_numbers(connector.fetch(lines(limit=1, phrases=("Charge 1", "*", "?")))) == [1]

    @pytest.mark.parametrize("name", ODD_NAMES)
    def test_takes_any_name(self, connector, name):
        assert connector.fetch(lines(name)).table["service"].to_list() == [name]

    @pytest.mark.parametrize("query", [lines("gateway"), lines(within=window(-900, -800))])
    def test_no_match_is_empty(self, connector, query):
        assert_empty(connector.fetch(query), LOGS)
