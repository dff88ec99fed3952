"""Asking sources: several for one signal, under several names, and within the limits."""

import polars as pl
import pytest

from connectors.core.errors import SourceError
from connectors.core.masking import Masker
from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.queries import QueryResult
from connectors.core.telemetry.tables import Telemetry
from connectors.recording.connector import RecordingConnector
from connectors.recording.files import RecordingFolder
from connectors.recording.reader import read_telemetry
from investigator import investigate
from investigator.analysis.gather import plan
from investigator.analysis.gather.budget import Budget
from investigator.analysis.gather.sources import LiveSource, Sources
from investigator.domain.settings.limits import Limits
from tests.connectors import contract, world
from tests.support.shop import Shop, alert_body, during, top


class Store:
    def __init__(self, telemetry=None, error=None):
        self.asked, self._telemetry, self._error = [], telemetry or Telemetry(), error

    def fetch(self, query):
        self.asked.append(query)
        return (
            QueryResult.failure(query, self._error) if self._error else RecordingConnector(self._telemetry).fetch(query)
        )


@pytest.fixture
def telemetry(tmp_path):
    world.write_recording(tmp_path)
    return read_telemetry(RecordingFolder(tmp_path), Masker())


def sources(signal, aliases=None, limits=None, **stores):
    live = [LiveSource(name, signal, store, 10) for name, store in stores.items()]
    return Sources(live, Masker(), Budget(Limits(**limits or {})), Aliases.from_settings(aliases or {}))


def test_two_stores_of_one_signal_are_both_read_and_a_line_in_both_counts_once(telemetry):
    old, new = (Store(Telemetry(logs=telemetry.logs[part])) for part in (slice(0, 4), slice(2, 6)))
    (result,) = sources("logs", old=old, new=new).ask([contract.lines("pay")])
    assert (result.status, sorted(result.table["body"])) == ("ok", [f"charge {n} €" for n in range(1, 7)])


@pytest.mark.parametrize("empty", [False, True])
def test_a_store_that_fails_is_named_whatever_the_other_has(telemetry, empty):
    stores = {"loki": Store(error=SourceError("timed out")), "elasticsearch": Store(None if empty else telemetry)}
    (result,) = sources("logs", **stores).ask([contract.lines("pay")])
    assert (result.status, result.problem, len(result.table)) == ("partial", "loki timed out", 0 if empty else 6)


def test_a_store_that_turns_out_to_hold_no_such_signal_is_no_source():
    asking = sources("traces", search=Store(error=SourceError("no such index", absent=True)))
    assert "traces" in asking
    assert asking.ask([contract.traces()])[0].absent
    assert "traces" not in asking


@pytest.mark.parametrize("query", [contract.traces("payment"), contract.lines("payment")], ids=["traces", "logs"])
def test_a_service_is_asked_for_under_its_aliases_and_comes_back_under_its_name(telemetry, query):
    (result,) = sources(query.source, {"payment": ("pay", "pay-gateway")}, store=Store(telemetry)).ask([query])
    assert len(result.table.filter(pl.col("service") == "payment")) == 7
    assert set(result.table["service"]) <= {"payment", "web"}


def test_lines_are_capped_in_the_queries_themselves_and_each_gets_its_share(telemetry):
    store = Store(telemetry)
    asking = sources("logs", limits={"max_log_lines": 8}, store=store)
    many, few = asking.ask([contract.lines("pay"), contract.lines("pay-gateway")])
    assert [query.limit for query in store.asked] == [3, 3]
    assert (len(many.table), few.status) == (3, "ok")
    assert many.problem == "the cap of 8 log lines for one investigation was hit (limits.max_log_lines)"
    later = [asking.ask([contract.lines("pay")])[0] for _ in range(5)]
    assert sum(len(result.table) for result in (many, few, *later)) <= 8
    assert later[-1].status == "failed"


def test_queries_past_the_cap_are_never_sent(telemetry):
    store = Store(telemetry)
    asking = sources("logs", limits={"max_queries": 3}, store=store)
    results = [result for _ in range(2) for result in asking.ask([contract.lines("pay"), contract.lines("web")])]
    assert (len(store.asked), [result.status for result in results]) == (3, ["ok", "empty", "ok", "failed"])


def test_aliases_in_the_settings_hold_for_a_recording_too(tmp_path):
    Shop([during("billing", network_seconds=0.4)]).write(tmp_path / "saved", alert_body())
    (tmp_path / "settings.yaml").write_text("aliases: {invoices: billing}")
    assert top(investigate(tmp_path / "saved", config=tmp_path / "settings.yaml"))[:2] == ("root_cause", "invoices")


def test_the_default_caps_leave_the_largest_usual_batch_whole():
    small = [contract.lines(str(n), limit=plan.LINES_A_SLICE) for n in range(15)]
    large = [contract.lines(str(n), limit=plan.TRACE_LINES_A_SLICE) for n in range(15 * plan.MAX_TRACED_SERVICES)]
    assert all(wanted == asked for wanted, asked in Budget(Limits()).allot([*small, *large]).items())


def test_what_a_modest_query_does_not_ask_for_goes_to_the_rest():
    allotted = Budget(Limits(max_log_lines=400)).allot([contract.lines(str(n), limit=n) for n in (20, 500, 900)])
    assert [query.limit for query in allotted.values()] == [20, 140, 140]
