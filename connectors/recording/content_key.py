"""A masking key for a recording that is read outside any installation."""

import hashlib
from collections.abc import Iterable

import polars as pl

from connectors.core.telemetry.tables import SOURCES, Telemetry

_COLUMNS = ("time", "trace_id", "span_id", "duration", "value", "body")
_SAMPLE = 256


def content_key(telemetry: Telemetry, alerts: Iterable[str]) -> str:
    """Made of the unmasked content, so the same files give the same masks on any machine.

    A report's reader cannot make it: that takes hundreds of times, ids and lines, of which a report shows a few.
    It does not depend on the order of rows, nor on how the files are packed or encoded.
    """
    parts = [*sorted(alerts), *sorted(change.model_dump_json() for change in telemetry.changes)]
    for table in map(telemetry.table, SOURCES):
        columns = pl.col([name for name in _COLUMNS if name in table.columns])
        for lowest in table.select(columns.drop_nulls().bottom_k(_SAMPLE).implode()).row(0):
            parts += map(str, sorted(lowest))
    return hashlib.sha256("\n".join(parts).encode(errors="surrogatepass")).hexdigest()
