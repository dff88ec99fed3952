"""From a service down to the statement and the kind of request, on spans alone."""

import json
import random

import pytest

from investigator import investigate
from tests.support.shop import END, ONSET, Shop, alert_body, at, during, top

TYPES = ["card", "wallet", "voucher", "invoice"]
HOLDER = "UPDATE items SET reserved = reserved + 1 WHERE batch = $1"


def with_attributes(then=lambda attributes, second: {}, service="stock", seed=3):
    """Every request has a type, a region and some ids. `then` says what follows from them."""
    chance = random.Random(seed)

    def fault(name, second, instance, draw):
        if name != service:
            return {}
        attributes = {
            "payment.type": chance.choice(TYPES),
            "region": chance.choice(["eu", "us", "ap"]),
            "order.id": f"o-{chance.getrandbits(40)}",
            "batch.id": f"b-{int(second) // 300}",  # Changes exactly at the onset.
            "amount": chance.randrange(5000),
        }
        return {"attributes": attributes} | (then(attributes, second) if second >= ONSET else {})

    return fault


def locking(holder_type, statement):
    lock = {"until": 0}

    def then(attributes, second):
        if second < lock["until"]:
            return {"backend_until": lock["until"]}
        if attributes["payment.type"] != holder_type:
            return {}
        lock["until"] = second + 2.5
        return {"backend_until": lock["until"], "backend_seconds": 0} | ({"statement": statement} if statement else {})

    return then


def run(folder, *faults, rate=2):
    return investigate(Shop(list(faults), signals=("traces",), rate=rate).write(folder))


@pytest.mark.parametrize("holder_type", TYPES[:2])
@pytest.mark.parametrize("statement", [HOLDER, None], ids=["its own statement", "the same statement"])
def test_a_lock_that_holds_everyone_up_leads_to_those_who_take_it(holder_type, statement, tmp_path):
    report = run(tmp_path, with_attributes(locking(holder_type, statement)), rate=4)
    assert top(report) == ("root_cause", "stock", "database")
    for text in ("lock on items", statement or "SELECT * FROM items", f"payment.type = {holder_type}"):
        assert text in report.summary.what
    assert holder_type in report.summary.next_step


@pytest.mark.parametrize("changes", [{"backend_seconds": 0.3}, {"error": "KeyError"}], ids=["slow", "failing"])
def test_one_value_sets_the_bad_requests_apart(changes, tmp_path):
    report = run(tmp_path, with_attributes(lambda has, _: changes if has["payment.type"] == "voucher" else {}))
    assert "The bad requests have payment.type = voucher" in report.causes[0].details


def test_two_values_together(tmp_path):
    def then(has, second):
        return {"error": "KeyError"} if (has["payment.type"], has["region"]) == ("card", "eu") else {}

    what = run(tmp_path, with_attributes(then), rate=4).summary.what
    assert "payment.type = card" in what
    assert "region = eu" in what


def test_a_value_that_only_the_caller_records(tmp_path):
    latest = {}

    def at_the_door(has, second):
        latest.update(has)
        return {}

    def below(name, second, instance, draw):
        return {"error": "KeyError"} if name == "billing" and latest.get("region") == "ap" else {}

    assert "region = ap" in run(tmp_path, with_attributes(at_the_door, "gateway"), below).summary.what


@pytest.mark.parametrize("seed", range(4))
def test_ids_and_chance_are_not_taken_for_a_pattern(seed, tmp_path):
    report = run(tmp_path, with_attributes(seed=seed), during("stock", 0.3, error="KeyError"), rate=1)
    assert top(report) == ("root_cause", "stock", "code")
    assert report.causes[0].details == []


def test_a_statement_that_is_always_slow_is_named_and_not_called_a_lock(tmp_path):
    report = run(tmp_path, during("stock", backend_seconds=1.5))
    assert report.causes[0].details == ["The time goes to `SELECT * FROM items WHERE sku = $1`"]


def test_a_statement_that_runs_in_a_loop(tmp_path):
    report = run(tmp_path, during("stock", backend_calls=40))
    assert top(report) == ("root_cause", "stock", "database")
    assert "many times" in report.summary.what


@pytest.mark.parametrize(("calls", "seconds", "kind"), [(40, 0.002, "code"), (1, 0.5, "database")])
def test_a_loop_that_came_with_a_release_is_in_its_code(calls, seconds, kind, tmp_path):
    Shop([during("stock", backend_calls=calls, backend_seconds=seconds)], signals=("traces",)).write(tmp_path)
    deploy = {"time": at(ONSET - 10).isoformat(), "service": "stock", "type": "deploy", "version": "2"}
    (tmp_path / "changes.jsonl").write_text(json.dumps(deploy))
    assert top(investigate(tmp_path)) == ("root_cause", "stock", kind)


