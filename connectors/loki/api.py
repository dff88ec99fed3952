"""Loki's HTTP API. Everything here raises SourceError."""

import re
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec

from connectors.core.errors import SourceError
from connectors.core.http.client import HttpClient
from connectors.core.http.interceptor import HttpResponse
from connectors.core.http.replies import NOT_SERVED, decoded
from connectors.core.telemetry.queries import Window
from connectors.core.telemetry.tables import to_nanoseconds

_LOWER_LIMIT = re.compile(rb"max entries limit per query exceeded.*> ([1-9]\d*)\)")
# Between Loki's own parts, the same limit gives a 500.
_TOO_LARGE = re.compile(rb"message larger than max|larger than the max message size")
_SHRINKING = 4
# Else each value of structured metadata makes a stream of its own, and lines that share a time lose their order.
_METADATA_APART = {"X-Loki-Response-Encoding-Flags": "categorize-labels"}

LabelSet = dict[str, str]
Item = TypeVar("Item")


class _Metadata(msgspec.Struct, rename="camel"):
    structured_metadata: LabelSet | None = None


class _Value(msgspec.Struct, array_like=True):
    time: int
    text: str
    more: _Metadata | None = None


class _Stream(msgspec.Struct):
    stream: LabelSet
    values: list[_Value]


class _Streams(msgspec.Struct, rename="camel"):
    result_type: Literal["streams"]
    result: list[_Stream] | None


class _Lines(msgspec.Struct):
    data: _Streams
    warnings: list[str] | None = None


class _Listing(msgspec.Struct, Generic[Item]):
    status: Literal["success"]
    data: list[Item] | None = None


class LokiEntry(NamedTuple):
    time: int
    text: str
    labels: LabelSet  # The stream's, and the line's structured metadata.


@dataclass(frozen=True)
class LokiPage:
    lines: list[LokiEntry]  # In order only within each stream.
    limit: int  # The server may allow less than was asked for.
    size: int  # In bytes.
    warnings: list[str]


def bounds(window: Window) -> tuple[int, int]:
    """A window holds its end, and Loki's range does not."""
    return to_nanoseconds(window.start), to_nanoseconds(window.end) + 1


def _with_metadata(labels: LabelSet, value: _Value) -> LabelSet:
    metadata = value.more and value.more.structured_metadata
    return metadata | labels if metadata else labels


class LokiApi:
    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self._max_lines = 5000
        self._lines_that_fit: dict[str, int] = {}  # For each expression whose reply was too large.

    def lines(self, expression: str, start: int, end: int, limit: int) -> LokiPage:
        """The newest."""
        limit = min(limit, self._max_lines, self._lines_that_fit.get(expression, limit))
        reply = self._get("query_range", (start, end), {"query": expression, "limit": limit, "direction": "backward"})
        if reply.status == 400 and (lower := _LOWER_LIMIT.search(reply.body)) and int(lower[1]) < limit:
            self._max_lines = int(lower[1])
            return self.lines(expression, start, end, limit)
        if limit > 1 and (reply.status == 413 or (reply.status == 500 and _TOO_LARGE.search(reply.body))):
            self._lines_that_fit[expression] = max(1, limit // _SHRINKING)
            return self.lines(expression, start, end, limit)
        body = decoded(reply, _Lines, "Loki")
        lines = [
            LokiEntry(value.time, value.text, _with_metadata(stream.stream, value))
            for stream in body.data.result or ()
            for value in stream.values
        ]
        return LokiPage(lines, limit, len(reply.body), body.warnings or [])

    def labels(self, window: Window) -> list[str] | None:
        return _listed(self._get("labels", bounds(window), {}), _Listing[str])

    def values(self, label: str, selector: str, window: Window) -> list[str] | None:
        return _listed(self._get(f"label/{label}/values", bounds(window), {"query": selector}), _Listing[str])

    def series(self, selector: str, window: Window) -> list[LabelSet] | None:
        return _listed(self._get("series", bounds(window), {"match[]": selector}), _Listing[LabelSet])

    def _get(self, path: str, span: tuple[int, int], parameters: dict[str, object]) -> HttpResponse:
        target = f"/loki/api/v1/{path}?{urlencode({**parameters, 'start': span[0], 'end': span[1]})}"
        return self._client.get_with_retries(target, _METADATA_APART)


def _listed(reply: HttpResponse, shape: type[_Listing[Item]]) -> list[Item] | None:
    """None where a proxy serves only queries. If the problem is wider than that, the next query will show it."""
    try:
        return decoded(reply, shape, "Loki").data or []
    except SourceError:
        if reply.status in (200, 400, 413, *NOT_SERVED) or reply.status // 100 == 3:
            return None
        raise
