"""Reading traces.jsonl and logs.jsonl."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import msgspec
import polars as pl

from connectors.core.parsing.otlp_tables import logs_as_given, logs_table, spans_table
from connectors.core.telemetry import otlp
from connectors.core.text import repair_json
from connectors.recording.files import RecordingFile
from connectors.recording.json_lines import read_records

Request = TypeVar("Request")
Group = TypeVar("Group")


def read_spans(file: RecordingFile) -> pl.DataFrame:
    return spans_table(_groups(file, otlp.TracesData, lambda request: request.resource_spans, "resourceSpans"))


def read_logs(file: RecordingFile, saved: bool = False) -> pl.DataFrame:
    """The lines that an investigation saved were read then. Another release's reading would change its report."""
    groups = _groups(file, otlp.LogsData, lambda request: request.resource_logs, "resourceLogs")
    return logs_as_given(groups) if saved else logs_table(groups)


def _groups(
    file: RecordingFile, request_type: type[Request], groups_of: Callable[[Request], list[Group] | None], key: str
) -> Iterator[Group]:
    decoder = msgspec.json.Decoder(request_type, strict=False)  # Not strict: 64-bit integers come as strings.

    def parse(line: str) -> list[Group]:
        try:
            groups = groups_of(_decode(decoder, line))
        except msgspec.ValidationError as error:
            raise ValueError(f"not OTLP/JSON: {error}") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"expected one JSON object on each line: {error}") from None
        if groups is None and line.strip() != "{}":
            raise ValueError(f"not an OTLP/JSON export request: it has no {key}")
        return groups or []

    for _, groups in read_records(file, parse):
        yield from groups


def _decode(decoder: msgspec.json.Decoder[Request], line: str) -> Request:
    try:
        return decoder.decode(line)
    except msgspec.DecodeError:
        return decoder.decode(repair_json(line.encode()))
