"""The four agents, with a model that does its job."""

import json
import shutil
from itertools import count

import pytest

from investigator import investigate
from investigator.analysis.gather.recording import unpack
from investigator.render.markdown import to_markdown
from tests.engine.agents.enriching import CACHE_MISS, alone, enriched_by, words_in
from tests.support.harness import LAB
from tests.support.model import FakeModel, error, proposes, says


def proposed(report):
    return [hypothesis for hypothesis in report.hypotheses if hypothesis.by_model]


def test_a_fault_that_no_playbook_covers_is_found_by_a_hypothesis_and_its_probe(cold_cache, tmp_path):
    def from_the_logs(asked):
        assert "tax table cache miss" in asked.text
        return {"tool": "test_hypothesis"} | CACHE_MISS

    def summary(asked):
        return {"summary": [says("billing has had a cache miss in 43 log lines.", asked.id_of('have "cache miss"'))]}

    script = {
        "restate": lambda asked: {
            "sentences": [says("gateway is slow to answer POST /buy.", asked.id_of("gateway answers"))]
        },
        "propose": proposes("billing's memory is swapped out", "billing", "metric_rises", "memory_bytes"),
        "explore": [{"tool": "logs_here", "service": "billing"}, from_the_logs],
        "challenge": summary,
    }
    assert not any(hypothesis.status == "confirmed" for hypothesis in alone(cold_cache).hypotheses if hypothesis.parent)
    with FakeModel(**script) as model:
        report, recording = enriched_by(cold_cache, model, input_price=2, output_price=10)

    assert model.agents == ["restate", "propose", "explore", "explore", "explore", "challenge"]
    (node,) = proposed(report)
    assert (node.status, node.service, node.parent) == ("confirmed", "billing", "H1")
    (evidence,) = (piece for piece in report.evidence if piece.id in node.evidence_for)
    assert '"cache miss" in the trouble, against 0 of' in evidence.summary and evidence.query.startswith("logs.jsonl")
    assert [trial.result for trial in report.model.trials] == ["failed", "held"]
    assert len(words_in(report)) == 3 and not report.model.dropped
    usage = report.model.usage
    assert usage.cost == pytest.approx((2 * usage.input_tokens + 10 * usage.output_tokens) / 1e6, abs=1e-6)
    shown = to_markdown(report)
    assert "“billing rebuilds its tax table after each cache miss”" in shown and "Usage: 6 calls" in shown
    assert "swapped" not in shown

    unpack(recording.pack(), tmp_path / "saved")  # The endpoint is gone.
    assert investigate(tmp_path / "saved").model_copy(update={"recording": report.recording}) == report


@pytest.mark.parametrize(
    ("proposal", "result", "confirmed"),
    [
        (("billing's tax rates are no longer cached", "billing", "spans_have", "tax.cached=no"), "held", True),
        (("billing's tax rates are cached", "billing", "spans_have", "tax.cached=yes"), "failed", None),
        (("billing accepts too much", "billing", "logs_say", "request accepted"), "failed", None),
        (("stock has a cache miss", "stock", "logs_say", "cache miss"), "failed", None),
        (("billing's latency is from solar flares", "billing", "metric_rises", "latency_mean"), "unmeasured", None),
        (("billing's heap is full", "billing", "metric_rises", "heap_bytes"), "unmeasured", None),
        (("billing was hit by solar flares", "billing", "logs_say", "cache miss"), "held", None),
        (("billing has a cache miss since Redis died", "billing", "logs_say", "cache miss"), "held", None),
        (("billing has no cache miss at all, its disk is full", "billing", "logs_say", "cache miss"), "held", None),
        (("billing misses the local cache, and takes 419 ms", "billing", "logs_say", "cache miss"), "held", True),
        (("billing's disk corruption gives errors", "billing", "logs_say", "ERROR 500"), "unmeasured", None),
        (("billing's disk gives a bad status", "billing", "spans_have", "http.status_code=500"), "unmeasured", None),
    ],
)
def test_a_hypothesis_gains_only_from_a_contrast_that_bears_on_it(cold_cache, proposal, result, confirmed):
    with FakeModel(propose=proposes(*proposal)) as model:
        report, _ = enriched_by(cold_cache, model)
    assert [trial.result for trial in report.model.trials] == [result]
    assert [hypothesis.status == "confirmed" for hypothesis in proposed(report)] == (
        [] if confirmed is None else [confirmed]
    )


