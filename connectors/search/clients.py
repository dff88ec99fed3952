"""The two search clients behind one interface. Each is imported only when it is the one needed.

Their own transports read a reply whole and take credentials once, so both are given ours.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import httpx

from connectors.core.errors import SourceError
from connectors.core.http.client import HttpClient
from connectors.core.http.interceptor import HttpResponse
from connectors.core.http.redirects import Redirected
from connectors.core.text import repair_json
from connectors.search.documents import Json

EXPENSIVE_QUERIES = "search.allow_expensive_queries"  # A server's setting, which it names when it refuses one.
_PLACEHOLDER = "http://localhost:9200"  # A client must be given an address, though only our transport connects.


class SearchError(SourceError):
    def __init__(self, status: int, body: str) -> None:
        error = SourceError.from_status(status, body)
        super().__init__(str(error), retry=error.retry, down=error.down, status=status)
        self.too_expensive = EXPENSIVE_QUERIES in body


@dataclass
class SearchTransport:
    """What either client sends its requests through."""

    client: HttpClient
    is_elasticsearch: bool = False

    def ask(self, method: str, target: str, body: bytes | None, headers: Mapping[str, str]) -> HttpResponse:
        """Raises SearchError for any status but 200, and SourceError if no reply came."""
        reply = self.client.send(method, target, body, headers)
        content = repair_json(reply.body)
        self.is_elasticsearch |= reply.headers.get("X-Elastic-Product") == "Elasticsearch"
        if reply.status != 200:
            raise SearchError(reply.status, content.decode())
        return HttpResponse(200, content, reply.headers)


@dataclass(frozen=True)
class SearchClient:
    """Each call gives the decoded reply, or None for one that the client cannot read. They raise SourceError."""

    library: Any  # Either library's client. They differ only in how several searches are handed over.
    searches: Callable[[list[Json]], dict[str, object]]
    unreadable: tuple[type[Exception], ...]

    def search(self, index: str, body: Json) -> object:
        return self._call(self.library.search, index=index, body=body)

    def multi_search(self, index: str, body: Json) -> object:
        return self._call(self.library.msearch, **self.searches([{"index": index}, body]))

    def field_types(self, index: str, fields: Sequence[str]) -> object:
        return self._call(self.library.field_caps, index=index, fields=fields)

    def _call(self, method: Any, **arguments: object) -> object:
        try:
            reply = method(**arguments)
        except self.unreadable:
            return None
        return getattr(reply, "body", reply)  # Only `elasticsearch` wraps it.


def connect(transport: SearchTransport) -> SearchClient:
    """The `elasticsearch` client talks to Elasticsearch 9 and refuses the rest. `opensearch-py` takes any."""
    try:
        reply = transport.client.get("/")
    except Redirected:  # A proxy may send its front page to a dashboard, and still pass searches on.
        return _opensearch(transport)
    try:
        major = int(json.loads(reply.body)["version"]["number"].partition(".")[0])
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):  # A search-only account cannot see it.
        major = 0
    if reply.headers.get("X-Elastic-Product") == "Elasticsearch" and major >= 9:
        return _elasticsearch(transport)
    return _opensearch(transport)


def _elasticsearch(transport: SearchTransport) -> SearchClient:
    import elasticsearch
    from elastic_transport import ApiResponseMeta, BaseNode, HttpHeaders
    from elastic_transport._node import NodeApiResponse

    class TransportNode(BaseNode):
        _CLIENT_META_HTTP_CLIENT = ("hx", httpx.__version__)

        def perform_request(
            self, method: str, target: str, body: bytes | None = None, headers: Any = None, request_timeout: Any = 0
        ) -> NodeApiResponse:
            reply = transport.ask(method, target, body, {**self.headers, **headers})
            return NodeApiResponse(ApiResponseMeta(200, "1.1", HttpHeaders(reply.headers), 0, self.config), reply.body)

    client = elasticsearch.Elasticsearch(_PLACEHOLDER, node_class=TransportNode, max_retries=0)
    unreadable = (elasticsearch.UnsupportedProductError, elasticsearch.SerializationError, RecursionError)
    return SearchClient(client, lambda lines: {"searches": lines}, unreadable)


def _opensearch(transport: SearchTransport) -> SearchClient:
    import opensearchpy

    class Connection(opensearchpy.Connection):
        def perform_request(
            self, method: str, url: str, params: Any = None, body: bytes | None = None, *_: Any, **options: Any
        ) -> tuple[int, Mapping[str, str], str]:
            target = f"{url}?{urlencode(params, safe=',*')}" if params else url
            reply = transport.ask(method, target, body, {**self.headers, **(options.get("headers") or {})})
            return 200, reply.headers, reply.text

    client = opensearchpy.OpenSearch(_PLACEHOLDER, connection_class=Connection, max_retries=0)
    headers = {"content-type": "application/x-ndjson"}
    unreadable = (opensearchpy.SerializationError, RecursionError)
    return SearchClient(client, lambda lines: {"body": lines, "headers": headers}, unreadable)
