"""Saved replies of Prometheus's `query_range`."""

from typing import Any

import msgspec
import numpy as np
import polars as pl

from connectors.core.errors import InputError
from connectors.core.text import excerpt, repair_json
from connectors.prometheus.replies import Matrix
from connectors.recording.files import RecordingFile
from connectors.recording.json_lines import read_documents
from connectors.recording.otlp_files import OTLP_METRICS
from connectors.recording.series_names import ExportedSeries, named_samples

_LATEST_SECOND = 9.2e9


class _Data(msgspec.Struct, rename="camel"):
    result_type: str
    result: Any


class _Reply(msgspec.Struct, rename="camel"):
    data: _Data | None = None
    error: str = ""
    resource_metrics: Any = None


def read_range_queries(file: RecordingFile) -> pl.DataFrame:
    """With the columns of metrics.csv. A file may hold several replies."""
    matrix = Matrix.joined([part for _, part in read_documents(file, _parse)])
    if matrix.warning:
        file.note(None, f"the reply may be incomplete: {excerpt(matrix.warning, 200)}", dropped=True)
    if not matrix.series:
        file.note(None, "the reply holds no series; check the query and its range")
    if any(not len(series.points) and not series.undefined for series in matrix.series):
        file.note(None, "native histograms were left out; export histogram_quantile(...) of them", dropped=True)
    points = np.concatenate([np.empty((0, 2)), *(series.points for series in matrix.series)])
    if not np.all((points[:, 0] >= 0) & (points[:, 0] < _LATEST_SECOND)):
        raise InputError.at(file, None, "its times are not seconds since 1970")
    samples = pl.DataFrame(
        {
            "series": np.array([n for n, series in enumerate(matrix.series) for _ in series.points], np.int64),
            "time": (points[:, 0] * 1000).round().astype(np.int64) * 1_000_000,  # Prometheus keeps milliseconds.
            "value": points[:, 1],
        }
    )
    named = named_samples(file, [ExportedSeries(series.metric) for series in matrix.series], samples)
    return named.with_columns(pl.col("value") * pl.col("factor")).filter(pl.col("value").is_finite())


def _parse(text: str) -> Matrix:
    body = repair_json(text.encode())
    try:
        reply = msgspec.json.decode(body, type=_Reply)
        if reply.data and reply.data.result_type == "matrix":
            return Matrix.of(reply.data.result, body)
    except (ValueError, TypeError) as error:
        raise ValueError(f"not a reply of Prometheus's query_range: {error}") from None
    if reply.resource_metrics is not None:
        raise ValueError(OTLP_METRICS)
    if reply.error:
        raise ValueError(f"it holds Prometheus's error and no series: {excerpt(reply.error, 200)}")
    raise ValueError("it holds no series over time; save the reply of /api/v1/query_range")
