import gzip
import json
import shutil
import tempfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors.core.errors import InputError
from connectors.core.masking import Masker
from connectors.core.parsing.otlp_tables import logs_table, spans_table
from connectors.core.telemetry import otlp
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.tables import METRICS, SOURCES, Telemetry, calls_table
from investigator.analysis.gather.recording import Recording, unpack
from investigator.domain.alert import Delivery
from tests.connectors import world
from tests.support.shop import alert_body

HEADER = "time,service,instance,signal,value\n"
ROW = "1772366400,pay,,cpu_cores,0.5\n"
ALERT = json.dumps(alert_body(), indent=2)
SPAN = json.dumps({"resourceSpans": [world.otlp_span(world.SPANS[0])]}) + "\n"
LINE = json.dumps({"resourceLogs": [world.otlp_line(world.LINES[0])]}) + "\n"


def opened(folder, files=None):
    for name, content in {"alert.json": ALERT, "metrics.csv": HEADER + ROW, **(files or {})}.items():
        if content is not None:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Recording.open(folder, Masker("key"))


def rows(telemetry):
    return [sorted(table.rows(), key=repr) for table in (*map(telemetry.table, SOURCES), telemetry.calls)]


texts = st.text(" aZ,;\"\\\n'é支😀", max_size=6)
names = texts.map(str.strip).filter(bool)
times = st.integers(10**15, 4 * 10**15).map(lambda micros: micros * 1000)
numbers = st.floats(allow_nan=False, allow_infinity=False)
scalars = st.none() | texts | st.booleans() | st.integers(-(2**63), 2**63 - 1) | numbers
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(names, scalars, max_size=2)
attributes = st.dictionaries(names, values, max_size=2).map(otlp.from_dict)
resources = names.map(lambda name: otlp.Resource(otlp.from_dict({"service.name": name})))
ids = st.integers(1, 2**64 - 1).map("{:016x}".format)
spans = st.builds(
    otlp.Span,
    trace_id=ids,
    span_id=ids,
    parent_span_id=st.none() | ids,
    start_time_unix_nano=times,
    end_time_unix_nano=times,
    name=texts,
    kind=st.integers(0, 5),
    status=st.builds(otlp.SpanStatus, st.integers(0, 2), texts),
    attributes=attributes,
    events=st.lists(st.builds(otlp.SpanEvent, times, texts, attributes), max_size=1),
)
log_records = st.builds(
    otlp.LogRecord,
    time_unix_nano=st.just(0) | times,
    severity_number=st.integers(0, 24),
    body=values.map(otlp.AnyValue.of),
    trace_id=st.none() | ids,
    span_id=st.none() | ids,
    attributes=attributes,
)
samples = st.tuples(times, names, *[texts.map(str.strip)] * 4, names, numbers)


@given(
    st.lists(samples, min_size=1, max_size=3),
    st.lists(st.tuples(resources, spans), max_size=3),
    st.lists(st.tuples(resources, log_records), max_size=3),
    st.lists(st.tuples(names, names), max_size=2),
)
def test_what_is_written_reads_back_the_same(samples, spans, lines, calls):
    telemetry = Telemetry(
        pl.DataFrame(samples, METRICS, orient="row"),
        spans_table(otlp.ResourceSpans(resource, [otlp.ScopeSpans([span])]) for resource, span in spans),
        logs_table(otlp.ResourceLogs(resource, [otlp.ScopeLogs([line])]) for resource, line in lines),
        calls_table((Identity(caller, callee), Identity(callee, "", caller)) for caller, callee in calls),
    )
    alerts = Delivery.model_validate(alert_body()).alerts
    with tempfile.TemporaryDirectory() as folder:
        unpack(Recording(alerts, telemetry).pack(), Path(folder))
        read = Recording.open(Path(folder), Masker())
    assert (read.alerts, rows(read.telemetry)) == (alerts, rows(telemetry))


