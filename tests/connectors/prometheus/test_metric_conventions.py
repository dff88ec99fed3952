"""Conventions as a user writes them, and the PromQL that no installable server can run."""

import pytest

from connectors.core.errors import InputError
from connectors.core.telemetry.aliases import Aliases
from connectors.prometheus.discovery import DiscoveredMetric, DiscoveredMetrics
from connectors.prometheus.fleet import Fleet
from connectors.prometheus.selection import promql_for
from investigator.analysis.gather.conventions import load_conventions, shipped_conventions
from investigator.analysis.gather.playbooks import load_playbooks
from tests.connectors import contract
from tests.connectors.discovered import convention_named


def test_names_with_dots_are_quoted_as_prometheus_3_wants():
    seen = [
        DiscoveredMetric("http.server.request.duration_count", {"job": "pay"}, 1, True, "http.response.status_code")
    ]
    fleet = Fleet(
        [
            DiscoveredMetrics(convention_named(name), seen)
            for name in ("opentelemetry-http", "opentelemetry-http-dotted")
        ],
        Aliases(),
    )
    query = contract.rates("pay", signal="error_ratio")
    failing = '{__name__="http.server.request.duration_count",job=~"pay","http.response.status_code"=~"5.."}[60s]'
    assert failing in promql_for(query, fleet.service_metrics(query.signal), True)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "conventions").mkdir()
    return tmp_path


def test_a_users_convention_comes_first_and_replaces_its_namesake(folder):
    (folder / "conventions" / "own.yml").write_text("metrics: [{name: micrometer, requests: {counters: [hits]}}]")
    loaded, shipped = load_conventions(folder), shipped_conventions()
    assert (loaded.metrics[0].metrics, len(loaded.metrics), loaded.logs) == (
        ["hits"],
        len(shipped.metrics),
        shipped.logs,
    )


def test_a_playbook_that_was_kept_in_a_folder_of_that_name_is_still_one(folder):
    (folder / "conventions" / "cache.yaml").write_text("enabled: false")
    assert "cache" not in [playbook.name for playbook in load_playbooks(folder)]
    assert load_conventions(folder) == shipped_conventions()


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("signals: {depth: 'max by ($by) (depth)'}", "must select a metric by name"),
        ("signals: {depth: 'max(depth{$selector})'}", "must keep the labels"),
        ("signals: {depth: 'max by ($by) (depth{$selector}[$range])'}", r"has \$range"),
        ("labels: {service: [a.b]}", r"labels.service\[0\]"),
        ("requests: {seconds: [took_bucket]}", "name it without its suffix, as took"),
        ("where: a", "expected requests with a metric's name"),
    ],
)
def test_a_mistake_names_its_file_and_line(folder, entry, cause):
    (folder / "conventions" / "own.yaml").write_text(f"metrics:\n  - name: own\n    {entry}\n")
    with pytest.raises(InputError, match=rf"own.yaml, line [23]: .*{cause}"):
        load_conventions(folder)
