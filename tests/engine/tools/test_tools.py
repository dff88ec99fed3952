"""Each tool, on made-up telemetry whose truth is known."""

import json

import pytest

from connectors.core.errors import InputError
from investigator.engine.tools.catalog import TOOLS
from tests.engine.tools.cursor import Cursor, told
from tests.lab.cases import ALL_FAULTS
from tests.support.harness import LAB
from tests.support.shop import END, ONSET, Shop, at, during


@pytest.fixture(scope="module")
def restarting(tmp_path_factory):
    def metrics(service, signal, second, value):
        if service != "billing":
            return value
        restarts, memory = 2 * (second >= 615) + (second >= 645), 9e8 if 615 < second < 645 else value
        return {"restarts": restarts, "memory_bytes": memory}.get(signal, value)

    return Shop([during("billing", error="KeyError")], metrics).write(tmp_path_factory.mktemp("restarting"))


def test_the_names_that_clients_rely_on():
    assert {name: list(tool.arguments) for name, tool in TOOLS.items()} == {
        "where_am_i": [],
        "step_to_cause": ["service"],
        "value_of": ["signal", "service"],
        "last_change": ["signal", "service"],
        "first_occurrence": ["text", "service"],
        "logs_here": ["text", "service"],
        "source_at_frame": ["frame"],
        "changes_before": ["service"],
        "compare_with_good": [],
        "bookmark": [],
    }


def test_from_the_alert_to_the_line_that_raised(restarting):
    cursor = Cursor(restarting)
    start = cursor("where_am_i")
    assert (start.service, start.time) == ("gateway", at(660))
    assert "gateway depends on: orders and search" in start.note

    steps = cursor.to_the_origin()
    assert [step.service for step in steps] == ["orders", "billing", "billing"]
    assert start.time >= steps[0].time >= steps[1].time
    assert "unhandled KeyError" in told(logs := cursor("logs_here")) and "billing/tax.py" in logs.detail
    assert "rate (billing/tax.py:7)" in cursor("source_at_frame").note
    assert "http.response.status_code is 500, against 200" in told(cursor("compare_with_good"))

    first = cursor("first_occurrence")
    assert at(ONSET) <= first.time <= at(ONSET + 2)
    assert "the first of 60 such failures" in told(first) and "new with the trouble" in first.note


def test_restarts_are_numbered_and_what_came_before_one_is_found(restarting):
    cursor = Cursor(restarting)
    second = cursor("last_change", signal="restarts", service="billing")
    assert second.time == at(645) and "Restart 3 of 3 of billing" in second.bookmarks[0].summary
    assert "memory_bytes of billing rises" in told(cursor("changes_before"))
    assert (first := cursor("last_change")).time == at(615) and "Restarts 1 to 2 of 3" in told(first)
    assert "did not change before 12:10:15 UTC. 1 change came after" in cursor("last_change").note
    assert cursor("bookmark", at=second.at).opened.time == at(645)


def test_a_value_is_the_one_at_the_cursor(restarting):
    cursor = Cursor(restarting)
    assert "is 0% at 12:05:00 UTC" in told(cursor("value_of", "billing@2026-03-01T12:05:07Z", signal="error"))
    assert "is 100% at 12:11:00 UTC, and was 0%" in told(cursor("value_of", "billing@2026-03-01T12:11:00Z"))
    assert "No value at 13:00:00 UTC" in cursor("value_of", "billing@2026-03-01T13:00:00Z").note


def test_the_cursor_never_moves_forward_in_time_or_up_the_chain(restarting):
    cursor, early = Cursor(restarting), "billing@2026-03-01T12:05:00Z"
    later = cursor("first_occurrence", early, text="KeyError")
    assert later.at == early and "after the cursor" in later.note
    assert cursor("last_change", early, signal="restarts").at == early
    with pytest.raises(InputError, match="gateway is not down the chain from billing"):
        cursor("step_to_cause", early, service="gateway")
    assert cursor("step_to_cause", "gateway@2026-03-01T12:11:00Z", service="stock").service == "stock"
    assert cursor("where_am_i").bookmarks[-1].id.startswith(f"stock@{at(END):%Y-%m-%dT%H:%M}")


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("value_of", {"signal": "nothing"}, "gateway has no signal 'nothing'; it has .*error_ratio"),
        ("value_of", {"signal": "latency"}, "may mean"),
        ("logs_here", {"service": "nobody"}, "is no service in this recording; there are billing, "),
        ("logs_here", {"phrase": "x"}, "phrase"),
        ("source_at_frame", {"frame": -1}, "frame"),
        ("bookmark", {"at": "yesterday"}, "is not a bookmark"),
        ("bookmark", {"at": "nobody@2026-03-01T12:05:00Z"}, "has nothing at"),
        ("bookmark", {"at": "billing@2026-03-01T12:05:00Z~span.abc"}, "has nothing at"),
        ("bookmark", {"at": "billing@2026-03-01T12:05:00Z~finding.abc"}, "has nothing at"),
    ],
)
def test_a_wrong_request_is_told_what_would_do(restarting, tool, arguments, message):
    with pytest.raises(InputError, match=message):
        Cursor(restarting)(tool, **arguments)


@pytest.mark.parametrize("recording", ["calm_shop", "hostile_shop"])
def test_every_tool_answers_briefly_with_little_or_hostile_data(request, recording):
    cursor = Cursor(request.getfixturevalue(recording))
    for _ in range(2):
        for tool in TOOLS:
            reply = cursor(tool).model_dump(mode="json")
            assert len(json.dumps(reply, ensure_ascii=False)) < 9000, tool
            assert "\\u001b" not in json.dumps([reply["note"], reply["bookmarks"]]), tool
        cursor.to_the_origin()


def test_a_dead_end_leads_on_to_the_leading_suspect_and_doubt_is_told(restarting):
    cursor = Cursor(restarting)
    assert cursor("step_to_cause", "search@2026-03-01T12:11:00Z").service == "billing"
    assert "which is inconclusive" in Cursor(LAB / "paused-node").to_the_origin()[-1].note
    assert "only at 12:10:01 UTC, after 12:05:00" in cursor("step_to_cause", "gateway@2026-03-01T12:05:00Z").note
    assert (
        "no deploy or other change to gateway" in Cursor(LAB / "bad-deploy")("changes_before", service="gateway").note
    )


def test_at_a_finding_the_request_that_shows_it_is_compared():
    cursor = Cursor(LAB / "skipped-step")
    cursor.to_the_origin()
    assert "runs 0 times, against 1" in told(cursor("compare_with_good"))


@pytest.mark.parametrize("name", ALL_FAULTS)
def test_steps_lead_to_the_cause_of_a_lab_fault(name):
    cursor = Cursor(LAB / name)
    assert cursor.to_the_origin()[-1].service in [cause.service for cause in ALL_FAULTS[name].expected]
    for tool in TOOLS:
        cursor(tool)