@pytest.mark.parametrize("form", ["gzip", "zip", "zip of the folder"])
def test_packed_files_read_as_plain_ones(tmp_path, form):
    path = tmp_path / "parent" / "incident"
    path.mkdir(parents=True)
    plain = opened(path, {"traces.jsonl": SPAN, "logs.jsonl": LINE, "calls.csv": "caller,callee\na,b\n"})
    if form == "gzip":
        for file in list(path.iterdir()):
            file.with_name(f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
            file.unlink()
    else:
        path = Path(shutil.make_archive(tmp_path / "packed", "zip", path if form == "zip" else path.parent))
    assert [len(table) for table in rows(plain.telemetry)] == [1, 1, 1, 1]
    assert rows(Recording.open(path, Masker("key")).telemetry) == rows(plain.telemetry)


@pytest.mark.parametrize(
    "time",
    [
        *("2026-03-01T12:00:00.5Z", "2026-03-01T13:00:00.500000000+01:00", "2026-03-01 12:00:00.5Z"),
        *("1772366400.5", "1772366400500", "1772366400500000", "1772366400500000000", "1.7723664005e+09"),
    ],
)
def test_reads_rfc_3339_and_epoch_times(tmp_path, time):
    metrics = opened(tmp_path, {"metrics.csv": f"{HEADER}{time},pay,,up,1"}).telemetry.metrics
    assert metrics["time"].to_list() == [1772366400_500_000_000]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + (HEADER + ROW).replace("\n", "\r\n"),
        (HEADER + ROW).replace("\n", "\r"),
        (HEADER + ROW).encode("utf-16"),
        f"\n{HEADER}\n{ROW},,,,\n1772366415,pay,,cpu_cores,\n1772366430,pay,,cpu_cores,NaN\n\n",
        "Value, Signal ,note,service,time\n0.5,cpu_cores,x, pay ,1772366400\n",
    ],
)
def test_reads_csv_as_people_save_it(tmp_path, content):
    metrics = opened(tmp_path, {"metrics.csv": content}).telemetry.metrics
    assert metrics.rows() == [(world.nanoseconds(0), "pay", "", "", "", "", "cpu_cores", 0.5)]


@pytest.mark.parametrize(
    ("content", "body"),
    [
        (LINE.encode().replace(b"charge 1 \\u20ac", b"bad \xff"), "bad \ufffd"),
        (LINE.replace("charge 1 \\u20ac", "\\ud83d\\ude00 \\\\ud83d \\ud83d"), "😀 \\ud83d \ufffd"),
        (LINE.replace("scopeLogs", "instrumentationLibraryLogs"), "charge 1 €"),
        (LINE.replace("charge 1 \\u20ac", "password=hunter2"), Masker("key").text("password=hunter2")),
    ],
)
def test_reads_any_log_line_and_masks_it(tmp_path, content, body):
    assert opened(tmp_path, {"logs.jsonl": content}).telemetry.logs["body"].to_list() == [body]


