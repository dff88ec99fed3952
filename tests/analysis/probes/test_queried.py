"""Probes that ask a source: an answer moves a score, and a failure is a gap that moves none."""

import dataclasses
import socket

import psycopg
import pytest

from connectors.core.errors import SourceError
from connectors.core.masking import Masker
from connectors.core.telemetry.queries import QueryResult
from connectors.core.telemetry.tables import LOGS
from connectors.network.settings import TargetSettings
from connectors.postgres.settings import PostgresSettings
from investigator import investigate
from investigator.analysis.gather.inspecting import Inspector
from investigator.analysis.gather.provider import Probed
from investigator.analysis.gather.recorded import FilesProvider
from investigator.analysis.gather.recording import Recording, unpack
from investigator.domain.playbook import Playbook
from investigator.domain.policy import Policy
from investigator.engine import graph
from investigator.engine.state import Inputs
from tests.servers.network import free_port
from tests.support.shop import Shop, during
from tests.support.stand_in import Reply, StandIn

RULES = [
    {"probe": "promql", "title": "Depth", "query": 'depth{job="$service"}', "above": 1},
    {"probe": "log_search", "phrases": ["out of widgets"]},
    *(
        {"probe": name}
        for name in ("lock_waits", "long_transactions", "connections", "query_plan", "tcp", "tls", "http")
    ),
]


class Reaching(FilesProvider):
    """A recording's telemetry, with real inspections beside it."""

    def __init__(self, telemetry, inspector, error, policy):
        super().__init__(telemetry, policy)
        self._inspector, self._error = inspector, error

    def gather(self, problem):
        reach = self._inspector.capabilities.model_copy(update={"promql": bool(self._error)})
        return dataclasses.replace(super().gather(problem), reach=reach)

    def probe(self, requests):
        started = self._inspector.start([request.inspection for request in requests if request.inspection])
        return [
            Probed.of(request, [], started[request.inspection].result())
            if request.inspection
            else Probed.of(request, [QueryResult.failure(query, self._error) for query in request.queries])
            if request.variant and self._error
            else super(Reaching, self).probe([request])[0]
            for request in requests
        ]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    lines = [("INFO", "request accepted"), ("WARN", "Out of widgets again")]
    shop = Shop([during("stock", backend_seconds=0.3, lines=lines)], signals=("traces", "logs"))
    return Recording.open(shop.write(tmp_path_factory.mktemp("slow")), Masker())


def asking(*rules, children=()):
    weights = {"found": 5, "absent": -3, "implicates": 1}
    hypotheses = [
        {"claim": f"It is {rule['probe']}", "alongside": True, "probes": [rule | weights], "children": children}
        for rule in rules
    ]
    return Playbook.model_validate({"name": "test", "when": {"services": ["stock"]}, "hypotheses": hypotheses})


def run(recording, playbooks, database=None, target=None, error=None, save_to=None, **policy):
    databases = {"shop": PostgresSettings(url=database, timeout_seconds=1)} if database else {}
    targets = {"stock": TargetSettings(url=target, timeout_seconds=0.5)} if target else {}
    provider = Reaching(recording.telemetry, Inspector(databases, targets, Masker()), error, Policy(**policy))
    result = graph.investigate(Inputs("test", recording.alerts, provider, playbooks))
    if save_to:
        unpack(result.recording.pack(), save_to)
    return result.report


def scores(report):
    causes = [(cause.service, cause.confidence, cause.kind, cause.kind_confidence) for cause in report.causes]
    return causes, [(hypothesis.description, hypothesis.confidence) for hypothesis in report.hypotheses]


def assert_only_gaps(report, recording, rules):
    assert scores(report) == scores(run(recording, []))
    failed = [step for step in report.probes if step.result.startswith("failed")]
    assert len(failed) == sum("the probe" in gap.reason for gap in report.gaps)
    assert len([step for step in failed if step.service == "stock"]) == len(rules)
    assert all(step.before == step.after for step in failed)


