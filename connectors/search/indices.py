"""A set of indices to search, on a server that may show or allow only a part of what it has."""

import json
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from connectors.core.errors import SourceError
from connectors.core.http.client import HttpClient
from connectors.core.telemetry.queries import Query, QueryResult
from connectors.core.telemetry.survey import CoverageGap
from connectors.search.clauses import Fields
from connectors.search.clients import EXPENSIVE_QUERIES, SearchClient, SearchError, SearchTransport, connect
from connectors.search.documents import Json
from connectors.search.replies import FieldTypes, MultiSearchReply, SearchReply

MAX_RESULT_WINDOW = 10_000
_CONTAINER_TYPES = {"object", "nested", "passthrough"}
_FIELDS_KEPT_SECONDS = 60  # A dynamic mapping grows.

Shape = TypeVar("Shape")


class NoIndex(SourceError):
    pass


@dataclass
class SearchLog:
    """The searches that went into one answer: the first as text, and whatever went wrong in any."""

    text: str | None = None
    problems: list[str] = field(default_factory=list)
    too_expensive: bool = False  # Some shard refused a search for its cost.

    @property
    def problem(self) -> str | None:
        return "; ".join(dict.fromkeys(self.problems)) or None

    @property
    def gaps(self) -> list[CoverageGap]:
        return [CoverageGap(self.problem, "check the cluster's health")] if self.problem else []


def answered(query: Query, fetch: Callable[[SearchLog], QueryResult]) -> QueryResult:
    """A failure keeps the text of the search that met it."""
    log = SearchLog()
    try:
        return fetch(log)
    except SourceError as error:
        return QueryResult.failure(query, error, log.text)


class Indices:
    def __init__(self, http: HttpClient, named: str | None, usual: Sequence[str], fields: Iterable[str]) -> None:
        """`usual` are wildcard patterns, which are searched if the settings name no index."""
        self._http, self._transport = http, SearchTransport(http)
        self._patterns = [named] if named else list(dict.fromkeys(usual))
        self._forbidden: list[str] = []
        self._wanted = [f"{name}*" for name in sorted(set(fields))]  # The star takes in `.keyword`.
        self._fields: tuple[float, Fields] | None = None
        self._client: SearchClient | None = None
        self._only_multi_search = False
        self._lock = threading.RLock()

    def __str__(self) -> str:
        return ",".join(self._patterns)

    @property
    def on_elasticsearch(self) -> bool:
        return self._transport.is_elasticsearch

    def gaps(self, setting: str) -> list[CoverageGap]:
        fix = f"let it read them, or list the indices that matter in elasticsearch.{setting}"
        return [CoverageGap(f"the account may not read {', '.join(self._forbidden)}", fix)] if self._forbidden else []

    def fields(self) -> Fields:
        with self._lock:
            stale = self._fields and time.monotonic() - self._fields[0] > _FIELDS_KEPT_SECONDS
            if self._fields is None or stale or self._fields[1].types == {}:
                self._fields = time.monotonic(), self._http.with_retries(self._mapped)
            return self._fields[1]

    def search(self, body: Json, log: SearchLog) -> SearchReply:
        """Raises SourceError: NoIndex if no index matches, and SearchError for a status that is not success."""
        body = {**body, "track_total_hits": False, "timeout": f"{round(self._http.settings.timeout_seconds * 1000)}ms"}
        index = str(self)
        log.text = log.text or f"POST /{index}/_search {json.dumps(body, separators=(',', ':'), ensure_ascii=False)}"
        try:
            page = self._page(index, body)
        except SearchError as refusal:
            log.too_expensive |= refusal.too_expensive
            if refusal.status != 403 or not self._keep_to_readable(index):
                raise
            page = self._page(str(self), body)
        if page.shards.total == 0:
            raise NoIndex(f"has no index that matches {self}", down=True)
        log.too_expensive |= any(EXPENSIVE_QUERIES in cause for cause in page.causes)
        log.problems += filter(None, [page.problem])
        return page

    def has_any(self, query: Json) -> bool:
        log = SearchLog()
        page = self.search({"query": query, "size": 1, "_source": False, "terminate_after": 1}, log)
        if log.problem and not page.hits:
            raise SourceError(log.problem)
        return bool(page.hits)

    def _connected(self) -> SearchClient:
        with self._lock:
            self._client = self._client or connect(self._transport)
            return self._client

    def _mapped(self) -> Fields:
        """A proxy or an account may allow nothing but searches. Queries then allow for every mapping."""
        try:
            reply = self._connected().field_types(str(self), self._wanted)
            mapped = msgspec.convert(reply, FieldTypes).fields
            nested = frozenset(name for name, types in mapped.items() if "nested" in types)
            return Fields({name: frozenset(types) - _CONTAINER_TYPES for name, types in mapped.items()}, nested=nested)
        except msgspec.ValidationError:
            return Fields(None)
        except SearchError as refusal:
            if refusal.status in (401, 429, 503):
                raise
            return Fields(None)

    def _keep_to_readable(self, refused: str) -> bool:
        """OpenSearch refuses a whole search if one pattern takes in an index that the account may not read."""
        with self._lock:
            if refused != str(self) or len(self._patterns) == 1:
                return refused != str(self)
            readable, forbidden = [], []
            for pattern in self._patterns:
                try:
                    if self._page(pattern, {"query": {"match_none": {}}, "size": 0}).shards.total:
                        readable.append(pattern)
                except SearchError as refusal:
                    if refusal.status != 403:
                        raise
                    forbidden.append(pattern)
            if readable:
                self._patterns, self._forbidden, self._fields = readable, forbidden, None
            return bool(readable)

    def _page(self, index: str, body: Json) -> SearchReply:
        return _shaped(self._http.with_retries(lambda: self._ask(index, body)), SearchReply)

    def _ask(self, index: str, body: Json) -> object:
        client = self._connected()
        if not self._only_multi_search:
            try:
                return client.search(index, body)
            except SearchError as refusal:  # Grafana's proxy allows only the other endpoint, and says so.
                if refusal.status != 403 or "/_msearch" not in str(refusal):
                    raise
                self._only_multi_search = True
        (reply,) = _shaped(client.multi_search(index, body), MultiSearchReply).responses
        if "error" in reply:
            raise SearchError(reply.get("status", 500), json.dumps(reply["error"]))
        return reply


def _shaped(reply: object, shape: type[Shape]) -> Shape:
    try:
        return msgspec.convert(reply, shape)
    except msgspec.ValidationError:
        raise SourceError("answered, but not as Elasticsearch or OpenSearch does; check the URL") from None
