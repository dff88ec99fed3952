"""Probes find what the general sample missed, and keep to their budget."""

import dataclasses

import polars as pl
import pytest

from connectors.core.errors import SourceError
from connectors.core.masking import Masker
from connectors.core.telemetry.queries import QueryResult
from connectors.core.telemetry.tables import SECOND, Severity
from investigator import investigate
from investigator.analysis.gather.provider import Probed
from investigator.analysis.gather.recorded import FilesProvider
from investigator.analysis.gather.recording import Recording, unpack
from investigator.domain.policy import Policy
from investigator.engine import graph
from investigator.engine.state import Inputs
from tests.support.shop import STACK, Shop, during


class ThinSample(FilesProvider):
    """A source whose general sample happens to hold no bad request, as with a rare fault in a busy system."""

    def gather(self, problem):
        gathered = super().gather(problem)
        spans, lines = gathered.telemetry.traces, gathered.telemetry.logs
        bad = spans.filter(pl.col("failed") | (pl.col("duration") > 0.2 * SECOND))
        thin = dataclasses.replace(
            gathered.telemetry,
            traces=spans.join(bad, on="trace_id", how="anti"),
            logs=lines.join(bad, on="trace_id", how="anti").filter(pl.col("severity") < Severity.ERROR),
        )
        return dataclasses.replace(gathered, telemetry=thin)


def run(folder, provider_type=ThinSample, save_to=None, **policy):
    recording = Recording.open(folder, Masker())
    provider = provider_type(recording.telemetry, Policy(**policy))
    result = graph.investigate(Inputs("test", recording.alerts, provider))
    if save_to:
        unpack(result.recording.pack(), save_to)
    return result.report


@pytest.fixture(scope="module")
def rare_error(tmp_path_factory):
    folder = Shop([during("billing", 0.4, error="KeyError")]).write(tmp_path_factory.mktemp("rare"))
    rows = (folder / "metrics.csv").read_text().splitlines(keepends=True)
    (folder / "metrics.csv").write_text("".join(row for row in rows if ",gateway," in row or row == rows[0]))
    return folder


def test_probes_lead_from_the_alerting_service_to_the_origin_and_its_stack_trace(rare_error):
    assert "billing" not in [cause.service for cause in run(rare_error, max_probes=0).causes]
    report = run(rare_error)
    assert (report.causes[0].service, report.causes[0].kind) == ("billing", "code")
    assert next((step.name, step.service) for step in report.probes) == ("failing traces", "gateway")
    assert ("error logs", "billing") in [(step.name, step.service) for step in report.probes]
    assert STACK in [evidence.detail for evidence in report.evidence]


def test_slow_traces_show_where_the_time_goes(tmp_path):
    folder = Shop([during("stock", 0.5, backend_seconds=1)]).write(tmp_path)
    assert run(folder, max_probes=0).causes[0].kind != "database"
    assert next((cause.service, cause.kind) for cause in run(folder).causes) == ("stock", "database")


def test_the_budgets_end_the_loop(rare_error):
    assert len(run(rare_error, max_probes=1).probes) == 1
    assert {step.service for step in run(rare_error, max_probe_rounds=1).probes} == {"gateway"}


def test_a_probe_that_fails_is_a_gap_and_moves_no_score(rare_error):
    class Refusing(ThinSample):
        def probe(self, requests):
            refusal = SourceError.from_status(403, "")
            return [
                Probed.of(request, [QueryResult.failure(query, refusal) for query in request.queries])
                for request in requests
            ]

    report = run(rare_error, Refusing)
    assert report.causes == run(rare_error, max_probes=0).causes
    assert "refused our credentials (HTTP 403)" in report.gaps[0].reason


def saved(folder, target, provider_type=ThinSample, **policy):
    report = run(folder, provider_type, target, **policy)
    return report.model_copy(update={"recording": str(target)})


def test_a_replay_uses_the_saved_probes_and_settings(rare_error, tmp_path):
    report = saved(rare_error, tmp_path / "saved", confidence_threshold=0.99, max_probes=4)
    assert (len(report.probes), report.verdict) == (4, "inconclusive")
    assert investigate(tmp_path / "saved") == report


def test_a_replay_stops_where_the_clock_stopped_the_live_run(rare_error, tmp_path):
    class Hurried(ThinSample):
        def has_time(self, rounds_done):
            return rounds_done == 0

    report = saved(rare_error, tmp_path / "saved", Hurried)
    assert [gap.source for gap in report.gaps] == ["probes"]
    assert investigate(tmp_path / "saved") == report


def test_a_probe_that_is_missing_on_replay_is_a_gap(rare_error, tmp_path):
    saved(rare_error, tmp_path / "saved", max_probes=0)
    manifest = tmp_path / "saved" / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"max_probes": 0', '"max_probes": 1'))
    assert "the recording does not hold this probe" in investigate(tmp_path / "saved").gaps[0].reason
