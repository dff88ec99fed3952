"""Which of a recording's other files hold telemetry. Downloads and rotated files can have any name."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from connectors.core.errors import InputError
from connectors.core.telemetry.tables import SOURCES, Source
from connectors.recording.csv_text import Header, header_with
from connectors.recording.files import RecordingFile, RecordingFolder
from connectors.recording.grafana_csv import TIME_COLUMNS
from connectors.recording.numbers import NO_VALUE
from connectors.recording.otlp_files import OTLP_KEYS
from connectors.recording.signals import SIGNALS

_HEAD_BYTES = 2**16
_DEEPEST = 3
# The first of these keys in a JSON file says what it holds.
_KEYS: dict[str, Source] = {
    **OTLP_KEYS,
    **dict.fromkeys(("batches", "processID", "localEndpoint", "binaryAnnotations", "rootServiceName"), "traces"),
    "resultType": "metrics",
}
_KEY = re.compile(rf'"({"|".join(_KEYS)})"\s*:(?!\s*(?:\d|"streams"))')
# Loki's lines, and the series that promtool prints.
_UNREAD_SHAPE = re.compile(r'(?P<logs>"resultType"\s*:\s*"streams")|(?P<metrics>\A\s*\[\s*\{\s*"metric"\s*:\s*\{)')
_FAILED_QUERY = re.compile(r'\s*\{\s*"status"\s*:\s*"error"\s*,\s*"errorType"')  # Prometheus's reply.
_WORDS = {
    "traces": "traces?|spans?|jaeger|tempo|zipkin",
    "logs": "logs?|loki|syslog",
    "metrics": "|".join(("metrics?|prom|prometheus|grafana", *(signal for signal in SIGNALS if "_" in signal))),
    "calls": "calls",
    "changes": "changes",
}
_FORMS = {
    "traces": "traces are read as OTLP/JSON, or as the JSON that Jaeger, Tempo or Zipkin exports",
    "logs": "logs are read as OTLP/JSON",
    "metrics": "metrics are read as CSV with a column `time`, or as the JSON of Prometheus's query_range",
    "calls": "dependencies are read from calls.csv",
    "changes": "changes are read from changes.jsonl",
    "recording": "it is in no known format of metrics, traces or logs",
}
_NOT_DATA = re.compile(r"\.(md|rst|html?|pdf|docx?|png|jpe?g|gif|svg|ya?ml|toml|py|sh|js|go|patch|diff)$")
_DATA = re.compile(r"\.(jsonl|ndjson|csv|tsv|xlsx?|ods|parquet|pb|binpb|proto|otlp|zst|zip|tar|tgz|bz2|xz|7z)\b")
_PACKED = re.compile(r"\.(zst|zip|tar|tgz|bz2|xz|7z)\b")
_LEFT_OVER = re.compile(r"(\.(bak|orig|old|tmp|part|crdownload)|~)$")
_ALERT_OR_REPORT = re.compile(r'"(startsAt|verdict)"\s*:')
_TIME = re.compile(r"\d\d:\d\d:\d\d|\b1\d{9}(\d{3}){0,3}\b")
_TEXT_COLUMNS = ("line", "message", "body", "trace_id", "description")  # Of logs, spans or events.
_EVENTS = re.compile(r"(.*/)?(changes|deploys|deployments|releases|timeline|events)\.[a-z.]+")  # 1.4 is a version.
_VALUE = re.compile(r"[-+.,]?\d[\d.,'\u2019\s]*+(e[-+]?\d+)?\s*+[^\d\s]{0,12}")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@dataclass(frozen=True)
class Export:
    file: RecordingFile
    source: Source  # Of its first record.
    is_otlp: bool


def find_exports(folder: RecordingFolder, taken: Collection[str], *, saved: bool) -> Iterator[Export]:
    """Those that can be read, apart from the `taken` names. Any other file that looks like telemetry gets a note."""
    for found in _files(folder, taken):
        name, top = found.path.name.lower().removesuffix(".gz"), found.within.partition("/")[0].lower()
        if _NOT_DATA.search(name):
            continue
        try:
            data = found.head(_HEAD_BYTES)
        except InputError as error:
            if subject := _subject_by_name(f"{top}/{name}"):
                note_unread(replace(found, subject=subject), error)
            continue
        head = data.decode(json.detect_encoding(data), "replace").replace("\r", "\n")
        source = _source_of(found, head)
        if not (subject := source or _subject_of(f"{top}/{name}", head)):
            continue
        file = replace(found, subject=subject)
        if not head.strip():
            file.note(None, "it is empty")
        elif saved:
            file.note(None, "not read, since a saved recording replays only its own files")
        elif _LEFT_OVER.search(name):
            file.note(
                None, "not read, since it is named like a backup or an unfinished download; rename it to have it read"
            )
        elif top not in ("", *SOURCES):
            file.note(None, f"not read; to have it read, move it beside alert.json, or into {', '.join(SOURCES)}")
        elif _PACKED.search(name) or _ZSTD_MAGIC in data[:8]:  # The Collector puts a length first.
            file.note(None, "not read, since only gzip is unpacked; unpack it first", dropped=subject in SOURCES)
        elif source:
            yield Export(file, source, any(f'"{key}"' in head for key in OTLP_KEYS))
        else:
            file.note(None, f"not read: {_FORMS[subject]}", dropped=subject in SOURCES)


def note_unread(file: RecordingFile, error: InputError) -> None:
    """The error's own place is left out, since it says where the recording lies."""
    cause = str(error).removeprefix(str(file)).lstrip(",: ")
    file.note(None, f"not read: {cause}", dropped=file.subject in SOURCES)


