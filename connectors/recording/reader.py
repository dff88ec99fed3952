"""A folder of telemetry files as masked tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

import polars as pl

from connectors.core.config.documents import parse_json, validate
from connectors.core.errors import InputError
from connectors.core.masking import Masker
from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.tables import CALLS, IDENTITY_COLUMNS, LOGS, SCHEMAS, SOURCES, Source, Telemetry
from connectors.recording.change_files import read_changes
from connectors.recording.csv_files import read_calls, read_metrics
from connectors.recording.exports import Export, find_exports, note_unread
from connectors.recording.files import FileNote, RecordingFile, RecordingFolder
from connectors.recording.otlp_files import OTLP_METRICS, read_logs, read_spans

FILE_NAMES: dict[Source, str] = {"metrics": "metrics.csv", "traces": "traces.jsonl", "logs": "logs.jsonl"}
CALLS_FILE = "calls.csv"
CHANGES_FILE = "changes.jsonl"
CLUSTER_FILE = "cluster.json"
_NO_TELEMETRY = ("alert.json", "manifest.json", "labels.csv", CLUSTER_FILE)
_SAME_ROW: dict[Source, tuple[str, ...]] = {
    "metrics": ("time", *IDENTITY_COLUMNS, "instance", "signal"),
    "traces": ("time", "trace_id", "span_id", "service"),
    "logs": tuple(LOGS.names()),
}
_ROUNDING = 0.05  # A dashboard keeps two or three digits.


def read_telemetry(
    folder: RecordingFolder, masker: Masker, near: datetime | None = None, *, saved: bool = False
) -> Telemetry:
    return masked(read_unmasked(folder, near, saved=saved), masker)


def masked(telemetry: Telemetry, masker: Masker) -> Telemetry:
    return replace(
        telemetry.with_tables(lambda _, table: masker.table(table)),
        changes=tuple(change.masked(masker) for change in telemetry.changes),
        cluster=telemetry.cluster.masked(masker),
        dropped_spans=masker.table(telemetry.dropped_spans),
    )


def read_unmasked(folder: RecordingFolder, near: datetime | None = None, *, saved: bool = False) -> Telemetry:
    """`near` is when the alert fired, and `saved` whether an investigation wrote the folder.

    What was left out or assumed is added to the folder's notes.
    """

    files = {name: folder.find(name) for name in (*FILE_NAMES.values(), CALLS_FILE, CHANGES_FILE)}
    metrics, traces, logs, calls, changes = files.values()
    cluster = folder.find(CLUSTER_FILE) if saved else None  # In any other folder, it is another tool's file.
    parts: dict[Source, list[pl.DataFrame]] = {
        "metrics": [read_metrics(metrics, near)] if metrics else [],
        "traces": [read_spans(traces)] if traces else [],
        "logs": [read_logs(logs, saved)] if logs else [],
    }
    taken = {*_NO_TELEMETRY, *(name for name, file in files.items() if file)}
    for export in find_exports(folder, taken | {"probes"} if saved else taken, saved=saved):
        for source, table in _read_export(export, near):
            parts[source].append(table)
    return replace(
        Telemetry.of(*(_joined(source, parts[source], folder) for source in SOURCES)),
        calls=read_calls(calls) if calls else CALLS.to_frame(),
        changes=tuple(read_changes(changes, near)) if changes else (),
        cluster=_read_cluster(cluster) if cluster else Cluster(),
    )


def _read_export(export: Export, near: datetime | None) -> Iterator[tuple[Source, pl.DataFrame]]:
    """A file that was only found beside the others must not cost the report, so its error becomes a note."""
    file, others = export.file, set[Source]()
    try:
        if export.source == "metrics" and not export.is_otlp:
            yield "metrics", read_metrics(file, near)
            return
        # A Collector may write all its signals to one file. Reading it for one shows which others it holds.
        if export.source == "logs":
            yield "logs", read_logs(file, others=others)
        if export.source != "logs" or "traces" in others:
            yield "traces", read_spans(file := replace(file, subject="traces"), others)
        if export.source != "logs" and "logs" in others:
            yield "logs", read_logs(file := replace(file, subject="logs"), others=others)
    except InputError as error:
        note_unread(file, error)
    if "metrics" in others:
        replace(file, subject="metrics").note(None, OTLP_METRICS, dropped=True)


def _joined(source: Source, parts: Sequence[pl.DataFrame], folder: RecordingFolder) -> pl.DataFrame:
    """Downloads overlap. What repeats within one file is kept, as a line that was logged twice is."""
    if len(parts) < 2:
        return parts[0] if parts else SCHEMAS[source].to_frame()
    same = _SAME_ROW[source]
    table = pl.concat(part.with_columns(file=pl.lit(number)) for number, part in enumerate(parts))
    first = pl.col("file") == pl.col("file").first().over(same)
    if source == "metrics":
        _note_disagreement(table, first, folder)
    return table.filter(first).drop("file")


def _note_disagreement(metrics: pl.DataFrame, first: pl.Expr, folder: RecordingFolder) -> None:
    value, kept = pl.col("value"), pl.col("value").first().over(_SAME_ROW["metrics"])
    differing = metrics.filter(~first & ~value.is_close(kept, rel_tol=_ROUNDING))
    for signal, service in differing.select("signal", "service").head(1).rows():
        text = f"two files differ on {signal} of {service}, and the first by name was used; remove one of them"
        folder.notes.append(FileNote("metrics", text, dropped=True))


def _read_cluster(file: RecordingFile) -> Cluster:
    text = file.text()
    return validate(Cluster, parse_json(text, file), text, file)
