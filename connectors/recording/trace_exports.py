"""The traces that Jaeger, Tempo and Zipkin export, as OTLP."""

from collections.abc import Collection, Iterator

import msgspec

from connectors.core.errors import SourceError
from connectors.core.parsing.tracing import spans_of, spell_ids_in_hex
from connectors.core.telemetry import otlp
from connectors.core.text import excerpt
from connectors.jaeger import legacy, v3
from connectors.recording.files import RecordingFile
from connectors.recording.zipkin import ZipkinSpan, as_otlp
from connectors.tempo.replies import TraceReply


class TraceExports:
    """Reads the records of one file."""

    def __init__(self, file: RecordingFile) -> None:
        self._file = file
        self._zipkin: list[ZipkinSpan] = []

    def parse(self, record: bytes, keys: Collection[str]) -> list[otlp.ResourceSpans]:
        """`keys` are the record's own. Raises ValueError."""
        try:
            groups, problem = self._parse(record, keys)
        except SourceError as error:
            raise ValueError(f"it holds Jaeger's error and no traces: {excerpt(str(error), 200)}") from None
        except msgspec.ValidationError as error:
            raise ValueError(f"not a trace as Jaeger, Tempo or Zipkin exports it: {error}") from None
        if problem:
            self._file.note(None, f"the export is incomplete: {excerpt(problem, 200)}", dropped=True)
        return groups

    def rest(self) -> Iterator[otlp.ResourceSpans]:
        """Zipkin's spans wait for the end of the file, since one span's id can depend on another."""
        return as_otlp(self._zipkin)

    def _parse(self, record: bytes, keys: Collection[str]) -> tuple[list[otlp.ResourceSpans], str | None]:
        if "data" in keys:
            return legacy.parse(200, record)
        if "processes" in keys:
            return legacy.parse(200, b'{"data":[%b]}' % record)
        if "result" in keys or "error" in keys:
            return v3.parse(200, msgspec.json.format(record, indent=-1))
        if "batches" in keys or "trace" in keys:
            reply = msgspec.json.decode(record, type=TraceReply, strict=False)
            spell_ids_in_hex(spans_of(reply.groups))
            return reply.groups, "Tempo cut a trace short, as over its size limit" if reply.is_partial else None
        if "binaryAnnotations" in keys:
            raise ValueError("it is in version 1 of Zipkin's format; export it from /api/v2/traces")
        if "traceId" in keys and "id" in keys:
            self._zipkin.append(msgspec.json.decode(record, type=ZipkinSpan, strict=False))
            return [], None
        if "traces" in keys:
            raise ValueError("it lists a search's results, without their spans; download the traces themselves")
        raise ValueError("not OTLP/JSON, nor an export of Jaeger, Tempo or Zipkin: it has no resourceSpans")
