"""A recording's files are read, or refused with InputError that names the file."""

import gzip
import io
import json
import zipfile
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors.core.errors import InputError
from connectors.core.masking import Masker
from connectors.core.telemetry.tables import CALLS, LOGS, METRICS, SPANS
from connectors.recording.files import RecordingFile, RecordingFolder
from connectors.recording.reader import read_telemetry
from connectors.recording.times import read_times
from connectors.recording.writer import telemetry_files
from tests.fuzz.inputs import altered, edited

NEAR = datetime(2026, 3, 1, 12, tzinfo=UTC)
CSV = [
    "time,service,signal,value\n2026-03-01T12:00:00Z,cart,up,1\n1772366460,cart,up,0.5\n",
    'Title\ntime;service;signal;value\n01.03.2026 12:00;"cart";up;1.234,5\n01.03.2026 12:01;cart;up;2',
]
ATTRIBUTES = [{"key": "a", "value": {"intValue": "1"}}, {"key": "b", "value": {"arrayValue": {"values": [{}]}}}]
RESOURCE = {"attributes": [{"key": "service.name", "value": {"stringValue": "cart"}}]}
IDS = {"traceId": "a1", "spanId": "b2", "attributes": ATTRIBUTES}
SPAN = IDS | {"name": "GET", "kind": 2, "startTimeUnixNano": "5", "endTimeUnixNano": 9, "status": {"code": 2}}
SPAN["events"] = [{"timeUnixNano": "6", "name": "e", "attributes": [{"key": "c", "value": {"doubleValue": 0.5}}]}]
LINE = IDS | {"timeUnixNano": "5", "severityNumber": 9, "body": {"stringValue": '{"msg":"a"}'}}
JSON_LINES = {
    "traces.jsonl": {"resourceSpans": [{"resource": RESOURCE, "scopeSpans": [{"spans": [SPAN]}]}]},
    "logs.jsonl": {"resourceLogs": [{"resource": RESOURCE, "scopeLogs": [{"logRecords": [LINE]}]}]},
    "changes.jsonl": {"time": "1 March 2026 12:00 UTC", "service": "cart", "type": "deploy", "version": 1.1},
}
TIMES = ["2026-03-01T12:00:00.5+01:00", "Sun, 1 Mar 2026 1:05:09 PM GMT-3", "03/01/26 12:00", "1772366400000"]


def zipped(method, content=CSV[0], name="metrics.csv"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


ARCHIVES = [zipped(method) for method in (zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)]
ARCHIVES += [zipped(zipfile.ZIP_STORED, gzip.compress(CSV[0].encode(), mtime=0), "é/metrics.csv.gz")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def read(folder, name, content):
    (file := folder / name).write_bytes(content)
    try:
        telemetry = read_telemetry(RecordingFolder.at(file if name.endswith(".zip") else folder), Masker(), NEAR)
    except InputError as error:
        assert name in str(error)
        return None
    finally:
        file.unlink()
    tables = telemetry.metrics, telemetry.traces, telemetry.logs, telemetry.calls
    assert [table.schema for table in tables] == [METRICS, SPANS, LOGS, CALLS]
    assert all(isinstance(data, bytes) for data in telemetry_files(telemetry).values())
    return telemetry


@given(text=edited(CSV, ['"', ",", ";", "\n", "time", "e5"]))
def test_metrics(folder, text):
    if telemetry := read(folder, "metrics.csv", text.encode()):
        assert telemetry.metrics["value"].is_finite().all() and not telemetry.metrics["time"].has_nulls()


@given(number=st.decimals(-(10**9), 10**9, places=2), marks=st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_number_reads_back_in_each_convention(folder, number, marks):
    written = f"{number:,.2f}".translate(str.maketrans(",.", marks))
    text = f"time;service;signal;value\n1772366400;cart;up;{written}\n"
    assert read(folder, "metrics.csv", text.encode()).metrics["value"].to_list() == [float(number)]


@pytest.mark.parametrize("name", JSON_LINES)
@given(data=st.data())
def test_json_lines(folder, name, data):
    sample = JSON_LINES[name]
    line = data.draw(altered(sample).map(json.dumps) | edited([json.dumps(sample)]))
    if telemetry := read(folder, name, line.encode()):
        assert len(telemetry.traces) + len(telemetry.logs) + len(telemetry.changes) <= 2


EXPORTS = [
    {"batches": JSON_LINES["traces.jsonl"]["resourceSpans"]},
    {"data": [{"spans": [{"traceID": "a", "spanID": "b", "processID": "p", "duration": 1.5}], "processes": {}}]},
    [{"traceId": "a", "id": "b", "localEndpoint": {}, "duration": 1, "annotations": [{"value": 'e:{"a":1}'}]}],
    {"data": {"resultType": "matrix", "result": [{"metric": {"job": "cart"}, "values": [[1772366400, "1"]]}]}},
]
PANELS = ['Time,cart,"{job=""web""}"\n1772366400,5%,1.2K\n1772366415,,0', "Series;Time;Value\ncart;1772366400;0,5 %\n"]


@given(text=st.sampled_from(EXPORTS).flatmap(altered).map(json.dumps) | edited(PANELS, ['"', ",", "\n", "ms", "Value"]))
def test_exports(folder, text):
    telemetry = read(folder, "error_ratio.txt", text.encode())
    assert telemetry.metrics["value"].is_finite().all() and not telemetry.metrics["time"].has_nulls()


@given(archive=edited(ARCHIVES))
def test_a_damaged_archive_gives_no_wrong_values(folder, archive):
    if telemetry := read(folder, "recording.zip", archive):
        assert set(telemetry.metrics["value"]) <= {1, 0.5}


@given(text=edited(TIMES, ["1", ":", "PM", "+", "Z", "W"]))
def test_a_damaged_time(folder, text):
    try:
        assert 1969 <= read_times(RecordingFile(folder), {text: 1}, NEAR)[text].astimezone(UTC).year <= 2262
    except InputError as error:
        assert "line 1: time" in str(error)


@given(
    seconds=st.integers(10**9, 4 * 10**9),
    quarters=st.integers(-48, 56),
    form=st.sampled_from(["%Y-%m-%dT%H:%M:%S%z", "%a, %d %b %Y %H:%M:%S %z", "%B %d, %Y at %I:%M:%S %p GMT%z"]),
)
def test_a_time_reads_back_in_each_spelling(folder, seconds, quarters, form):
    time = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=15 * quarters)))
    assert read_times(RecordingFile(folder), {time.strftime(form): 1}) == {time.strftime(form): time}