def test_a_slow_cache_is_not_called_a_slow_statement(tmp_path):
    cache = during("stock", start=0, backend_attributes={"db.system.name": "redis"}, statement="GET stock:1")
    assert run(tmp_path, cache, during("stock", backend_seconds=0.3)).causes[0].details == [
        "stock's cache is slow, in GET items"
    ]


@pytest.mark.parametrize(
    ("error", "kind", "claim"),
    [
        ("PoolTimeout: couldn't get a connection after 3.00 sec", "database", "connection pool is exhausted"),
        ("FATAL: sorry, too many clients already", "database", "no connection to spare"),
        ("DeadlockDetected: deadlock detected", "database", "queue for a lock"),
        ("ValueError: setting TAX_RATE must be a number", "config", "setting TAX_RATE"),
        ("Could not resolve placeholder 'tax.rate'", "config", "setting tax.rate"),
        ("OOM command not allowed when used memory > 'maxmemory'", "database", "cache is full"),
        ("OSError: No space left on device", "disk", "disk is full"),
        ("KeyError in the settings page", "code", "fault in its code"),
    ],
)
def test_an_errors_own_words_lead_down_a_playbook(error, kind, claim, tmp_path):
    report = run(tmp_path, during("stock", error=error), rate=1)
    assert top(report) == ("root_cause", "stock", kind)
    assert claim in report.summary.what


def test_a_lock_that_is_taken_only_now_and_then_is_dated_from_the_first_time(tmp_path):
    taking = locking("wallet", None)
    report = run(tmp_path, with_attributes(lambda has, second: taking(has, second) if second % 12 < 5 else {}), rate=8)
    assert report.causes[0].onset < at(ONSET + 20)
    assert "payment.type = wallet" in report.summary.what


def test_requests_that_miss_the_cache(tmp_path):
    def behind_a_cache(name, second, instance, draw):
        missed = draw < (0.9 if second >= ONSET else 0.1)
        cached = {"backend_attributes": {"db.system.name": "redis"}, "statement": "GET stock:1"}
        return {} if name != "stock" else {"backend_seconds": 0.2} if missed else cached

    assert "stock's requests miss its cache" in run(tmp_path, behind_a_cache).summary.what


def test_a_consumer_that_falls_behind_is_not_called_dead(tmp_path):
    Shop(signals=("traces",)).write(tmp_path, alert_body("search"))
    onset, end = (int(at(second).timestamp()) * 10**9 for second in (ONSET, END))
    requests = [json.loads(line) for line in (tmp_path / "traces.jsonl").read_text().splitlines()]
    for request in requests:
        scope = request["resourceSpans"][0]["scopeSpans"][0]
        for span in (span for span in scope["spans"] if span["name"] == "POST /search"):
            late = max(0, int(span["startTimeUnixNano"]) - onset) * 2
            span.update({key: int(span[key]) + late for key in ("startTimeUnixNano", "endTimeUnixNano")}, kind=5)
        for span in (span for span in scope["spans"] if "10.0.0.4" in str(span["attributes"])):
            span.update(kind=4)  # The calls to search become messages.
        scope["spans"] = [span for span in scope["spans"] if int(span["endTimeUnixNano"]) < end]
    (tmp_path / "traces.jsonl").write_text("\n".join(map(json.dumps, requests)))
    cause = investigate(tmp_path).causes[0]
    assert (cause.service, cause.kind) == ("search", "unknown")
    assert cause.details == ["A backlog is growing at search (seen in its traces)"]


def test_the_tree_records_each_step(tmp_path):
    report = run(tmp_path, with_attributes(locking("card", HOLDER)), rate=4)
    nodes = {hypothesis.id: hypothesis for hypothesis in report.hypotheses}
    step = next(probe for probe in report.probes if "head of a queue" in probe.result)
    node = nodes[step.hypothesis]
    assert step.before < 0.2 < 0.7 < step.after == node.confidence
    assert step.evidence[0] in node.evidence_for
    lock = nodes[node.parent]
    assert step.round > next(probe.round for probe in report.probes if probe.hypothesis == lock.id)
    assert node.confidence <= lock.confidence <= nodes[lock.parent].confidence


def test_a_third_party_that_answers_as_ever_is_ruled_out(tmp_path):
    report = run(tmp_path, during("billing", own_seconds=0.3), rate=1)
    cleared = next(hypothesis for hypothesis in report.hypotheses if hypothesis.service == "pay.example")
    assert (cleared.status, len(cleared.evidence_against)) == ("eliminated", 1)
