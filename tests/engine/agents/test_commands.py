"""`investigate` with a model, `explain` and `bookmark`."""

import json
import threading

from tests.engine.agents.enriching import CACHE_MISS, alone, ask
from tests.support.harness import LAB
from tests.support.model import FakeModel, error, says
from tests.support.service import run_cli, running_cli
from tests.support.shop import Shop, during


def run(*arguments, model=None):
    return run_cli(*arguments, **model.environment() if model else {})


def test_the_report_is_printed_before_the_model_has_answered(cold_cache, tmp_path):
    was_read = threading.Event()
    with FakeModel(restate=lambda _: was_read.wait(60) and {"sentences": []}, propose=CACHE_MISS) as model:
        command = ["investigate", cold_cache, "--save", tmp_path / "copy", "--html", tmp_path / "page.html"]
        with running_cli(*command, **model.environment()) as process:
            assert any(line.startswith("Gaps") for line in process.stdout) and model.agents in ([], ["restate"])
            was_read.set()
            rest = " ".join(process.stdout.read().split())
    assert process.returncode == 0 and "“billing rebuilds its tax table after each cache miss”" in rest
    assert "From the language model scripted-1" in (tmp_path / "page.html").read_text()
    assert not (cold_cache / "manifest.json").exists()
    assert json.loads(run("investigate", "--json", tmp_path / "copy").stdout)["model"]["usage"]["calls"] == 4


def test_the_model_can_be_left_out(calm_shop):
    with FakeModel() as model:
        assert json.loads(run("investigate", "--json", "--no-model", calm_shop, model=model).stdout)["model"] is None
        assert not model.requests
        assert json.loads(run("investigate", "--json", calm_shop, model=model).stdout)["model"]["usage"]["calls"] == 2


def test_when_did_the_second_restart_happen_and_what_came_just_before(tmp_path):
    def metrics(service, signal, second, value):
        own = {"restarts": (second >= 615) + (second >= 660), "memory_bytes": 9e8 if second == 645 else value}
        return own.get(signal, value) if service == "billing" else value

    def answer(asked):
        restart, before = asked.id_of("Restart 2 of 2"), asked.id_of("memory_bytes of billing rises")
        true = [says("The second restart of billing was at 12:11:00 UTC.", restart)]
        true.append(says("Its memory rose to 858 MiB at 12:10:45 UTC.", before))
        return {"sentences": [*true, says("A third one came at 12:11:30 UTC.", restart)]}

    folder = Shop([during("billing", down=True)], metrics, ("metrics",)).write(tmp_path / "shop")
    steps = [{"tool": "last_change", "service": "billing", "argument": "restarts"}, {"tool": "changes_before"}]
    with FakeModel(look_up=steps, answer=answer) as model:
        ran = run("explain", folder, "When did the second restart happen, and what came just before?", model=model)
    shown = " ".join(ran.stdout.split())
    assert ran.returncode == 0 and "“The second restart of billing was at 12:11:00 UTC.”" in shown
    assert "858 MiB at 12:10:45 UTC.”" in shown and "third" not in shown and "Dropped as unsupported: 1" in shown
    bookmarks = [line.split()[1] for line in ran.stdout.splitlines() if line.strip().startswith("bookmark ")]
    opened = [json.loads(run("bookmark", "--json", folder, bookmark).stdout)["time"] for bookmark in bookmarks]
    assert opened == ["2026-03-01T12:11:00Z", "2026-03-01T12:10:45Z"]


def test_a_question_is_masked_and_one_with_no_answer_says_so():
    with FakeModel(look_up=lambda _: {"tool": "where_am_i"}) as model:
        answer = ask(LAB / "kill", "Was ada@shop.example charged?", model)
    assert not answer.sentences and answer.evidence and "ada@" not in str(model.requests) + answer.question
    assert model.agents == ["look_up", "look_up", "answer"]  # It was going in circles.


def test_that_nothing_changed_can_be_cited_and_advice_comes_from_the_report():
    def answer(asked):
        return {"sentences": [says("payment had no restart before 07:31:19 UTC.", asked.id_of("did not change"))]}

    with FakeModel(
        look_up=[{"tool": "last_change", "service": "payment", "argument": "restarts"}], answer=answer
    ) as model:
        given = ask(LAB / "kill", "Did it restart, and what should I do?", model)
    assert len(given.sentences) == 1 and given.next_step == alone(LAB / "kill").summary.next_step


def test_explain_says_what_it_lacks(calm_shop):
    assert "INVESTIGATOR_MODEL__BASE_URL" in run("explain", calm_shop, "Why?").stderr
    with FakeModel() as model:
        assert "ask a question" in run("explain", calm_shop, " ", model=model).stderr
        ran = run("explain", calm_shop, "Why?", model=model)
        model.script = {"always": error(404, "No such model")}
        refused = run("explain", calm_shop, "Why?", model=model)
    assert refused.returncode == 2 and "could not be asked" in refused.stderr and "No such model" in refused.stderr
    assert ran.returncode == 1 and "no answer that the recording supports" in ran.stdout


def test_the_doctor_tries_the_endpoint():
    def checked(**more):
        return json.loads(run_cli("doctor", "--json", **model.environment(**more)).stdout)

    with FakeModel(unknown_fields=["response_format"], always={"ready": True}) as model:
        good, bad = checked(), checked(name="other")["sources"][-1]
    assert good["sources"][-1]["detail"] == "scripted-1 answers" and "model.json_schema" in str(good["holes"])
    assert not bad["ok"] and "`other` does not exist" in bad["detail"]
