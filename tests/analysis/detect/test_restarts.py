"""Which restarts are crashes."""

import json

import pytest

from investigator import investigate
from tests.support.shop import ONSET, Shop, at, during


def said_of_restarts(folder, restarts, *, changed="billing", type="deploy", since=0):
    def metrics(service, signal, second, value):
        if (service, signal) != ("billing", "restarts"):
            return value
        return sum(second >= moment for moment in restarts) if second >= since else None

    Shop([during("billing", error="KeyError")], metrics, signals=("metrics",)).write(folder)
    change = {"time": at(ONSET - 10).isoformat(), "service": changed, "type": type, "version": "2"}
    (folder / "changes.jsonl").write_text(json.dumps(change) + "\n")
    report = investigate(folder)
    return report, {item.summary for item in report.evidence if "billing restarted" in item.summary}


@pytest.mark.parametrize("type", ["deploy", "config", "restart"])
def test_the_restart_that_applies_a_change_is_no_crash(tmp_path, type):
    report, said = said_of_restarts(tmp_path, [ONSET], type=type)
    assert said <= {"billing restarted only as part of a change to it"}
    assert report.causes[0].service == "billing"
    assert report.causes[0].kind != "crash"


def test_further_restarts_are_crashes(tmp_path):
    report, said = said_of_restarts(tmp_path, [ONSET, ONSET + 30, ONSET + 60])
    assert said == {"billing restarted 2 times"}
    assert report.causes[0].kind == "crash"


@pytest.mark.parametrize("how", [{"changed": "search"}, {"type": "flag"}, {"since": ONSET - 15}], ids=str)
def test_a_restart_that_the_change_did_not_need_counts(tmp_path, how):
    assert said_of_restarts(tmp_path, [ONSET + 30], **how)[1] == {"billing restarted 1 time"}
