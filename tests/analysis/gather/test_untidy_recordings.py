"""Files as people save them give what clean ones give. What is assumed or lost on the way is a gap."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from connectors.recording.files import RecordingFile
from connectors.recording.json_lines import read_records
from connectors.recording.signals import SIGNALS
from investigator import investigate
from investigator.analysis.detect.liveness import LIVENESS_SIGNALS
from investigator.analysis.detect.thresholds import SERIES_RULES
from investigator.analysis.evaluate.labels import read_labels
from tests.analysis.gather.test_recording import ALERT, HEADER, LINE, ROW, SPAN, opened, rows
from tests.connectors import world

CHANGE = '{"time": "2026-03-01T12:00:00Z", "service": "Pay", "type": "deploy"}\n'
CLEAN = {
    "alert.json": ALERT,
    "metrics.csv": HEADER + "1772366400,Pay,é,cpu_cores,0.5\n1772366415,Pay,é,Queue_Depth,1234.5\n",
    "calls.csv": "caller,callee,callee_namespace\nweb,Pay,shop\n",
    "traces.jsonl": SPAN * 2,
    "logs.jsonl": LINE * 2,
    "changes.jsonl": CHANGE * 2,
}


def content(recording):
    return recording.alerts, rows(recording.telemetry), recording.telemetry.changes, recording.gaps


def reasons(recording):
    return " | ".join(gap.reason for gap in recording.gaps)


def each_csv(change):
    return lambda name, text: (name, change(text) if name.endswith(".csv") else text)


FORMS = {
    "CRLF and a mark": lambda name, text: (name, "\ufeff" + text.replace("\n", "\r\n")),
    "CR": lambda name, text: (name, text.replace("\n", "\r")),
    "UTF-16": lambda name, text: (name, text.replace("\n", "\r\n").encode("utf-16")),
    "gzipped UTF-16": lambda name, text: (f"{name}.GZ", gzip.compress(text.encode("utf-16"))),
    "capital file names": lambda name, text: (name.upper(), text),
    "no last line end": lambda name, text: (name, text.rstrip()),
    "empty rows": lambda name, text: (name, "\n" + text.replace("\n", "\n \n\n")),
    "a title": lambda name, text: (name, text if name == "alert.json" else f"Export of 1 March\n\n{text}"),
    "semicolons": each_csv(lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ",") + ";;\n"),
    "tabs": each_csv(lambda text: text.replace(",", "\t")),
    "spaced quotes": each_csv(lambda text: '"' + text.rstrip().replace(",", '", "').replace("\n", '"\n"') + '"\n'),
    "joined files": each_csv(lambda text: text.partition("\n")[0] + "\n\ufeff" + text),
    "other spellings": lambda name, text: (
        name,
        text.replace("cpu_cores", "CPU Cores")
        .replace("callee_namespace", "Callee Namespace")
        .replace("signal,", "SIGNAL,")
        .replace('"firing"', '"Firing"')
        .replace('"labels"', '"Labels"')
        .replace('"startsAt": "2026-03-01T12:11:00+00:00"', '"StartsAt": "1 March 2026 13:11 +01:00", "EndsAt": ""'),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_as_clean_files(tmp_path_factory, form):
    files = dict.fromkeys(CLEAN) | dict(FORMS[form](name, text) for name, text in CLEAN.items())
    clean = opened(tmp_path_factory.mktemp("clean"), CLEAN)
    assert content(opened(tmp_path_factory.mktemp("untidy"), files)) == content(clean)
    assert (clean.telemetry.metrics["signal"].to_list(), clean.gaps) == (["cpu_cores", "Queue_Depth"], ())


def test_every_signal_with_a_meaning_is_known_in_any_case():
    assert {*SERIES_RULES, *LIVENESS_SIGNALS} <= set(SIGNALS)


@pytest.mark.parametrize(
    ("time", "assumed"),
    [
        ("2026-03-01 13:00:00 +0100 CET", ""),
        ("2026/03/01 14:00 UTC+2", ""),
        ("Sun Mar 01 2026 07:00:00 GMT-0500 (Eastern Standard Time)", ""),
        ("Sun Mar  1 12:00:00 UTC 2026", ""),
        ("01/Mar/2026:12:00:00 +0000", ""),
        ("20260301T120000Z", ""),
        ("1772366400,0", ""),
        ("01.03.2026 12:00:00,000 UTC", ""),
        ("2026-03-01 12:00:00", "line 2: time '2026-03-01 12:00:00' has no zone, so such times were taken as UTC"),
        ("Mar 1, 2026 @ 12:00:00.000", "taken as UTC"),
        ("01/03/2026 12:00Z", "may be 1 March or 3 January; the day was taken to come first"),
        ("3/1/26 12:00 PM GMT", "the month was taken to come first"),
        ("3/1/26 12:00 am -12:00", "the month was taken to come first"),
    ],
)
def test_spellings_of_a_time(tmp_path, time, assumed):
    recording = opened(tmp_path, {"metrics.csv": f'{HEADER}"{time}",pay,,up,1\n'})
    assert recording.telemetry.metrics["time"].to_list() == [world.nanoseconds(0)]
    assert assumed in reasons(recording)
    assert len(recording.gaps) == bool(assumed)


def test_one_clear_date_settles_the_others(tmp_path):
    recording = opened(tmp_path, {"metrics.csv": f"{HEADER}28/02/2026 12:00Z,a,,up,1\n01/03/2026 12:00Z,a,,up,1\n"})
    assert (recording.telemetry.metrics["time"][1], recording.gaps) == (world.nanoseconds(0), ())


def test_seconds_that_a_spreadsheet_dropped(tmp_path):
    recording = opened(tmp_path, {"metrics.csv": HEADER + "1.3.2026 12:00Z,a,,up,1\n" * 2})
    assert "line 3: time '1.3.2026 12:00Z' comes twice in one series" in reasons(recording)


@pytest.mark.parametrize(
    ("separator", "written", "values", "assumed"),
    [
        (
            ";",
            ["0,5", "1,234", "1.234,5", "1\u202f234,5", "1,5E-3", "NaN", ""],
            [0.5, 1.234, 1234.5, 1234.5, 0.0015],
            "",
        ),
        (";", ["0.5", "1.234", "1'234.5"], [0.5, 1.234, 1234.5], ""),
        (";", ["1.234", "7"], [1.234, 7], "line 2: value '1.234' can be read in two ways"),
        (";", ["1,234"], [1.234], "taken to have a decimal comma"),
        (";", ["0,5", "1.234"], [0.5, 1234], "line 3: value '1.234' can be read in two ways"),
        ("\t", ["0,5", "1,234"], [0.5, 1.234], ""),
        (",", ['"1,234"', '"1,234,567"', "1.234"], [1234, 1234567, 1.234], ""),
    ],
)
def test_spellings_of_a_number(tmp_path, separator, written, values, assumed):
    lines = "".join("1772366400,pay,,up,".replace(",", separator) + f"{number}\n" for number in written)
    recording = opened(tmp_path, {"metrics.csv": HEADER.replace(",", separator) + lines})
    assert recording.telemetry.metrics["value"].to_list() == values
    assert assumed in reasons(recording)
    assert len(recording.gaps) == bool(assumed)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        (HEADER, '1772366400,"支, b",,up,5.25e+07'),
        ("value,service,signal,time\n", "1,a,up,1772366400"),
        ("time,value,signal,service\n", "1772366400,1,up,pay"),
    ],
)
def test_a_row_cut_anywhere_is_a_gap(tmp_path, header, row, encoding):
    whole = f"{header}{row}\n{row}\n"
    data = (whole + row).encode(encoding)
    for end in range(len(whole.encode(encoding)) + 1, len(data), 1 if encoding == "utf-8" else 7):
        recording = opened(tmp_path, {"metrics.csv": data[:end]})
        assert [gap.source for gap in recording.gaps] == ["metrics"], data[:end]
        assert len(recording.telemetry.metrics) == 2
        assert "metrics.csv, line 4: " in reasons(recording)


def test_a_json_line_cut_anywhere_is_a_gap(tmp_path):
    line = r'{"a": [true, null, -1.5e-3], "b": "支\"\u20ac\ud83d\ude00"}'.encode()
    for end in range(1, len(line)):
        (tmp_path / "logs.jsonl").write_bytes(b"{}\n" + line[:end])
        file = RecordingFile(tmp_path / "logs.jsonl")
        assert list(read_records(file, json.loads)) == [(1, {})]
        assert [note.text[:42] for note in file.notes] == ["logs.jsonl, line 2: the file is cut short "]


@pytest.mark.parametrize("name", [name for name in CLEAN if name != "alert.json"])
@pytest.mark.parametrize("form", ["gzip", "plain", "padded"])
def test_what_comes_before_a_cut_is_kept(tmp_path_factory, name, form):
    text = CLEAN[name].encode()
    half = text.splitlines()[-1][:6]
    cut = {"gzip": gzip.compress(text + half, 0)[:-8], "plain": text + half, "padded": text + half + bytes(9)}[form]
    recording = opened(tmp_path_factory.mktemp("cut"), {name: cut})
    assert content(recording)[:-1] == content(opened(tmp_path_factory.mktemp("whole"), {name: text}))[:-1]
    (gap,) = recording.gaps
    assert gap.reason.startswith(f"{name}, line {len(text.splitlines()) + 1}: the file is cut short")


def test_a_long_gzip_stream_gives_each_line_once(tmp_path):
    lines = [f"{number:0>999}\n" for number in range(3000)]
    (tmp_path / "a.gz").write_bytes(gzip.compress("".join(lines).encode(), 0)[:-100])
    assert list(RecordingFile(tmp_path / "a.gz").lines()) == list(enumerate(lines[:-1], 1))


def test_rows_above_the_header_are_not_dropped_silently(tmp_path):
    assert "line 1: rows above the header" in reasons(opened(tmp_path, {"metrics.csv": ROW + HEADER + ROW}))


def test_spans_and_lines_that_cannot_be_placed_are_counted(tmp_path):
    def line(**ids):
        return json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [ids]}]}]}) + "\n"

    span = json.loads(SPAN)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
    traces = SPAN + SPAN.replace(span["traceId"], "") + SPAN.replace(span["startTimeUnixNano"], "0")
    logs = LINE + line() + line(traceId=span["traceId"], spanId=span["spanId"])
    opened(tmp_path, {"traces.jsonl": traces, "logs.jsonl": logs})
    gaps = [gap for gap in investigate(tmp_path).gaps if gap.reason.startswith("left out")]
    assert [(gap.source, gap.reason.partition(",")[0]) for gap in gaps] == [
        ("traces", "left out 2 of 3 spans of web"),
        ("logs", "left out 1 of 2 log lines of unknown_service"),
    ]


def test_a_cut_in_a_saved_recording_reaches_the_report(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "lab" / "recordings" / "exception", tmp_path / "copy")
    whole = investigate(folder)
    file = folder / "traces.jsonl.gz"
    file.write_bytes(file.read_bytes()[:-4])
    cut = investigate(folder)
    assert (cut.verdict, cut.causes[0].summary) == (whole.verdict, whole.causes[0].summary)
    assert cut.causes[0].confidence < whole.causes[0].confidence and cut.gaps[1:] == whole.gaps
    assert cut.gaps[0].reason.startswith("traces.jsonl.gz, line ")


@pytest.mark.parametrize("last", ["b", "b,pa", "b,pay,cp"])
def test_a_label_cut_short_does_not_pass_for_a_whole_one(tmp_path, caplog, last):
    for name in "ab":
        (tmp_path / name).mkdir()
    (tmp_path / "Labels.CSV").write_text(f"recording,service,kind\na,pay,cpu\n{last}", "utf-16")
    assert [label.recording.name for label in read_labels(tmp_path)] == ["a"]
    assert "Labels.CSV, line 3: it looks cut short" in caplog.text
