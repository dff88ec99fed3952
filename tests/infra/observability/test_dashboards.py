"""The dashboards' structure, and their sums over a history that one run of the service cannot make."""

import re
from collections import Counter
from itertools import product

import pytest

from tests.infra.observability.boards import BOARDS, JOB, PANELS, shown
from tests.servers import run_prometheus
from tests.servers.fixtures import needs_server

each_board = pytest.mark.parametrize("name", ["health", "outcomes"])

# Grafana shows an id that it does not know as a suffix, with no error.
UNITS = {"none", "short", "s", "bytes", "percentunit", "reqpm", "cpm"}
NOW = 1_700_006_000
MINUTES = 60


def test_uids_and_titles_are_unique():
    assert len({board["uid"] for board in BOARDS.values()}) == len(BOARDS)
    assert len(PANELS) == sum(len(board["panels"]) for board in BOARDS.values())


@each_board
def test_panels_have_their_own_ids_and_fill_the_grid_without_overlap(name):
    panels = BOARDS[name]["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    cells = Counter(
        cell
        for at in (panel["gridPos"] for panel in panels)
        for cell in product(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"]))
    )
    assert cells == Counter(product(range(24), range(max(y for _, y in cells) + 1)))


@each_board
def test_every_panel_has_a_description_a_unit_and_ordered_thresholds(name):
    for panel in BOARDS[name]["panels"]:
        defaults = panel["fieldConfig"]["defaults"]
        assert panel["description"], panel["title"]
        assert defaults["unit"] in UNITS, panel["title"]
        if panel["type"] != "timeseries" or "thresholds" in defaults:
            base, *bounds = (step["value"] for step in defaults["thresholds"]["steps"])
            assert base is None and bounds == sorted(set(bounds)), panel["title"]


@each_board
def test_every_query_follows_the_data_source_and_the_job(name):
    source, job = BOARDS[name]["templating"]["list"]
    chosen = {"type": "prometheus", "uid": "${datasource}"}
    assert (source["name"], source["type"], source["query"]) == ("datasource", "datasource", "prometheus")
    assert (job["name"], job["datasource"]) == ("job", chosen)
    for panel in BOARDS[name]["panels"]:
        assert panel["datasource"] == chosen
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"])
        for target in panel["targets"]:
            assert target["datasource"] == chosen
            assert target["range"] == (panel["type"] == "timeseries") != target["instant"]
            selectors = re.findall(r'\b(?:up|investigator_\w+|process_\w+)\b(\{job="\$job")?', target["expr"])
            assert selectors and all(selectors), target["expr"]
            assert "vector(" not in target["expr"]


def _series(metric, instance, values, **labels):
    """`values` holds a level by the minutes before now at which it starts. Before the first there is no series."""
    text = ",".join(f'{name}="{value}"' for name, value in {"job": JOB, "instance": instance, **labels}.items())
    for ago in range(max(values), -1, -1):
        level = values[min(since for since in values if since >= ago)]
        yield f"investigator_{metric}{{{text}}} {level} {NOW - 60 * ago}"


def _history():
    for instance in "ab":
        yield from _series("looks_waiting", instance, {MINUTES: 300})
        yield from _series("looks_waiting_limit", instance, {MINUTES: 1000})
        yield from _series("incidents_open", instance, {MINUTES: 7})
        yield from _series("workers", instance, {MINUTES: 2})
        yield from _series("workers_busy", instance, {MINUTES: 1})
        yield from _series("database_up", instance, {MINUTES: int(instance == "a")})
        for rating, count in {"right": 6, "partly": 1, "wrong": 1}.items():
            yield from _series("feedback", instance, {MINUTES: count}, rating=rating, verdict="root_cause")
    yield from _series("incidents_open", "c", {MINUTES: 99}, job="investigator-staging")
    yield from _series("looks_total", "a", {MINUTES: 0, 50: 2, 30: 0, 20: 1}, verdict="root_cause")  # It restarts.
    yield from _series("looks_total", "b", {MINUTES: 0, 40: 1}, verdict="root_cause")
    yield from _series("gaps_total", "b", {MINUTES: 0, 40: 1}, source="logs")
    # Each replica makes one report: a in under 2 s, and b in under 10 s.
    for bound in ("2", "10", "+Inf"):
        yield from _series("time_to_report_seconds_bucket", "a", {50: 1}, le=bound)
        yield from _series("time_to_report_seconds_bucket", "b", {40: int(bound != "2")}, le=bound)
    # Most earlier requests were slow, and the 10 of the last minute were quick.
    for bound, before in {"0.1": 20, "10": 100, "+Inf": 100}.items():
        yield from _series("backend_seconds_bucket", "a", {MINUTES: before, 0: before + 10}, le=bound, backend="loki")


@pytest.fixture(scope="module")
def two_replicas():
    with needs_server(), run_prometheus(openmetrics="\n".join(_history())) as server:
        yield server.url


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Database", {"Database": 0}),
        ("Open incidents", {"Open incidents": 7}),
        ("Queue used", {"Queue used": 0.3}),
        ("Queue and workers", {"waiting": 300, "busy": 2, "workers": 4}),
        ("Root causes rated right", {"Root causes rated right": 0.75}),
        ("Incidents rated", {"root causes": 8, "all": 8}),
        ("Verdicts", {"root_cause": 4}),
        ("Reports with a gap", {"logs": 0.25}),
        ("Time to report", {"median": 2, "95th percentile": 9.2}),
        ("Source latency, 95th percentile", {"loki": 0.095}),
    ],
)
def test_two_replicas_count_once_what_they_share_and_add_what_is_their_own(two_replicas, title, expected):
    assert shown(two_replicas, title, NOW) == pytest.approx(expected)


def test_a_share_of_no_reports_is_empty_and_not_nan(two_replicas):
    assert shown(two_replicas, "Reports with a gap", NOW - 55 * 60) == {}
