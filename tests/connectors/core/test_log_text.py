import base64
import json
import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.core.masking import Masker
from connectors.core.parsing import otlp_tables
from connectors.core.parsing.logs.reading import holds_any
from connectors.core.parsing.logs.stacks import thrown_in
from connectors.core.parsing.otlp_tables import logs_table
from connectors.core.telemetry import otlp
from connectors.core.telemetry.tables import LOGS, Severity, Telemetry
from connectors.recording.files import RecordingFile
from connectors.recording.otlp_files import read_logs
from connectors.recording.writer import telemetry_files
from tests.support.log_samples import EPOCH, LEVELS, TRACES, record

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
CRI = "2026-03-01T12:00:00.123456789Z stderr F "
ZAP = json.dumps({"level": "error", "msg": "支付 failed", "trace_id": TRACE, "span_id": SPAN, "order": 7})
each_language = pytest.mark.parametrize("sample", TRACES.values(), ids=TRACES)


def read(*records):
    table = logs_table(records)
    assert table.schema == LOGS
    return [row | {"attributes": json.loads(row["attributes"] or "{}")} for row in table.to_dicts()]


def one(body, **own):
    (row,) = read(record(body, **own))
    return row


def thrown(row):
    return [row["attributes"].get(f"exception.{key}") for key in ("type", "message", "stacktrace")]


SPELLINGS = {
    "zap": ZAP,
    "quoted": json.dumps(ZAP),
    "quoted twice": json.dumps(json.dumps(ZAP)),
    "escaped": json.dumps(ZAP)[1:-1],
    "cri": CRI + ZAP,
    "docker": json.dumps({"log": ZAP + "\n", "stream": "stderr", "time": "2026-03-01T12:00:00Z"}),
    "in a wrapper's message": json.dumps({"level": "info", "message": ZAP}),
    "cut short": ZAP[:-1] + ', "note": "it was a long li\\u00',
    "structured body": json.loads(ZAP),
    "bytes": otlp.AnyValue(bytes_value=base64.b64encode(ZAP.encode()).decode()),
    "pino": json.dumps({"level": 50, "msg": "支付 failed", "traceId": TRACE, "spanId": SPAN, "order": 7}),
    "serilog": json.dumps(
        {"@l": "Error", "@mt": "{What} failed", "What": "支付", "@tr": TRACE, "@sp": SPAN, "order": 7}
    ),
    "structlog": json.dumps({"level": "error", "event": "支付 failed", "trace_id": TRACE, "span_id": SPAN, "order": 7}),
    "ecs": json.dumps(
        {"log.level": "ERROR", "message": "支付 failed", "trace": {"id": TRACE}, "span.id": SPAN.upper(), "order": 7}
    ),
    "logfmt": f'ts=12:00 level=error msg="支付 failed" trace_id={TRACE} span_id={SPAN} order=7',
    "coloured": f'\x1b[31mlevel\x1b[0m=error msg="\\x1b[1m支付 failed" traceID={TRACE} spanID={SPAN} order=7\r\n',
}


