from pathlib import Path

import pytest

from connectors.core.masking import Masker
from investigator.analysis.evaluate.ablation import without_signals
from investigator.analysis.gather.recording import Recording
from investigator.domain.settings import Settings
from investigator.engine.api import replay


@pytest.fixture(scope="module")
def saved():
    return Recording.open(Path(__file__).parents[2] / "lab" / "recordings" / "lock", Masker())


def sources_asked(recording):
    records = [*recording.manifest.queries, *(query for probe in recording.manifest.probes for query in probe.queries)]
    return {record.query.source for record in records}


def test_a_source_goes_with_its_probes_and_all_else_stays(saved):
    rest = without_signals(saved, ["traces"])
    assert "traces" in sources_asked(saved) and sources_asked(rest) == sources_asked(saved) - {"traces"}
    assert all(telemetry.all_spans.is_empty() for telemetry in (rest.telemetry, *rest.probe_telemetry))
    inspections = [probe for probe in saved.manifest.probes if probe.inspected]
    assert inspections and [probe for probe in rest.manifest.probes if probe.inspected] == inspections
    assert (rest.manifest.problem, rest.manifest.playbooks) == (saved.manifest.problem, saved.manifest.playbooks)
    assert rest.telemetry.cluster == saved.telemetry.cluster and rest.telemetry.metrics.equals(saved.telemetry.metrics)
    gaps = replay("lock", rest, Settings()).gaps
    assert [gap.reason for gap in gaps if gap.source == "traces"] == ["the recording has none"]


def test_without_calls_every_probe_stays(saved):
    rest = without_signals(saved, ["calls"])
    assert rest.manifest.probes == saved.manifest.probes and rest.telemetry.traces.equals(saved.telemetry.traces)
    assert rest.telemetry.calls.is_empty() and not rest.manifest.reach.in_call_graph
