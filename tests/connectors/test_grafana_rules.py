"""Grafana's chains of queries and expressions, as PromQL."""

import msgspec
import pytest

from connectors.grafana.api import rule_uid_in
from connectors.grafana.rules import GrafanaRule
from tests.support.grafana import DATASOURCE, condition, query, reduce, rule, step, threshold

RATE = 'sum(rate(a{job="pay"}[5m]))'


def translated(*steps):
    found = msgspec.json.decode(msgspec.json.encode(rule("Trouble", *steps)), type=GrafanaRule)
    return found.as_alerting_rule(DATASOURCE)


@pytest.mark.parametrize(
    ("steps", "comparison"),
    [
        ([reduce(), threshold("gt", 0.05)], "> 0.05"),
        ([threshold("lte", 1234567, 0, of="A")], "<= 1234567"),
        ([reduce(settings={"mode": "dropNN"}), step("C", "math", expression="${B} < -2")], "< -2"),
        ([step("C", "classic_conditions", conditions=[condition("lt", 3, of="A")])], "< 3"),
    ],
)
def test_a_last_value_against_a_number_can_be_run(steps, comparison):
    found = translated(query(RATE), *steps)
    assert (found.expression, found.for_seconds, found.can_be_run) == (f"({RATE}) {comparison}", 120, True)


@pytest.mark.parametrize(
    "steps",
    [
        [query(RATE), reduce("mean"), threshold("gt", 1)],
        [query(RATE), reduce(settings={"mode": "replaceNN", "replaceWithValue": 9}), threshold("gt", 1)],
        [query(RATE), reduce(), threshold("within_range", 1, 2)],
        [query(RATE), step("C", "classic_conditions", conditions=[condition("gt", 3, of="A", reducer="avg")])],
        [query(RATE), query("b", "B"), step("C", "math", expression="$A / $B > 1")],
        [query(RATE, to=300), reduce(), threshold("gt", 1)],
        [query(RATE, uid="another"), reduce(), threshold("gt", 1)],
        [query(RATE, kind="loki"), reduce(), threshold("gt", 1)],
        [query(f"{RATE} / rate(b[$__rate_interval])"), reduce(), threshold("gt", 1)],
        [query(RATE), threshold("gt", 1, of="C")],
    ],
)
def test_any_other_rule_only_shows_what_it_reads(steps):
    found = translated(*steps)
    assert RATE in found.expression
    assert not found.can_be_run


def test_a_rule_on_sql_has_no_expression():
    assert translated({"refId": "A", "datasourceUid": "db", "model": {"rawSql": "SELECT 1"}}) is None


@pytest.mark.parametrize(
    ("link", "uid"),
    [
        ("https://grafana.example/sub/alerting/grafana/ab-C_9/view?orgId=1", "ab-C_9"),
        ("/alerting/r1/edit", "r1"),
        ("/alerting/grafana/../view", None),
        ("/alerting/grafana/a%2Fb/view", None),
        ("/alerting/list", None),
    ],
)
def test_only_a_plain_uid_is_taken_from_a_link(link, uid):
    assert rule_uid_in(link) == uid