@pytest.mark.parametrize("failure", ["refused", "timed out"])
def test_every_probe_that_gets_no_answer(failure, recording, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if failure == "timed out" else free_port()
        rules = [rule for rule in RULES if failure == "refused" or rule["probe"] != "tcp"]  # That one does connect.
        addresses = f"postgresql://u:hunter2@127.0.0.1:{port}/shop", f"https://127.0.0.1:{port}/health"
        report = run(recording, [asking(*rules)], *addresses, SourceError(failure), tmp_path)
    assert_only_gaps(report, recording, rules)
    assert "hunter2" not in report.model_dump_json() + (tmp_path / "manifest.json").read_text()
    assert investigate(tmp_path) == report.model_copy(update={"recording": str(tmp_path)})


def test_every_probe_that_is_forbidden(recording, postgres):
    url = postgres.create_database("forbidden")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE TABLE items (sku text); CREATE ROLE may_do_nothing LOGIN")
    rules = [rule for rule in RULES if rule["probe"] not in ("tcp", "tls")]
    with StandIn(lambda request: Reply(403)) as server:
        database = f"{url}{'&' if '?' in url else '?'}user=may_do_nothing"
        report = run(recording, [asking(*rules)], database, server.url, SourceError.from_status(403, ""))
    assert_only_gaps(report, recording, rules)


@pytest.mark.parametrize(("status", "expected"), [(503, "confirmed"), (200, "eliminated")])
def test_a_targets_answer_counts_for_or_against(status, expected, recording):
    with StandIn(lambda request: Reply(status)) as server:
        report = run(recording, [asking({"probe": "http"})], target=server.url)
    assert [hypothesis.status for hypothesis in report.hypotheses if hypothesis.playbook] == [expected]
    assert "network" in [piece.source for piece in report.evidence]


def test_nothing_is_asked_of_an_address_that_the_settings_do_not_list(recording):
    report = run(recording, [asking(*(rule for rule in RULES if rule["probe"] != "log_search"))])
    assert report == run(recording, [])


@pytest.mark.parametrize(("phrase", "expected"), [("out of widgets", "confirmed"), ("request accepted", "eliminated")])
def test_a_log_search_counts_only_for_lines_that_became_common(phrase, expected, recording):
    report = run(recording, [asking({"probe": "log_search", "phrases": [phrase]})])
    assert [hypothesis.status for hypothesis in report.hypotheses if hypothesis.playbook] == [expected]


@pytest.mark.parametrize("capped", [False, True])
def test_a_search_of_logs_that_was_cut_off_clears_nobody(capped, recording):
    class FindingNoLines(FilesProvider):
        def probe(self, requests):
            nothing = QueryResult(LOGS.to_frame(), "", capped=capped)
            return [
                Probed.of(request, [nothing] * len(request.queries)) if request.queries[0].source == "logs" else answer
                for request, answer in zip(requests, super().probe(requests), strict=True)
            ]

    playbook = asking({"probe": "log_search", "phrases": ["out of widgets"]})
    inputs = Inputs("test", recording.alerts, FindingNoLines(recording.telemetry, Policy()), [playbook])
    report = graph.investigate(inputs).report
    cited = {probe.name: bool(probe.evidence) for probe in report.probes if probe.service == "stock"}
    assert (cited["error logs"], cited["log search"]) == (not capped, not capped)


@pytest.mark.parametrize(
    ("phrase", "depth", "asked"), [("out of widgets", 2, 2), ("out of widgets", 1, 1), ("never logged", 2, 1)]
)
def test_children_are_probed_once_their_parent_is_confirmed_and_within_the_depth(phrase, depth, asked, recording):
    child = {"claim": "Again", "probes": [{"probe": "log_search", "phrases": ["again"], "found": 5}]}
    report = run(recording, [asking({"probe": "log_search", "phrases": [phrase]}, children=[child])], max_depth=depth)
    assert [step.name for step in report.probes].count("log search") == asked
