"""Reading files of traces and logs."""

from collections.abc import Callable, Collection, Iterator
from typing import Generic, TypeVar

import msgspec
import polars as pl

from connectors.core.parsing.otlp_tables import logs_as_given, logs_table, spans_table
from connectors.core.parsing.tracing import spans_of, spell_ids_in_hex
from connectors.core.telemetry import otlp
from connectors.core.telemetry.tables import Source
from connectors.core.text import repair_json
from connectors.recording.files import RecordingFile
from connectors.recording.json_lines import read_documents
from connectors.recording.trace_exports import TraceExports

Request = TypeVar("Request")
Group = TypeVar("Group")

OTLP_KEYS: dict[str, Source] = {"resourceSpans": "traces", "resourceLogs": "logs", "resourceMetrics": "metrics"}
OTLP_METRICS = "OTLP metrics are not read; export rates and ratios from Prometheus or Grafana"
_MOST_ARRAYS = 3  # Zipkin's search has two. Each is a copy of what it holds.


def read_spans(file: RecordingFile, others: set[Source] | None = None) -> pl.DataFrame:
    """One Collector file may hold several signals. Given `others`, those are added to it, and are no error."""
    exports = TraceExports(file)

    def groups() -> Iterator[otlp.ResourceSpans]:
        yield from _Parser(otlp.TracesData, _span_groups, exports.parse, others).read(file)
        yield from exports.rest()

    return spans_table(groups())


def read_logs(file: RecordingFile, saved: bool = False, others: set[Source] | None = None) -> pl.DataFrame:
    """The lines that an investigation saved were read then. Another release's reading would change its report."""
    groups = _Parser(otlp.LogsData, lambda request: request.resource_logs, _refuse_logs, others).read(file)
    return logs_as_given(groups) if saved else logs_table(groups)


def _span_groups(request: otlp.TracesData) -> list[otlp.ResourceSpans] | None:
    groups = request.resource_spans
    if groups and any(span.span_id.endswith("=") for span in spans_of(groups[:1])[:1]):
        spell_ids_in_hex(spans_of(groups))
    return groups


def _refuse_logs(record: bytes, keys: Collection[str]) -> list[otlp.ResourceLogs]:
    raise ValueError("not an OTLP/JSON export request: it has no resourceLogs")


class _Parser(Generic[Request, Group]):
    def __init__(
        self,
        request_type: type[Request],
        groups_of: Callable[[Request], list[Group] | None],
        parse_other: Callable[[bytes, Collection[str]], list[Group]],
        others: set[Source] | None,
    ) -> None:
        self._decoder = msgspec.json.Decoder(request_type, strict=False)  # 64-bit integers come as strings.
        self._groups_of, self._parse_other, self._others = groups_of, parse_other, others

    def read(self, file: RecordingFile) -> Iterator[Group]:
        for _, groups in read_documents(file, self._parse):
            yield from groups

    def _parse(self, text: str) -> list[Group]:
        record = text.lstrip().encode()
        try:
            try:
                return self._groups(record)
            except msgspec.DecodeError:
                return self._groups(repair_json(record))
        except msgspec.ValidationError as error:
            raise ValueError(f"not OTLP/JSON: {error}") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"expected one JSON object on each line: {error}") from None

    def _groups(self, record: bytes, arrays: int = 0) -> list[Group]:
        if record.startswith(b"["):
            if arrays == _MOST_ARRAYS:
                raise ValueError("not OTLP/JSON: its arrays are nested too deeply")
            items = msgspec.json.decode(record, type=list[msgspec.Raw])
            return [group for item in items for group in self._groups(bytes(item), arrays + 1)]
        if (groups := self._groups_of(self._decoder.decode(record))) is not None:
            return groups
        keys = msgspec.json.decode(record, type=dict[str, msgspec.Raw]).keys()
        if self._others is not None and (sources := {OTLP_KEYS[key] for key in keys & OTLP_KEYS}):
            self._others |= sources
            return []
        return self._parse_other(record, keys) if keys else []
