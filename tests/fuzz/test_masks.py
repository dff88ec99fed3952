"""Masking, alone and after a log line has been taken apart."""

import json

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from connectors.core.masking import Masker
from connectors.core.parsing.logs.stacks import thrown_in
from connectors.core.parsing.otlp_tables import logs_table
from connectors.core.telemetry import otlp
from tests.fuzz.inputs import edited, texts
from tests.support.log_samples import TRACES

PLANTED = "Zq7planted9"
NOTIFIERS = [
    *("password={}", "pwd: {}", '"api_key": "a {}"', "token='{}'", "--password {}", "Authorization: Bearer {}"),
    *("cookie=sid=a; other={}", "Cookie: a=b; Secure; c={}", 'Authorization: Digest a="b", response="{}"'),
    *("redis://:{}@db", "{}@example.com", "https://b.example/?sig=0123456789{}", "Cookie:[a=b; c={}]", "OWN-{}"),
]
WRAPPINGS = [
    str,
    lambda text: json.dumps({"msg": text}),
    lambda text: json.dumps({"msg": "failed", "error": text, "detail": {"seen": [text]}}),
    lambda text: json.dumps({"log": json.dumps({"message": text})}),
    lambda text: json.dumps({"note": text}),
    lambda text: f"level=error msg={json.dumps(text)}",
    lambda text: f"level=error msg=failed {text}",
    lambda text: f"java.io.IOException: {text}\n\tat a.B.c(B.java:1)",
]
OWN = Masker(patterns={"own": r"OWN-\w+", "field": r"ref=(?P<value>\S+)", "hex": r"\b[0-9a-f]{8}\b"})
around = st.lists(st.sampled_from(["a", "k=v", "(b)", "é", "İ", "12", "x:", "ann@example.com", "[c]"]), max_size=3)
planted = st.builds(
    lambda before, notifier, after: " ".join([*before, notifier.format(PLANTED), *after]),
    around,
    st.sampled_from(NOTIFIERS),
    around,
)
hostile = texts(
    *("password", "--token ", "cookie", "cookies", "value", "ref=", "=", ": ", "; ", '"', "a=b", "x1", "%3D", "</"),
    *("authorization: aws ", "://a:", "@tcp(", "curl -u ", "&sig=", "a@b.io", "[secret#0123abcd]", "0123abcd", "b"),
    most=10,
)


@given(hostile, st.sampled_from([Masker(), OWN]), st.sampled_from(["", "ref", "token"]))
def test_masking_twice_is_masking_once(text, masker, key):
    once = masker.value(text, key)
    assert masker.value(once, key) == once


@given(st.lists(hostile, min_size=4, max_size=4), st.sampled_from([Masker(), OWN]))
def test_the_filter_over_a_column_misses_nothing(cells, masker):
    values = [{"args": cells, "name": cells[0], "value": cells[1]}, *({"note": cell} for cell in cells[1:])]
    written = [json.dumps(value, ensure_ascii=False) for value in values]
    masked = masker.table(pl.DataFrame({"body": cells, "attributes": written}))
    assert masked["body"].to_list() == list(map(masker.text, cells))
    assert list(map(json.loads, masked["attributes"])) == list(map(masker.value, values))


def rows_of(bodies):
    records = [otlp.LogRecord(time_unix_nano=1, body=otlp.AnyValue.of(body)) for body in bodies]
    return logs_table([otlp.ResourceLogs(scope_logs=[otlp.ScopeLogs(log_records=records)])])


@given(st.lists(st.tuples(st.sampled_from(WRAPPINGS), planted), min_size=1, max_size=4))
def test_no_planted_secret_survives_in_a_log_line(lines):
    assert PLANTED not in str(OWN.table(rows_of([wrap(text) for wrap, text in lines])).rows())


@given(edited([sample.text for sample in TRACES.values()], ["\n", "\tat ", "Caused by: ", "panic: ", "Error"]))
def test_a_damaged_stack_trace_is_read_as_far_as_it_goes(text):
    thrown = thrown_in(text)
    assert thrown is None or (text.endswith(thrown.stack_trace) and thrown.type in text)
    lines = text.split("\n")
    assert 0 < len(rows_of(lines)) <= len(lines)
