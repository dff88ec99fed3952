"""What a playbook's `finding` probe matches."""

import pytest

from investigator.analysis.gather.playbooks import shipped_playbooks
from investigator.analysis.probes.finding_match import match_finding
from investigator.domain.playbook_probes import FindingRule
from tests.analysis.reason.findings import BACK, found

FAILURE = found(
    BACK,
    "database_errors",
    summary="back's database call fails in 429 of 500 requests",
    operation="redis GET",
    error="i/o timeout",
    detail="at Cart.load(Cart.java:7)",
)


def series(signal, direction, check="other_series"):
    return found(BACK, check, source="metrics", selection=signal, direction=direction)


def finding_rules(hypotheses):
    for hypothesis in hypotheses:
        yield from ((hypothesis.claim, rule) for rule in hypothesis.probes if isinstance(rule, FindingRule))
        yield from finding_rules(hypothesis.children)


SHIPPED = [pair for playbook in shipped_playbooks() for pair in finding_rules(playbook.hypotheses)]


@pytest.mark.parametrize(
    ("rule", "groups"),
    [
        ({"error": "^redis (?P<command>\\w+): i/o"}, {"command": "GET"}),
        ({"error": "cart.java"}, {}),
        ({"error": "429"}, None),
        ({"matching": "fails in 429"}, {}),
        ({"error_class": ["dns", "timeout"]}, {}),
        ({"error_class": ["dns"]}, None),
        ({"error_class": ["timeout"], "error": "postgres"}, None),
        ({"error_class": ["timeout"], "checks": ["own_errors"]}, None),
        ({"moved": [{"direction": "rose"}]}, None),
    ],
)
def test_each_part_that_is_given_must_match(rule, groups):
    assert match_finding(FindingRule(probe="finding", found=1, **rule), FAILURE) == groups


@pytest.mark.parametrize(
    ("finding", "claim"),
    [
        (series("redis_evicted_keys", "rose"), "cache is full"),
        (series("redis_evicted_keys", "fell"), None),
        (series("cache_hit_ratio", "fell"), "miss its cache"),
        (series("cache_hit_ratio", "rose"), None),
        (series("keyspace_misses", "rose"), "miss its cache"),
        (series("lag", "rose"), "backlog is growing"),
        (series("flag", "rose"), None),
        (series("upstream_failures_rate", "rose"), "None of the resolvers"),
        (series("failed_reloads", "rose"), "cannot load its new configuration"),
        (series("memory_bytes", "climbed", "memory"), "memory leaks"),
        (series("memory_bytes", "rose", "memory"), None),
        (FAILURE, "cannot use its cache"),
        (found(BACK, "refused_calls", error="lookup back: no such host"), "does not resolve"),
        (found(BACK, "rejections", error="HTTP 429"), "rate limit"),
        (found(BACK, "rejections", error="HTTP 404", summary="in 429 of 500 requests"), None),
        (found(BACK, "job_failed", facts={"outcome": "failed"}), "until the Job $job is deleted"),
        (found(BACK, "job_failed", facts={"outcome": "unfinished"}), None),
    ],
)
def test_the_shipped_playbooks_read_a_findings_fields(finding, claim):
    matched = [text for text, rule in SHIPPED if rule.is_specific and match_finding(rule, finding) is not None]
    assert [claim in text for text in matched] == ([True] if claim else [])


def test_no_shipped_playbook_reads_a_sentence():
    assert [claim for claim, rule in SHIPPED if rule.matching or {"affected", "growth"} & set(rule.where)] == []
