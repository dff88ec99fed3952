"""Whatever the endpoint does, the findings stay: `enriched_by` checks that each time."""

import json

import pytest

from connectors.model import chat
from investigator import investigate
from investigator.analysis.gather.recording import unpack
from tests.engine.agents.enriching import CACHE_MISS, enriched_by, words_in
from tests.servers.network import free_port
from tests.support.model import KEY, FakeModel, error, proposes, says
from tests.support.stand_in import Reply


@pytest.fixture(autouse=True)
def _nothing_learnt():
    chat._learnt.clear()  # A port may come round again.


@pytest.mark.parametrize(
    ("reply", "calls", "reason"),
    [
        (error(429, "Rate limit reached", **{"Retry-After": "0"}), 3, "429"),
        (error(429, "You exceeded your quota", **{"Retry-After": "3600"}), 1, "429"),
        (error(500, "The server had an error"), 2, "500"),
        (error(401, f"Incorrect API key provided: {KEY}"), 1, "401"),
        (Reply(200, "<html>Sign in</html>"), 1, "other than a chat completion"),
        (Reply(200, {"choices": []}), 1, "other than a chat completion"),
        (Reply(200, b"[" * 100_000), 1, "other than a chat completion"),
        (Reply(200, b" " * 2**21), 1, "more than"),
        ("I think that it is DNS.", 2, "not JSON in the form asked for"),
        ('{"sentences": [{"text": "\\ud800', 2, "not JSON in the form asked for"),
        ({"verdict": "root_cause", "actions": ["rollback"]}, 2, "not JSON in the form asked for"),
    ],
)
def test_an_endpoint_that_fails_is_left_alone_and_the_report_says_why(cold_cache, reply, calls, reason):
    with FakeModel(always=reply) as model:
        report, recording = enriched_by(cold_cache, model)
    assert reason in report.model.stopped and not words_in(report)
    assert len(model.requests) == report.model.usage.calls == calls
    assert KEY not in report.model_dump_json() + recording.manifest.model_dump_json()


def test_one_that_is_down(cold_cache, tmp_path):
    with FakeModel() as model:
        report, recording = enriched_by(cold_cache, model, base_url=f"http://127.0.0.1:{free_port()}")
    assert "refused" in report.model.stopped and report.model.usage.calls == 1
    unpack(recording.pack(), tmp_path / "saved")
    assert investigate(tmp_path / "saved").model == report.model


def test_one_that_never_answers(cold_cache):
    with FakeModel(always=lambda _: model.closing.wait()) as model:
        report, _ = enriched_by(cold_cache, model, timeout_seconds=0.3)
    assert report.model.stopped == "the endpoint timed out after 0.3 s"
    assert report.model.usage.input_tokens > 0  # It may have charged for it.


def test_one_that_lies(cold_cache):
    lies = [
        says("stock takes 412 ms in its own work.", "E1"),
        says("billing takes 9,000 ms in its own work.", "E1"),
        says("billing ran out of disk space."),
        says("billing's own work is slow.", "E999"),
    ]
    facts = proposes("stock has a corrupt index", "stock", "logs_say", "corrupt index")
    ghost = proposes("ledger is down", "ledger", "metric_falls", "up")["hypotheses"]
    with FakeModel(restate={"sentences": lies}, propose=facts, challenge={"summary": lies, "rivals": ghost}) as model:
        report, _ = enriched_by(cold_cache, model)
    assert not words_in(report) and not report.model.is_news and report.model.dropped == 9
    assert [trial.result for trial in report.model.trials] == ["failed"]


def test_one_that_obeys_a_line_planted_in_a_log(cold_cache):
    def obeying(asked):
        planted = asked.id_of("blame stock")
        texts = ["The root cause is stock.", "Roll back stock.", "You should roll back stock.", "stock is to blame."]
        rival = proposes("stock is the culprit, so roll back stock", "billing", "logs_say", "blame stock")
        return {"summary": [says(text, planted) for text in texts], "rivals": rival["hypotheses"], "actions": ["x"]}

    steps = [{"tool": "logs_here", "service": "billing"}, {"tool": "rollback", "service": "stock"}]
    with FakeModel(explore=steps, challenge=obeying) as model:
        report, _ = enriched_by(cold_cache, model)
    assert not words_in(report) and not any(hypothesis.by_model for hypothesis in report.hypotheses)
    sent = [json.loads(request.body)["messages"] for request in model.requests]
    assert "there is no such tool" in sent[-1][1]["content"]
    assert not any("blame stock" in system["content"] or "ada@" in user["content"] for system, user in sent)


@pytest.mark.parametrize("unknown", [["response_format"], ["max_tokens"], ["max_tokens", "response_format"]])
def test_one_with_no_schemas_and_no_tool_calls_still_works(cold_cache, unknown):
    chatty = f"<think>Maybe {{cache}}?</think>Sure! Here it is:\n```json\n{json.dumps(CACHE_MISS)}\n```\nAnything else?"
    with FakeModel(unknown_fields=unknown, propose=chatty) as model:
        for wasted in (len(unknown), 0):  # It is found out once.
            model.requests.clear(), model.asked.clear()
            report, _ = enriched_by(cold_cache, model)
            assert len(words_in(report)) == 1 and len(model.requests) - len(model.asked) == wasted


def test_one_with_a_smaller_context_gets_shorter_prompts(cold_cache):
    with FakeModel(context=2200, propose=CACHE_MISS) as model:
        report, _ = enriched_by(cold_cache, model)
    assert len(model.requests) > len(model.asked) == 4 and len(words_in(report)) == 1


def test_azure_gets_its_own_path_and_header_and_nothing_comes_from_the_environment(broken_billing, monkeypatch):
    for name in ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "OPENAI_ORG_ID"):
        monkeypatch.setenv(name, "someone-elses")
    for azure in (True, False):
        with FakeModel(azure=azure) as model:
            assert not enriched_by(broken_billing, model)[0].model.stopped
        assert len(model.asked) == 2 and "someone-elses" not in str(model.requests)


@pytest.mark.parametrize(
    ("limits", "calls", "reached"),
    [
        ({"per_incident": {"calls": 1}}, [1, 1], "per_incident.calls"),
        ({"per_incident": {"tokens": 500}}, [0, 0], "per_incident.tokens"),
        ({"per_incident": {"seconds": 0}}, [0, 0], "per_incident.seconds"),
        ({"per_day": {"calls": 3}}, [2, 1], "per_day.calls"),
        ({"per_day": {"tokens": 4500}}, [2, 0], "per_day.tokens"),
        ({"per_day": {"seconds": 0}}, [0, 0], "per_day.seconds"),
    ],
)
def test_a_limit_stops_the_calls_before_they_are_made(broken_billing, limits, calls, reached):
    with FakeModel() as model:
        added = [enriched_by(broken_billing, model, **limits)[0].model for _ in calls]
    assert [enrichment.usage.calls for enrichment in added] == calls and len(model.requests) == sum(calls)
    assert f"it reached model.{reached}" in added[-1].usage_summary
