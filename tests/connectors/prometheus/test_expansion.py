"""What a rule reads, and over which ranges."""

import pytest

from connectors.prometheus.expansion import ExpandedRule, RuleRanges
from connectors.prometheus.promql import conditions_in
from connectors.prometheus.rules import RecordingRule
from connectors.prometheus.selectors import Matcher, Selector


@pytest.mark.parametrize(
    ("text", "metric", "labels"),
    [
        ('a:b{job="x", code=~"5..",path!="/", }', "a:b", {"job": "x"}),
        (
            """{"http.server", "service.name"='a,b="c"', d=`\\`}""",
            "http.server",
            {"service.name": 'a,b="c"', "d": "\\"},
        ),
        ('{__name__="a", job = "x\\"y"}', "a", {"job": 'x"y'}),
        ('a{job="', "a", {}),
    ],
)
def test_a_selector_gives_its_metric_and_labels(text, metric, labels):
    selector = Selector.parse(text)
    assert (selector.metric, selector.labels) == (metric, labels)


def test_a_pattern_is_anchored_takes_linear_time_and_may_be_broken():
    assert Matcher("job", "=~", "a|b").accepts(["a", "ab"]) == [True, False]
    assert Matcher("job", "!~", "(a+)+b").accepts(["a" * 200]) == [True]
    assert Matcher("job", "=~", "(").accepts(["("]) == [False]


def test_conditions_are_split_outside_of_brackets_and_strings():
    expression = '((a > 1 and on (x) b) or ignoring (y) (c{d="or"} / (e or f) unless g and h)) # or i'
    assert conditions_in(expression) == [["a > 1", "b"], ['c{d="or"} / (e or f)', "h"]]


@pytest.mark.parametrize(
    ("expression", "labels", "short", "long"),
    [
        ("job:errors:rate5m > 1", {}, 300, None),
        ("a:burnrate1h30m > 1 and a:burnrate30s > 1", {}, 30, 5400),
        ("(s:r5m > 1 and s:r1h > 1) or (s:r30m > 1 and s:r6h > 1)", {}, 300, 21_600),
        ("rate(a[1h]) > 1 and rate(a[5m]) > 1", {}, 300, 3600),
        ("avg_over_time(a:rate5m[1h]) > 1", {}, 3600, None),
        ("", {"short": "2h", "long": "1d"}, 7200, 86_400),
        # A baseline, or a least number of requests, is no long window.
        ("rate(a[5m]) > 2 * rate(a[1w])", {}, 300, None),
        ('rate(a{code="500"}[5m]) > 1 and increase(a[1d]) > 100', {}, 300, None),
        ("cluster:k8s:under_300ms > node_load5m", {"long": "yes"}, None, None),
    ],
)
def test_the_ranges_in_names_and_labels(expression, labels, short, long):
    assert ExpandedRule(expression, labels).ranges == RuleRanges(short, long)


RECORDED = [
    *(
        RecordingRule(f"sli:{name}", f'rate(errors{{job="{job}"}}[{window}])', {"slo": slo})
        for job, slo in (("cart", "adding"), ("pay", "paying"))
        for name, window in (("fast", "2m"), ("slow", "3h"))
    ),
    RecordingRule("burn", "sli:fast / 0.01", {}),
    RecordingRule("by:job", 'sum by (job) (rate(errors{job="cart"}[1m]))', {}),
    RecordingRule("a:loop", "a:loop", {}),
]


def fetched(expression, **labels):
    return ExpandedRule.fetch(expression, labels, lambda names: [rule for rule in RECORDED if rule.name in names])


@pytest.mark.parametrize(
    ("expression", "labels", "jobs", "ranges"),
    [
        ('sli:slow{slo="paying"} > 1 and sli:fast{slo="paying"} > 1', {}, ["pay"], RuleRanges(120, 10_800)),
        ("burn > 14", {"slo": "adding"}, ["cart"], RuleRanges(120)),
        ('by:job{job="pay"} > 1', {}, ["pay"], RuleRanges()),
        ('hour() > 8 and sum(x{job="pay"}) > 1 unless on () up{job="backup"}', {}, ["pay"], RuleRanges()),
        ("a:loop", {}, [], RuleRanges()),
    ],
)
def test_only_the_alerts_own_recording_rules_are_expanded(expression, labels, jobs, ranges):
    rule = fetched(expression, **labels)
    assert [selector.labels["job"] for selector in rule.selectors if "job" in selector.labels] == jobs
    assert rule.ranges == ranges


@pytest.mark.parametrize("expression", ["rate(errors_total[5m]) > 1", "up == 0", ""])
def test_a_plain_rule_costs_no_request(expression):
    asked = []
    ExpandedRule.fetch(expression, {}, lambda names: asked.append(names) or [])
    assert asked == []
