"""Which service a lock in a shared database affects."""

import dataclasses
import json

import pytest

from connectors.core.masking import Masker
from connectors.core.telemetry.inspections import InspectionResult, Locks, LockWait
from investigator.analysis.gather.provider import Probed
from investigator.analysis.gather.recorded import FilesProvider
from investigator.analysis.gather.recording import Recording
from investigator.domain.manifest import ProbeCapabilities
from investigator.domain.policy import Policy
from investigator.engine import graph
from investigator.engine.state import Inputs
from tests.support.shop import ONSET, Shop, at, during


def run(folder, table, waiter, holder, services=()):
    wait = LockWait(
        table=table,
        blocking_statement=f"LOCK TABLE {table}",
        blocking_application=holder,
        blocking_state="idle in transaction",
        blocking_pid=7,
        waiting_statements=(f"SELECT * FROM {table}",),
        waiting_applications=(waiter,),
        samples=6,
        most_waiting=3,
        longest_seconds=1,
    )

    class Locked(FilesProvider):
        def gather(self, problem):
            return dataclasses.replace(super().gather(problem), reach=ProbeCapabilities(databases={"shop": services}))

        def probe(self, requests):
            return [
                self._inspect(request) if request.inspection else FilesProvider.probe(self, [request])[0]
                for request in requests
            ]

        def _inspect(self, request):
            locks = Locks(samples=12, seconds=2.5, waits=(wait,))
            answer = {"observation": locks} if request.inspection.check == "locks" else {"reason": "timed out"}
            return Probed.of(request, [], InspectionResult(inspection=request.inspection, text="", **answer))

    recording = Recording.open(folder, Masker())
    return graph.investigate(Inputs("", recording.alerts, Locked(recording.telemetry, Policy()))).report


@pytest.mark.parametrize(
    ("signal", "table", "waiter", "services", "ours"),
    [
        ("metrics", "reports", "restock-job", (), False),
        ("metrics", "reports", "stock-7d9f", (), True),
        ("metrics", "reports", "JDBC Driver", ("stock",), True),
        ("traces", "items", "JDBC Driver", (), True),
        ("traces", "reports", "JDBC Driver", ("stock",), False),
    ],
)
def test_a_wait_counts_only_where_something_ties_it_to_the_service(signal, table, waiter, services, ours, tmp_path):
    report = run(
        Shop([during("stock", backend_seconds=0.4)], signals=(signal,)).write(tmp_path), table, waiter, "etl", services
    )
    assert report.causes[0].service == "stock"
    assert (f"lock on {table}" in report.summary.what) == ours


@pytest.mark.parametrize(("holder", "suggested"), [("stock", True), ("etl", False)])
def test_a_deploy_is_not_rolled_back_for_another_applications_lock(holder, suggested, tmp_path):
    Shop([during("stock", backend_seconds=0.4)], signals=("traces",)).write(tmp_path)
    change = {"time": at(ONSET - 400).isoformat(), "service": "stock", "type": "deploy", "version": "2"}
    (tmp_path / "changes.jsonl").write_text(json.dumps(change))
    assert any(action.type == "rollback" for action in run(tmp_path, "items", "stock", holder).actions) == suggested