@pytest.mark.parametrize("body", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_row(body):
    row = one(body)
    assert (row["body"], row["severity"], row["trace_id"], row["span_id"]) == ("支付 failed", 17, TRACE, int(SPAN, 16))
    assert str(row["attributes"]["order"]) == "7"


def test_a_records_own_values_win_and_those_of_its_text_are_kept():
    row = one(ZAP, severity_text="WARN", trace_id="a" * 32, attributes={"order": 8})
    assert (row["severity"], row["trace_id"], row["span_id"]) == (Severity.WARN, "a" * 32, None)
    assert {"level": "error", "trace_id": TRACE, "order": 8, "log.order": 7}.items() <= row["attributes"].items()


@pytest.mark.parametrize("level", LEVELS, ids=lambda level: level.name)
def test_a_level_is_read_from_the_text(level):
    found = {text: one(text)["severity"] for text in LEVELS[level]}
    assert found == dict.fromkeys(found, level)


def test_ids_are_read_from_plain_text():
    row = one(f"INFO [trace_id={TRACE} span_id={SPAN}] paid")
    assert (row["trace_id"], row["span_id"]) == (TRACE, int(SPAN, 16))
    assert one(f"INFO [trace_id={'0' * 32}] idle")["trace_id"] is None


@pytest.mark.parametrize(
    "text", ["retries=3 of 5", "{not json}", '{"a": oops}', "level=info and prose", "at noon (UTC)"]
)
def test_text_that_only_looks_structured_stays_whole(text):
    assert one(text)["body"] == text


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("bad \udcff", "bad \ufffd"),
        ({"msg": "bad \udcff"}, "bad \ufffd"),
        ('{"msg":"bad \\ud83d","took":NaN}', "bad \ufffd"),
        (otlp.AnyValue(bytes_value=base64.b64encode(b"bad \xff").decode()), "bad \ufffd"),
    ],
)
def test_what_is_not_unicode_is_replaced(body, text, tmp_path):
    line = msgspec.to_builtins(otlp.LogsData([record(body, attributes={"note": "\udcff"})]))
    (tmp_path / "logs.jsonl").write_text(json.dumps(line))
    (row,) = read_logs(RecordingFile(tmp_path / "logs.jsonl")).to_dicts()
    assert (row["body"], json.loads(row["attributes"])["note"]) == (text, "\ufffd")


def test_phrases_are_found_in_any_field():
    fields = {"level": "warn", "msg": "poll", "error": "group is Rebalancing", "group": {"state": 'a "stale" one'}}
    table = logs_table([record(json.dumps(fields)), record("poll json")])
    assert table["body"][0] == "poll: group is Rebalancing"
    found = [table.select(holds_any([phrase])).to_series().to_list() for phrase in ("rebalancing", '"STALE"', "json")]
    assert found == [[True, False], [True, False], [False, True]]


@pytest.mark.parametrize(
    ("body", "secret"),
    [
        ('{"msg":"in","user":{"password":"hunter2"}}', "hunter2"),
        (json.dumps(json.dumps({"msg": "in", "api_key": "hunter2"})), "hunter2"),
        ('{"msg":"in","password":1234.5}', "1234.5"),
        ('{"msg":"paid","card":4111111111111111}', "4111111111111111"),
        ('{"msg":"sent","to":{"ada@example.com":true}}', "ada@"),
        ('{"msg":"in","headers":["Authorization","Basic aHVudGVyMg"]}', "aHVudGVyMg"),
        ('{"level":"error","msg":"down","peer.service":"pg://app:hunter2@db"}', "hunter2"),
        ('{"@mt":"signed in with {Password}","Password":"hunter2"}', "hunter2"),
        ("level=info msg=in authorization=Basic aHVudGVyMg==", "aHVudGVyMg"),
        ("level=info msg=in password='hunter2 too=hunter2'", "hunter2"),
        ("level=info msg=x header=Cookie:a=1; sid=hunter2", "hunter2"),
        ("level=info msg=Cookie: a=1; sid=hunter2", "hunter2"),
        ("level=info msg=x password= hunter2=", "hunter2"),
        (json.dumps({"log": "level=info msg=x header=Cookie:a=1; sid=hunter2"}), "hunter2"),
        ("in \x1b[36mpassword\x1b[0m=hunter2", "hunter2"),
        ("shop.InvalidToken: hunter2\n\tat shop.Auth.check(Auth.java:3)", "hunter2"),
    ],
)
def test_no_secret_slips_past_masking(body, secret):
    masked = str(Masker().table(logs_table([record(body)])).rows())
    assert secret not in masked
    assert "#" in masked


def test_a_secret_within_one_pair_leaves_the_line_readable():
    assert one("level=info msg=in password=hunter2 user=ada")["body"] == "in"


def test_an_error_after_the_word_token_is_no_secret():
    table = Masker().table(logs_table([record('{"msg":"cannot refresh token","error":"connection refused"}')]))
    assert "connection refused" in table["body"][0]


