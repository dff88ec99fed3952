"""The two search clients behind one interface. Each is imported only when it is the one needed."""

import json
import logging
from contextlib import closing
from typing import Protocol

import httpx

from connectors.core.errors import SourceError
from connectors.core.exchange import Exchange
from connectors.search.documents import Json
from connectors.search.settings import SearchSettings

_CONNECTIONS = 8

# The clients log each failed request with a traceback. We report it as a gap instead.
for _name in ("opensearch", "elastic_transport"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class SearchClient(Protocol):
    def search(self, body: Json) -> object: ...

    def close(self) -> None: ...


def connect(settings: SearchSettings) -> SearchClient:
    """The `elasticsearch` client talks to Elasticsearch 9 and refuses the rest. `opensearch-py` takes any."""
    with closing(Exchange(settings)) as exchange:
        reply = exchange.get("/")
    try:
        major = int(json.loads(reply.body)["version"]["number"].partition(".")[0])
    except (ValueError, KeyError, TypeError, AttributeError):  # An account that may only search cannot see this page.
        major = 0
    if reply.headers.get("X-Elastic-Product") == "Elasticsearch" and major >= 9:
        return _Elasticsearch(settings)
    return _OpenSearch(settings)


def _address(settings: SearchSettings) -> str:
    """The URL with its port spelt out. Without one, a client refuses the URL or assumes 9200."""
    url = httpx.URL(settings.base_url)
    host = f"[{url.host}]" if ":" in url.host else url.host
    return (
        f"{url.scheme}://{host}:{url.port or (443 if url.scheme == 'https' else 80)}{url.raw_path.decode().rstrip('/')}"
    )


class _Elasticsearch:
    def __init__(self, settings: SearchSettings) -> None:
        from elastic_transport.client_utils import DEFAULT
        from elasticsearch import Elasticsearch

        self._settings = settings
        self._client = Elasticsearch(
            _address(settings),
            headers=settings.request_headers(),
            request_timeout=settings.timeout_seconds,
            max_retries=0,
            connections_per_node=_CONNECTIONS,
            ca_certs=str(settings.ca_file) if settings.ca_file else DEFAULT,
        )

    def search(self, body: Json) -> object:
        import elasticsearch

        try:
            return self._client.search(index=self._settings.index, **body).body
        except (elasticsearch.UnsupportedProductError, elasticsearch.SerializationError):
            return None
        except elasticsearch.ApiError as error:
            raise SourceError.from_status(error.status_code, str(error)) from None
        except elasticsearch.ConnectionTimeout:
            raise SourceError.timed_out(self._settings.timeout_seconds) from None
        except elasticsearch.TransportError as error:
            raise SourceError.unreachable(error) from None

    def close(self) -> None:
        self._client.close()


class _OpenSearch:
    def __init__(self, settings: SearchSettings) -> None:
        from opensearchpy import OpenSearch

        self._settings = settings
        self._client = OpenSearch(
            _address(settings),
            headers=settings.request_headers(),
            timeout=settings.timeout_seconds,
            max_retries=0,
            pool_maxsize=_CONNECTIONS,
            ca_certs=str(settings.ca_file) if settings.ca_file else None,
        )

    def search(self, body: Json) -> object:
        import opensearchpy

        try:
            return self._client.search(index=self._settings.index, body=body)
        except opensearchpy.ConnectionTimeout:
            raise SourceError.timed_out(self._settings.timeout_seconds) from None
        except opensearchpy.ConnectionError as error:
            raise SourceError.unreachable(error) from None
        except opensearchpy.TransportError as error:
            raise SourceError.from_status(int(error.status_code), str(error)) from None
        except opensearchpy.SerializationError:
            return None

    def close(self) -> None:
        self._client.close()
