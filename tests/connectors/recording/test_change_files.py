"""changes.jsonl, as people and pipelines write it."""

import gzip
import json
from datetime import UTC, datetime

import pytest

from connectors.core.errors import InputError
from connectors.core.masking import Masker
from connectors.core.telemetry.changes import Change, Rollout
from connectors.core.telemetry.tables import Telemetry
from connectors.recording.files import RecordingFolder
from connectors.recording.reader import read_telemetry
from connectors.recording.writer import telemetry_files

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
PLAIN = Change(time=NOON, service="payment", type="deploy")


def line(**fields):
    return json.dumps({"time": "2026-03-01T12:00:00Z", "service": "payment", "type": "deploy"} | fields)


@pytest.fixture
def read(tmp_path):
    def read(content, name="changes.jsonl"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_telemetry(RecordingFolder(tmp_path), Masker()).changes

    return read


def test_what_is_written_reads_back_the_same(read):
    full = Change(
        time=NOON.replace(microsecond=123456),
        service="payment",
        type="restart",
        namespace="shop",
        cluster="eu",
        version="1.10",
        previous_version="1.9",
        commit="0012e45",
        description="two\nlines\u2028größer",
        url="https://ci.example/1",
        migration=True,
        rollout=Rollout(namespace="shop", workload="pay", uid="u", revision=10, is_current=False, managed_by="Flux"),
    )
    content = telemetry_files(Telemetry(changes=(full, PLAIN)))["changes.jsonl"]

    assert read(gzip.compress(content), "changes.jsonl.gz") == (full, PLAIN)
    assert json.loads(content.splitlines()[1]) == json.loads(line())
    assert telemetry_files(Telemetry()) == {}


@pytest.mark.parametrize(
    "time",
    [
        "2026-03-01T14:00:00+02:00",
        "2026-03-01 12:00:00.000000000z",
        "Sun, 01 Mar 2026 12:00:00 GMT",
        1772366400,
        1772366400.0,
        "1772366400",
        1772366400_000,
        1772366400_000_000,
        1772366400_000_000_000,
    ],
)
def test_spellings_of_a_time(read, time):
    assert read(line(time=time)) == (PLAIN,)


def test_untidy_lines_are_read(read):
    untidy = line(type=" Deploy", version="", url=None, namespace=None, migration=None, author="ann")
    assert read(f"\ufeff{untidy}\r\n\r\n  \r\n\ufeff{untidy}") == (PLAIN, PLAIN)


def test_field_names_in_any_case(read):
    (change,) = read('{"Time": 1772366400, "SERVICE": "Pay", "Type": "FLAG", "previousVersion": "V1"}')
    assert change == Change(time=NOON, service="Pay", type="flag", previous_version="V1")


def test_a_posted_change_still_needs_a_zone():
    with pytest.raises(ValueError, match="has no time zone"):
        Change.model_validate_json(line(time="2026-03-01T12:00:00"))


def test_a_number_stays_as_it_was_written(read):
    (change,) = read(line()[:-1] + ', "version": 1.10, "previous_version": 7, "commit": 123e456}')
    assert (change.version, change.previous_version, change.commit) == ("1.10", "7", "123e456")


def test_text_is_masked_cut_and_made_fit_to_store(read):
    (change,) = read(line(description="\0\ud800 " + "token=hunter2 " * 500, url="https://ci:hunter2@ci.example/1"))

    assert "hunter2" not in change.model_dump_json()
    assert change.description.startswith("\ufffd\ufffd token=[secret#")
    assert len(change.description) <= 2000
    assert read(telemetry_files(Telemetry(changes=(change,)))["changes.jsonl"]) == (change,)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (line(time="01/03/2026 12:00Z"), "time '01/03/2026 12:00Z' may be 1 March or 3 January"),
        (line(time=None), "time is empty"),
        (line(time="yesterday"), "time 'yesterday' is not a date and time"),
        (line(time=20260301), "time '20260301' is not a date and time"),
        (line(time="0001-01-01T00:00:00+02:00"), "is not between 1970 and 2261"),
        (line(service=" "), "service: field required"),
        (line(service="s" * 300), "service: .* at most 253"),
        (line(type="release"), "type: input should be 'deploy'"),
        (line(version=[1]), "version: "),
        (line()[:-5], "not valid JSON"),
        (f"[{line()}]", "expected a JSON object"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(read, bad, cause):
    with pytest.raises(InputError, match=rf"changes\.jsonl, line 3: .*{cause}"):
        read(f"{line()}\n\n{bad}\n{line()}\n")