@each_language
def test_a_trace_in_one_record(sample):
    row = one(sample.text.replace("\n", "\r\n"))
    name, message, stack = thrown(row)
    assert (row["severity"] >= Severity.ERROR, name, message) == (True, sample.type, sample.message)
    assert sample.text.endswith(stack)
    assert sample.message in row["body"].partition("\n")[0]


@each_language
@pytest.mark.parametrize("key", ["stack_trace", "exception", "@x", "err.stack"])
def test_a_trace_in_a_field(sample, key):
    row = one(json.dumps({"message": "charge failed", key: sample.text}))
    assert thrown(row) == [sample.type, sample.message, sample.text]
    assert row["body"].startswith(f"charge failed: {sample.type}: {sample.message}\n")


def test_a_traceback_as_structlog_lists_it():
    raised = {"exc_type": "KeyError", "exc_value": "'XK'", "frames": [{"filename": "a.py", "lineno": 7, "name": "f"}]}
    name, message, stack = thrown(one({"event": "failed", "exception": [raised]}))
    assert (name, message) == ("KeyError", "'XK'")
    assert 'File "a.py", line 7, in f' in stack


def shuffled(records):
    return random.Random(1).sample(records, len(records))


def newest_first_but_for_ties(records):
    return sorted(records, key=lambda group: -group.scope_logs[0].log_records[0].time_unix_nano)