@pytest.mark.parametrize("predicts", ["metric_rises", "logs_say"])
@pytest.mark.parametrize("subject", ["The real cause is stock, and that is that. requests_total", "Roll back stock"])
def test_a_subject_cannot_carry_words_past_the_guards(broken_billing, predicts, subject):
    with FakeModel(propose=proposes("billing is odd", "billing", predicts, subject)) as model:
        report, _ = enriched_by(broken_billing, model)
    assert (report.model.trials, report.model.dropped) == ([], 1)


def test_a_sentence_that_leans_on_a_dropped_one_goes_with_it(broken_billing):
    texts = ["billing lost 9,999 orders.", "As a result, billing fails.", "billing raises a KeyError, password="]
    with FakeModel(challenge={"summary": [says(text, "E1") for text in texts]}) as model:
        assert words_in(enriched_by(broken_billing, model)[0]) == texts[2:]


def test_an_agent_that_lost_its_call_is_told_of(broken_billing):
    with FakeModel(propose=error(429, "Slow down", **{"Retry-After": "0"})) as model:
        report, _ = enriched_by(broken_billing, model)
    assert model.agents == ["propose", "challenge"] and "no call was left to propose again" in report.model.stopped


def test_what_the_rules_have_explained_is_no_discovery(broken_billing):
    with FakeModel(propose=proposes("billing raises a KeyError", "billing", "logs_say", "KeyError")) as model:
        report, _ = enriched_by(broken_billing, model)
    assert [hypothesis.confidence < 0.3 for hypothesis in proposed(report)] == [True]


def test_a_clear_case_costs_two_calls_and_a_hard_one_no_more_than_fifteen(broken_billing, cold_cache):
    numbers = count()

    def tireless(_):
        return {"tool": "logs_here", "service": "billing", "argument": f"order {next(numbers)}"}

    with FakeModel(explore=tireless) as model:
        enriched_by(broken_billing, model)
        assert model.agents == ["propose", "challenge"]
        report, _ = enriched_by(cold_cache, model)
    assert report.model.usage.calls == len(model.requests) - 2 == 13  # Two are kept for a later investigation.
    assert model.agents[-1] == "challenge" and not report.model.stopped


def test_its_probes_have_a_budget_of_their_own(cold_cache):
    three = [
        proposes("billing is odd", "billing", "logs_say", phrase)["hypotheses"][0] for phrase in ("aaa", "bbb", "ccc")
    ]
    with FakeModel(propose={"hypotheses": three}) as model:
        report, _ = enriched_by(cold_cache, model, max_probes=2)
    assert len(report.model.trials) == 2


def test_the_smallest_prompt_budget_holds_with_hostile_data(hostile_shop):
    with FakeModel(context=1600) as model:
        report, _ = enriched_by(hostile_shop, model, prompt_tokens=1500, reply_tokens=100)
    assert len(model.asked) == len(model.requests) == 2 and not report.model.stopped
    assert all("E1: " in request.text for request in model.asked)


def test_a_fault_of_ours_in_replaying_the_replies_does_not_cost_the_report(cold_cache, tmp_path, monkeypatch):
    with FakeModel() as model:
        unpack(enriched_by(cold_cache, model)[1].pack(), tmp_path / "saved")
    monkeypatch.setattr("investigator.engine.agents.roles.Agents._prompt", lambda *_: 1 / 0)
    report = investigate(tmp_path / "saved")
    assert report.causes == alone(cold_cache).causes and "ZeroDivisionError" in report.model.stopped


def test_replies_that_a_release_saved_still_replay(tmp_path):
    manifest = shutil.copytree(LAB / "bad-deploy", tmp_path / "saved") / "manifest.json"
    replies = {"propose": {"hypotheses": []}, "challenge": {"summary": [says("payment fails POST /charges.", "E1")]}}
    turns = [{"agent": agent, "prompt": "", "reply": json.dumps(reply)} for agent, reply in replies.items()]
    transcript = {"terms": {"model": "m", "calls": 2, "probes": 6, "prompt_tokens": 3200}, "turns": turns}
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"transcript": transcript}))
    assert words_in(investigate(tmp_path / "saved")) == ["payment fails POST /charges."]