def _files(folder: RecordingFolder, taken: Collection[str], depth: int = 0) -> Iterator[RecordingFile]:
    yield from (file for file in folder.files() if file.path.name.lower().removesuffix(".gz") not in taken)
    for inner in folder.folders() if depth < _DEEPEST else ():
        try:
            if inner.path.name not in taken and not inner.find("alert.json"):  # That is another recording.
                yield from _files(inner, (), depth + 1)
        except InputError as error:
            note_unread(RecordingFile(inner.path, folder.notes, folder.within, "recording"), error)


def _source_of(file: RecordingFile, head: str) -> Source | None:
    """Only for a format that is read."""
    if key := _KEY.search(head):
        return _KEYS[key[1]]
    if _FAILED_QUERY.match(head):
        return "metrics"
    try:
        header = header_with(replace(file, notes=[]), head, TIME_COLUMNS)
    except InputError:
        return None
    if header is None or any(header.position(name) is not None for name in _TEXT_COLUMNS):
        return None
    name = f"{file.within}{file.path.name}".lower()
    is_of_events = _EVENTS.fullmatch(name) or (_subject_by_name(name) != "metrics" and _has_only_text(header, head))
    return None if is_of_events else "metrics"


def _has_only_text(header: Header, head: str) -> bool:
    """Beside its times, as a timeline that people keep has."""
    times = {header.position(name) for name in TIME_COLUMNS}
    try:
        _, *rows = csv.reader(io.StringIO(head[header.start :]), delimiter=header.separator)
    except csv.Error:
        return False
    cells = {cell.strip().lower() for row in rows for place, cell in enumerate(row) if place not in times}
    cells -= {*NO_VALUE, "nan"}
    return bool(cells) and not any(map(_VALUE.fullmatch, cells))


def _subject_of(name: str, head: str) -> str | None:
    if _ALERT_OR_REPORT.search(head) and head.lstrip().startswith(("{", "[")) and "log" not in name:
        return None
    if shape := _UNREAD_SHAPE.search(head):
        return shape.lastgroup
    has_times = sum(1 for _ in _TIME.finditer(head)) >= 10
    return _subject_by_name(name) or ("recording" if has_times else None)


def _subject_by_name(name: str) -> str | None:
    named = (subject for subject, words in _WORDS.items() if re.search(rf"(?<![a-z])({words})(?![a-z])", name))
    return next(named, "recording" if _DATA.search(name) else None)