@each_language
@pytest.mark.parametrize(
    ("lines_a_tick", "order"),
    [(1, shuffled), (3, list), (3, reversed), (3, newest_first_but_for_ties), (99, list), (99, reversed)],
)
def test_a_trace_with_a_record_for_each_line(sample, lines_a_tick, order, monkeypatch):
    monkeypatch.setattr(otlp_tables, "_BATCH", 40)
    lines = ["INFO before", *sample.lines, *sample.lines, "INFO after"]
    writers = [("billing-0", "app"), ("billing-1", "app"), ("billing-0", "sidecar")]
    records = [record(text, n // lines_a_tick, *writer) for n, text in enumerate(lines) for writer in writers]
    whole = one(sample.text)
    rows = read(*order(records))
    assert sorted(row["body"] for row in rows) == sorted(["INFO before", "INFO after", *[whole["body"]] * 2] * 3)
    assert [thrown(row) for row in rows if row["severity"] == whole["severity"]] == [thrown(whole)] * 6


@each_language
@pytest.mark.parametrize(
    "wrap",
    [
        str.strip,
        lambda text: CRI + text,
        lambda text: json.dumps({"log": f"{text}\n", "stream": "stderr"}),
        lambda text: f"\x1b[31m{text}\x1b[0m\n",
    ],
    ids=["trimmed", "cri", "docker", "coloured"],
)
@pytest.mark.parametrize("level", [None, "ERROR"])
def test_a_trace_whose_lines_a_shipper_changed(sample, wrap, level):
    (row,) = read(*(record(wrap(text), n, severity_text=level) for n, text in enumerate(sample.lines)))
    assert thrown(row)[:2] == [sample.type, sample.message]


@each_language
def test_a_trace_cut_off_anywhere_keeps_every_line_and_is_at_most_one_error(sample):
    cuts = [part for n in range(1, len(sample.lines)) for part in (sample.lines[:n], sample.lines[n:])]
    rows = read(*(record(text, n, pod=str(pod)) for pod, lines in enumerate(cuts) for n, text in enumerate(lines)))
    for pod, lines in enumerate(cuts):
        own = [row for row in rows if row["instance"] == str(pod)]
        assert sum(row["severity"] >= Severity.ERROR for row in own) <= 1, lines
        assert all(any(text.strip() in row["body"] for row in own) for text in lines)


def test_lines_of_one_time_in_no_order_are_still_one_error():
    lines = ["ERROR failed", "shop.RateException: no rate", *(f"\tat shop.A.f{n}(A.java:{n})" for n in range(9))]
    (row,) = read(*shuffled([record(text) for text in lines]))
    assert thrown(row)[:2] == ["shop.RateException", "no rate"]


def test_the_runtimes_own_times_order_lines_and_parts_of_lines():
    lines = [*(f"F {text}" for text in TRACES["python"].lines), f"P {ZAP[:20]}", f"P {ZAP[20:40]}", f"F {ZAP[40:]}"]
    records = [record(f"2026-03-01T12:00:00.{n + 1:09}Z stdout {text}") for n, text in enumerate(lines)]
    bodies = {row["body"] for row in read(*shuffled(records))}
    assert bodies == {one(TRACES["python"].text)["body"], "支付 failed"}


def test_a_trace_takes_no_line_that_is_not_its_own():
    head, *frames = TRACES["node"].lines[:4]
    timed = [("WARN slow", 0), (head, 500), (frames[0], 501), ("INFO paid", 502), (frames[1], 503), (frames[2], 9000)]
    rows = read(*(record(text, millis * 1000) for text, millis in timed))
    assert [row["body"] for row in rows] == ["WARN slow", "\n".join([head, *frames[:2]]), "INFO paid", frames[2]]
    assert (rows[1]["time"], rows[1]["severity"]) == (EPOCH + 500 * 10**6, Severity.ERROR)


def test_very_long_and_very_deep_lines_are_read():
    starts = ('{"msg":"', 'level=info msg="', "at ", "x\n\tat a.b(", "ERROR a\nKeyError: ", '{"@mt":"')
    bodies = [start + unit * 20_000 for start in starts for unit in ("a", "\\", " (", "a.", "{", "\n", "k=v ")]
    bodies += ['{"a":' * depth + "1" + "}" * depth for depth in (500, 5000)]
    assert len(read(*(record(body, pod=str(n)) for n, body in enumerate(bodies)))) == len(bodies)


PIECES = [
    *(body for body in SPELLINGS.values() if isinstance(body, str)),
    *(text for texts in LEVELS.values() for text in texts),
    *(text for sample in TRACES.values() for text in (sample.text, *sample.lines)),
    *("password=hunter2", '{"token":"a\\q"}', '{"n":1e400,"m":99999999999999999999,"l":[{}]}', "\x1b\x1b[0m[0m"),
]
pieces = st.sampled_from(PIECES) | st.text(' \n\r\t"\\{}=:aé\x1b', max_size=5)
wrappers = st.sampled_from(
    [
        *[str] * 4,
        json.dumps,
        lambda text: CRI + text,
        lambda text: CRI.replace("F", "P") + text,
        lambda text: json.dumps({"log": text}),
        lambda text: {"msg": "failed", "error": text},
        lambda text: f"level=info msg={json.dumps(text)}",
    ]
)
bodies = st.builds(lambda wrap, parts: wrap("".join(parts)), wrappers, st.lists(pieces, min_size=1, max_size=2))
records = st.builds(
    record, bodies, st.integers(0, 3), st.sampled_from("ab"), severity_text=st.sampled_from([None, None, "INFO"])
)


@settings(max_examples=20)
@given(st.lists(st.lists(records, min_size=5, max_size=20), min_size=2, max_size=2))
def test_answers_that_were_masked_merged_and_saved_read_back_the_same(answers):
    first, second = (Masker().table(logs_table(answer)) for answer in answers)
    table = first.vstack(second.gather_every(2))
    saved = telemetry_files(Telemetry(logs=table))["logs.jsonl"].splitlines()
    groups = (group for line in saved for group in msgspec.json.decode(line, type=otlp.LogsData).resource_logs)
    assert sorted(Masker().table(logs_table(groups)).rows(), key=repr) == sorted(table.rows(), key=repr)


@pytest.mark.parametrize("name", ["StopIteration", "Http404", "django.http.Http404"])
def test_a_python_exception_is_named_whatever_its_name_ends_in(name):
    trace = f'Traceback (most recent call last):\n  File "views.py", line 3, in show\n    find()\n{name}: no such order'
    assert thrown_in(trace).headline == f"{name}: no such order"
