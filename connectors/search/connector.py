"""The Elasticsearch and OpenSearch connector."""

import json
import threading
from collections.abc import Sequence

import msgspec
import polars as pl

from connectors.core.errors import SourceError
from connectors.core.otlp_tables import logs_table
from connectors.core.queries import LogQuery, Result, with_retries
from connectors.core.tables import of_services
from connectors.search.clients import SearchClient, connect
from connectors.search.documents import Json, search_body, to_otlp
from connectors.search.layouts import LogLayout
from connectors.search.settings import SearchSettings


class _Hit(msgspec.Struct):
    document: Json = msgspec.field(name="_source", default_factory=dict)


class _Hits(msgspec.Struct):
    hits: list[_Hit]


class _Shards(msgspec.Struct):
    total: int = 1
    failed: int = 0


class _Reply(msgspec.Struct):
    hits: _Hits
    timed_out: bool = False
    shards: _Shards = msgspec.field(name="_shards", default_factory=_Shards)

    def problem(self) -> str | None:
        if self.shards.failed:
            return f"{self.shards.failed} of {self.shards.total} shards failed"
        return "the search timed out before all shards had answered" if self.timed_out else None


class LogSearch:
    def __init__(self, settings: SearchSettings, layouts: Sequence[LogLayout]) -> None:
        self._settings = settings
        self._layout = layouts[0]
        self._client: SearchClient | None = None
        self._connecting = threading.Lock()

    def fetch(self, query: LogQuery) -> Result:
        body = search_body(query, self._layout, self._settings.timeout_seconds)
        text = f"POST /{self._settings.index}/_search {json.dumps(body, separators=(',', ':'), ensure_ascii=False)}"
        try:
            reply = with_retries(lambda: self._search(body), self._settings.retries)
        except SourceError as error:
            return Result.failure(query, error, text).without_credentials(self._settings)
        table = logs_table(to_otlp(hit.document, self._layout) for hit in reply.hits.hits)
        # The search goes by name alone, and on a field that is only analysed, `payment` finds `payment-gateway` too.
        table = table.filter(of_services(query.services))
        if query.phrases:  # An analysed field matches words, whatever stands between them.
            phrases = [phrase.lower() for phrase in query.phrases]
            table = table.filter(pl.col("body").str.to_lowercase().str.contains_any(phrases))
        return Result(table, text, capped=len(reply.hits.hits) >= body["size"], problem=reply.problem())

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _search(self, body: Json) -> _Reply:
        with self._connecting:
            client = self._client = self._client or connect(self._settings)
        try:
            reply = msgspec.convert(client.search(body), _Reply)
        except msgspec.ValidationError:
            raise SourceError("answered, but not as Elasticsearch or OpenSearch does; check the URL") from None
        if reply.shards.total == 0:
            raise SourceError(f"has no index that matches {self._settings.index}", down=True)
        return reply