BROKEN = [
    ("alert.json", "", 1, "not valid JSON"),
    ("alert.json", ALERT.replace('"4",', '"4"'), 3, "not valid JSON"),
    ("alert.json", '{"alerts": [],\n}', 2, "remove the comma after the last item"),
    ("alert.json", "[]", 1, "expected an object"),
    ("alert.json", '{\n"alerts": []}', 2, "alerts: list should have at least 1"),
    ("alert.json", ALERT.replace("2026-03-01", "March"), 12, "time 'MarchT12:11:00+00:00' is not a date"),
    (
        "alert.json",
        ALERT.replace("2026-03-01T", "01/03/2026 "),
        12,
        "may be 1 March or 3 January; write the year first",
    ),
    ("alert.json", ALERT.replace('"startsAt"', '"begins"'), 6, "alerts[0].startsAt: field required"),
    ("alert.json", gzip.compress(ALERT.encode())[:-12], None, "cut short"),
    ("alert.json", b'{\n"a": "\xff"}', 2, "not UTF-8"),
    ("alert.json", "[" * 100_000, None, "not valid JSON"),
    ("metrics.csv", (HEADER + ROW).replace(",", "|"), 1, "separated by commas, semicolons or tabs"),
    ("metrics.csv", "Export of March\n" + HEADER.replace("time", "when") + ROW, 2, "the header lacks time"),
    ("metrics.csv", "value," + HEADER, 1, "value twice"),
    ("metrics.csv", HEADER + ROW + "01/02/2026 12:00,pay,,up,1", 3, "'01/02/2026 12:00' may be 1 February or 2 Jan"),
    ("metrics.csv", HEADER + "13/02/2026 1:00,a,,up,1\n02/13/2026 1:00,a,,up,1", 3, "has the month first, but"),
    ("metrics.csv", HEADER + "26-03-01 12:00,pay,,up,1", 2, "time '26-03-01 12:00' is not a date"),
    ("metrics.csv", HEADER + "2026-03-01,pay,,up,1", 2, "time '2026-03-01' is not a date and time"),
    ("metrics.csv", HEADER + "2026-03-01 12:00:00 CST,pay,,up,1", 2, "with Z or an offset"),
    ("metrics.csv", HEADER + "1.77237E+09,pay,,up,1", 2, "rounded by a spreadsheet"),
    (
        "metrics.csv",
        HEADER + "\n" + ROW + '1772366400,pay,,up,"0,5"',
        4,
        "'0,5' has a decimal comma, but '0.5' on line 3",
    ),
    ("metrics.csv", HEADER + '1772366400,pay,,up,"1,234"', 2, "value '1,234' may have a decimal comma or"),
    ("metrics.csv", HEADER + ROW + "1772366400,pay,,up,12 ms", 3, "value '12 ms' is not a number"),
    ("metrics.csv", HEADER + '1772366400,pay,,up,"1,2,3"', 2, "value '1,2,3' is not a number"),
    ("metrics.csv", HEADER + '1772366400,pay,"a\nb",up,1\n1772366400,,,up,1', 4, "service is empty"),
    ("metrics.csv", HEADER + ROW + "1772366400,pay,,up,0,5\n", 3, "6 fields where the header has 5"),
    ("metrics.csv", HEADER + "1772366400,pay,up,1\n" + ROW, 2, "4 fields where the header has 5"),
    ("metrics.csv", HEADER + ROW + '1772366400,"pay,,up,1\n' + ROW, 3, "not valid CSV"),
    ("metrics.csv", gzip.compress((HEADER + ROW).encode())[:-8] + bytes(8), None, "damaged"),
    ("calls.csv", "from,to\na,b\n", 1, "the header lacks caller, callee"),
    ("calls.csv", "caller,callee\na,b\nc,\n", 3, "callee is empty"),
    ("traces.jsonl", SPAN + SPAN[:50] + "\n" + SPAN, 2, "one JSON object on each line"),
    ("traces.jsonl", SPAN + "\n" + LINE, 3, "it has no resourceSpans"),
    ("traces.jsonl", SPAN.replace("traceId", "trace"), 1, "traceId"),
    ("traces.jsonl", SPAN.replace('UnixNano": "', 'UnixNano": "x'), 1, "startTimeUnixNano"),
    ("logs.jsonl", LINE + "plain text\n", 2, "one JSON object on each line"),
    ("logs.jsonl", "plain text\nand more\n", 1, "one JSON object on each line"),
    ("logs.jsonl", LINE + LINE.strip() + ",", 2, "trailing characters"),
    ("logs.jsonl", '{"message": "hello"}', 1, "it has no resourceLogs"),
    ("logs.jsonl", "[1]", 1, "not OTLP/JSON"),
    ("manifest.json", '{\n"format_version": 1,', 2, "not valid JSON"),
    ("manifest.json", '{"format_version": 1,\n"clock": "noon"}', 2, "clock"),
    ("manifest.json", '{"problem": {}, "queries": []}', 1, "clock: field required"),
    ("manifest.json", '{"format_version": 99}', None, "upgrade"),
]


@pytest.mark.parametrize(("name", "content", "line", "cause"), BROKEN, ids=[f"{case[0]} {case[3]}" for case in BROKEN])
def test_a_broken_file_is_named_with_its_line_and_cause(tmp_path, name, content, line, cause):
    with pytest.raises(InputError) as caught:
        opened(tmp_path, {name: content})
    assert str(caught.value).startswith(f"{tmp_path / name}, line {line}: " if line else f"{tmp_path / name}: ")
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"alert.json": None}, "it has no alert.json"),
        ({"metrics.csv": None}, "needs one of metrics.csv"),
        ({"metrics.csv.gz": gzip.compress(HEADER.encode())}, "differ; remove one"),
    ],
)
def test_a_folder_that_is_no_recording(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        opened(tmp_path, files)


def test_the_manifest_of_another_program_is_ignored(tmp_path):
    assert opened(tmp_path, {"manifest.json": '{"name": "app"}'}).manifest is None
