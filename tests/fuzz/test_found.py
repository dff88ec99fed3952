"""Inputs that once raised an error of Python's own."""

import io
import zipfile

import pytest

from connectors.core.errors import InputError
from connectors.prometheus.promql import without_threshold
from connectors.recording.files import RecordingFolder
from investigator.domain.settings import load_settings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("workers: !!int", "does not fit its !! tag"),
        ("workers: !!float ''", "does not fit its !! tag"),
        (r'token: "\UFFFFFFFF"', "bad escape"),
        (r'data_dir: "\ud800"', "data_dir: holds a character"),
        (r'playbooks: "a\0"', "playbooks: holds a character"),
        (f"loki: {{url: 'http://loki.invalid', ca_file: {'a' * 300}}}", "too long|does not point to a file"),
    ],
)
def test_settings_that_python_chokes_on(tmp_path, text, cause):
    (tmp_path / "own.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_settings(tmp_path / "own.yaml")


@pytest.mark.parametrize(
    ("mark", "offset"),
    [(b"PK\3\4", 30), (b"PK\3\4", 53), (b"PK\1\2", 6), (b"PK\1\2", 46)],
    ids=["a member's name", "its LZMA data", "the index's version", "a name in the index"],
)
def test_an_archive_with_one_wrong_byte(tmp_path, mark, offset):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("é/metrics.csv", "time,service,signal,value\n")
    damaged = bytearray(buffer.getvalue())
    damaged[damaged.index(mark) + offset] = 0xFF
    (tmp_path / "all.zip").write_bytes(damaged)
    with pytest.raises(InputError, match=r"all\.zip"):
        RecordingFolder.at(tmp_path / "all.zip").find("metrics.csv").read()


def test_an_expression_in_thousands_of_brackets_keeps_its_meaning():
    measured = without_threshold("(" * 2000 + "up" + ")" * 2000 + " > 1")
    assert (measured.strip("()"), measured.count("(")) == ("up", measured.count(")"))
