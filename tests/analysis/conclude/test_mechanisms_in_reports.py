"""What a report makes of an error's words, and what it may rule out."""

from dataclasses import replace

import pytest

from investigator import investigate
from investigator.analysis.conclude.citations import Citations
from investigator.analysis.conclude.tree import TreeBuilder
from investigator.analysis.gather.recording import Recording
from investigator.domain.settings import Settings
from investigator.engine.api import index_recording
from tests.analysis.reason.findings import BACK, FRONT, ISLAND, MIDDLE, SIDE, assessed, found
from tests.support.shop import Shop, during


@pytest.mark.parametrize(
    ("error", "claim"),
    [
        ("MISCONF Errors writing to the AOF file: No space left on device", "it cannot save to its disk"),
        ("cannot execute INSERT in a read-only transaction", "a store that is read-only"),
    ],
)
def test_a_store_that_takes_no_writes_is_named(error, claim, tmp_path):
    cause = investigate(Shop([during("billing", 0.6, error=error)], signals=("traces",)).write(tmp_path)).causes[0]
    assert cause.kind == "database"
    assert claim in cause.summary


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    settings, folder = Settings(), Shop(signals=("metrics",)).write(tmp_path_factory.mktemp("calm"))
    return index_recording("calm", Recording.open(folder, settings.masker), settings)[1].outcome


def status_of(service, outcome, *findings):
    """Beside a clear cause elsewhere."""
    cause = (found(SIDE, "own_errors"), found(SIDE, "cpu_limit"), found(SIDE, "memory_limit"), found(FRONT, "errors"))
    assessment = assessed(*cause, *findings)
    outcome = replace(outcome, assessments=[assessment], findings=[*cause, *findings], _diagnoses={})
    tree = TreeBuilder(outcome, Citations(outcome.manifest.problem, (), ())).build([assessment.suspect(service)])
    return next(node.status for node in tree if node.parent is None and node.service == service.name)


def test_a_missing_call_does_not_rule_out_a_service_that_has_evidence(outcome):
    assert status_of(ISLAND, outcome, found(ISLAND, "own_time", summary="It is slow")) == "investigating"


@pytest.mark.parametrize(("probe", "status"), [(None, "eliminated"), ("slow traces", "investigating")])
def test_what_a_probe_found_is_not_ruled_out(probe, status, outcome):
    passed_on = (found(MIDDLE, "errors", summary="It fails"), found(BACK, "own_errors", summary="It raises"))
    slow = found(MIDDLE, "own_time", 0.4, summary="20 of 20 slow traces", probe=probe)
    assert status_of(MIDDLE, outcome, *passed_on, slow) == status
