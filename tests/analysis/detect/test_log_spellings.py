"""The same fault, and the same exception, however a program writes its logs."""

import json
import shutil
from dataclasses import replace

import msgspec
import polars as pl
import pytest

from connectors.core.masking import Masker
from connectors.core.parsing.logs.stacks import top_frame
from connectors.core.telemetry import otlp
from connectors.core.telemetry.tables import Severity
from investigator import investigate
from investigator.analysis.gather.recording import Recording, unpack
from investigator.domain.settings import Settings
from investigator.engine.api import investigate_alerts
from tests.analysis.detect.views import view_of
from tests.support.log_samples import TRACES, record
from tests.support.shop import Shop, during, top


@pytest.mark.parametrize("sample", TRACES.values(), ids=TRACES)
def test_each_language_gives_a_quote_a_frame_and_a_template(sample):
    function = sample.frame.split()[0].rpartition(".")[2]
    same = sample.text.replace("7", "8")
    elsewhere = sample.text.replace(f".{function}(", ".other(").replace(f"in {function}", "in other")
    elsewhere = elsewhere.replace(f"at {function} ", "at other ")
    in_json = json.dumps({"level": "error", "msg": "charge failed", "stack": sample.text})
    lines = view_of(lines=[record(text, n) for n, text in enumerate((sample.text, same, elsewhere, in_json))]).lines
    for row in (0, 3):
        assert sample.quoted in lines.quote(row)
        assert str(top_frame(lines.stack_trace(row))) == sample.frame
    assert lines.template[0] == lines.template[1] != lines.template[2]


def test_an_exception_with_only_a_librarys_frames_or_none():
    assert str(top_frame("x\n\tat java.base/java.net.Socket.read(Native Method)")) == "java.net.Socket.read"
    assert top_frame("at noon\nat night") is None


def starts_saying(text):
    usual = [("", "request accepted"), ("", "work done")]
    return Shop([lambda *_: {"lines": usual}, during("search", lines=[*usual, ("", text)])])


@pytest.mark.parametrize(
    ("text", "is_cause"),
    [("cannot find entry in cache, loading it", False), ("cannot load entry: connection refused", True)],
)
def test_a_line_with_no_level_is_a_cause_only_if_it_tells_of_a_failure(tmp_path, text, is_cause):
    assert (investigate(starts_saying(text).write(tmp_path)).verdict == "root_cause") == is_cause


def test_a_replay_keeps_the_levels_that_were_saved(tmp_path):
    """As a release saved them that took no word for a level."""
    raw = starts_saying("a retry failed").write(tmp_path / "raw")
    alerts = Recording.open(raw, Masker()).alerts
    settings = Settings(investigation={"max_probes": 0})
    result = investigate_alerts("test", alerts, settings, stand_in=raw)
    report, saved = result.report, result.recording
    assert report.verdict == "root_cause"
    logs = saved.telemetry.logs.with_columns(severity=pl.lit(Severity.UNKNOWN.value, pl.Int8))
    unpack(replace(saved, telemetry=replace(saved.telemetry, logs=logs)).pack(), tmp_path / "saved")
    assert investigate(tmp_path / "saved").verdict == "inconclusive"


def test_words_with_combining_marks_tell_templates_apart():
    lines = view_of(lines=[record("सेवा चालू"), record("सेवा रुकी", 1)]).lines
    assert lines.template[0] != lines.template[1]


def pino(level, text, trace):
    message, _, error = text.partition(": ")
    fields = {"level": 50 if level == "ERROR" else 30, "msg": message, "trace_id": trace}
    return [json.dumps(fields | ({"err": {"type": "Error", "message": error}} if error else {}))]


def with_frames(level, text, trace):
    frames = ["shop.Failure: gave up", "\tat shop.Tax.rate(Tax.java:7)", "\t... 9 more"] if level == "ERROR" else []
    return [f"12:00:00.000 {level} traceId={trace} {text}", *frames]


SPELLINGS = {
    "pino behind CRI": lambda *line: [f"2026-03-01T12:00:00Z stdout F {text}" for text in pino(*line)],
    "structured": lambda level, text, trace: [{"event": text, "level": level.lower(), "trace_id": trace}],
    "logfmt": lambda level, text, trace: [f'level=\x1b[1m{level}\x1b[0m msg="{text}" trace_id={trace}'],
    "klog": lambda level, text, trace: [f"{level[0]}0301 12:00:00.000000 1 main.go:9] {text}"],
    "dotnet": lambda level, text, trace: [f"{'fail' if level == 'ERROR' else 'info'}: Shop.Api[0]", f"      {text}"],
    "no level": lambda level, text, trace: [f"2026/03/01 12:00:00 {text}"],
    "frames": with_frames,
}
FAULTS = {
    ("billing", "code"): during("billing", 0.6, error="KeyError"),
    ("stock", "crash"): during("stock", down=True),
}


@pytest.fixture(scope="module", params=FAULTS, ids="-".join)
def fault(request, tmp_path_factory):
    return request.param, Shop([FAULTS[request.param]], signals=("logs",)).write(tmp_path_factory.mktemp("shop"))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_logs_alone_give_the_same_cause_in_each_spelling(fault, spelling, tmp_path):
    expected, folder = fault
    shutil.copy(folder / "alert.json", tmp_path)
    requests = [json.loads(line) for line in (folder / "logs.jsonl").read_text().splitlines()]
    for request in requests:
        scope = request["resourceLogs"][0]["scopeLogs"][0]
        scope["logRecords"] = [
            {"timeUnixNano": line["timeUnixNano"], "body": otlp.AnyValue.of(body)}
            for line in scope["logRecords"]
            for body in SPELLINGS[spelling](line["severityText"], line["body"]["stringValue"], line["traceId"])
        ][::-1]
    (tmp_path / "logs.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(requests))
    report = investigate(tmp_path)
    assert top(report) == ("root_cause", *expected)
    raised = any("raised at shop.Tax.rate (Tax.java:7)" in evidence.summary for evidence in report.evidence)
    assert raised == (spelling == "frames")
