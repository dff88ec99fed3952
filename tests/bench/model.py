"""The model's whole path on a real local model: the command line, a replay, the service, and a mention in Slack.

MODEL names the model on Hugging Face. It passes if the model changed no finding, whatever it said.
"""

import json
import os
import tempfile
import time
from pathlib import Path

from investigator import investigate
from investigator.domain.report import Answer, Report
from investigator.engine.agents import instructions
from investigator.engine.agents.prompt import tokens_in
from tests.servers.llama import run_llama
from tests.support.harness import LAB, app_of
from tests.support.service import RunningService, run_cli
from tests.support.slack import FakeSlack
from tests.support.waiting import eventually

MODEL = os.environ.get("MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
RECORDINGS = ("bad-deploy", "busy-hour", "paused-node")  # A clear case, a healthy run and a hard case.
QUESTION = "When did payment restart, and what came just before?"
_PATIENCE = 3600


def run() -> bool:
    with run_llama(MODEL) as url, tempfile.TemporaryDirectory() as scratch:
        settings = {"BASE_URL": url, "NAME": MODEL, "TIMEOUT_SECONDS": 600, "PER_INCIDENT__SECONDS": _PATIENCE}
        settings = {f"INVESTIGATOR_MODEL__{name}": value for name, value in settings.items()}
        settings["INVESTIGATOR_DATA_DIR"] = Path(scratch, "data")
        results = [_investigate(name, Path(scratch, name), settings) for name in RECORDINGS]
        return all([*results, _explain(settings), _serve(Path(scratch, "service"), settings)])


def _investigate(name: str, copy: Path, settings: dict) -> bool:
    ran = run_cli("investigate", "--json", LAB / name, "--save", copy, timeout=_PATIENCE, **settings)
    report, alone, replayed = Report.model_validate_json(ran.stdout), investigate(LAB / name), investigate(copy)
    is_the_same = (report.verdict, report.causes, report.actions) == (alone.verdict, alone.causes, alone.actions)
    replays = replayed.model_dump(exclude={"recording"}) == report.model_dump(exclude={"recording"})
    turns = [turn for turn in json.loads((copy / "manifest.json").read_text())["transcript"]["turns"] if turn["reply"]]
    estimates = [
        (tokens_in(getattr(instructions, turn["agent"].upper())) + tokens_in(turn["prompt"])) / turn["input_tokens"]
        for turn in turns
    ]
    added = report.model
    kept = [sentence.text for sentence in (*added.problem, *added.summary, *added.doubts)]
    print(
        f"{name}: same findings {is_the_same}, replays {replays}. {added.usage_summary} Prompts were estimated at "
        f"{min(estimates, default=0):.2f}x their size or more. Kept: {kept}. "
        f"Probes: {[(trial.result, trial.claim) for trial in added.trials]}",
        flush=True,
    )
    return is_the_same and replays and bool(turns)


def _explain(settings: dict) -> bool:
    ran = run_cli("explain", "--json", LAB / "bad-deploy", QUESTION, timeout=_PATIENCE, **settings)
    answer = Answer.model_validate_json(ran.stdout)
    opened = [run_cli("bookmark", LAB / "bad-deploy", item.bookmark).returncode == 0 for item in answer.evidence]
    print(
        f"explain: {[sentence.text for sentence in answer.sentences]} {answer.usage_summary} Bookmarks open: {opened}",
        flush=True,
    )
    return answer.usage.output_tokens > 0 and all(opened)


def _serve(folder: Path, settings: dict) -> bool:
    recording = LAB / "bad-deploy"
    with FakeSlack() as slack:
        app = {"INVESTIGATOR_SLACK": json.dumps(app_of(slack, app_token=slack.app_token))}
        with RunningService(folder, "--recording", recording, **settings | app) as service:
            began, (incident,) = time.monotonic(), service.post(json.loads((recording / "alert.json").read_text()))
            service.wait_for_report(incident)
            reported = time.monotonic() - began
            added = eventually(lambda: service.incident(incident)["report"]["model"], timeout=_PATIENCE)
            enriched, post = time.monotonic() - began, slack.posts()[0]
            slack.over_socket(slack.mention(QUESTION, post))
            (answer,) = eventually(
                lambda: [reply for reply in post.replies if QUESTION in reply.text], timeout=_PATIENCE
            )
    print(f"The service reported after {reported:.0f} s, and the model's {added['usage']['calls']} calls ended after")
    print(f"{enriched:.0f} s. Its answer in Slack:\n{answer.shown}", flush=True)
    return not slack.refused and "Traceback" not in service.log.read_text()
