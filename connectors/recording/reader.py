"""A folder of telemetry files as masked tables."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

import polars as pl

from connectors.core.config.documents import parse_json, validate
from connectors.core.masking import Masker
from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.tables import CALLS, LOGS, METRICS, SPANS, Source, Telemetry
from connectors.recording.change_files import read_changes
from connectors.recording.csv_files import read_calls, read_metrics
from connectors.recording.files import RecordingFile, RecordingFolder
from connectors.recording.otlp_files import read_logs, read_spans

FILE_NAMES: dict[Source, str] = {"metrics": "metrics.csv", "traces": "traces.jsonl", "logs": "logs.jsonl"}
CALLS_FILE = "calls.csv"
CHANGES_FILE = "changes.jsonl"
CLUSTER_FILE = "cluster.json"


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

    def read(name: str, reader: Callable[[RecordingFile], pl.DataFrame], schema: pl.Schema) -> pl.DataFrame:
        file = folder.find(name)
        return reader(file) if file else schema.to_frame()

    changes = folder.find(CHANGES_FILE)
    cluster = folder.find(CLUSTER_FILE) if saved else None  # In any other folder, it is another tool's file.
    signals = Telemetry.of(
        read(FILE_NAMES["metrics"], lambda file: read_metrics(file, near), METRICS),
        read(FILE_NAMES["traces"], read_spans, SPANS),
        read(FILE_NAMES["logs"], lambda file: read_logs(file, saved), LOGS),
    )
    return replace(
        signals,
        calls=read(CALLS_FILE, read_calls, CALLS),
        changes=tuple(read_changes(changes, near)) if changes else (),
        cluster=_read_cluster(cluster) if cluster else Cluster(),
    )


def _read_cluster(file: RecordingFile) -> Cluster:
    text = file.text()
    return validate(Cluster, parse_json(text, file), text, file)
