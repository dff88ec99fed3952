"""The Jaeger connector."""

import binascii
import threading
from urllib.parse import urlencode

import msgspec

from connectors.core import otlp
from connectors.core.errors import SourceError
from connectors.core.exchange import Exchange
from connectors.core.otlp_tables import spans_table
from connectors.core.queries import Result, TraceQuery, with_retries
from connectors.jaeger import legacy, v3
from connectors.jaeger.settings import JaegerSettings


class Jaeger:
    def __init__(self, settings: JaegerSettings) -> None:
        self._settings = settings
        self._client = Exchange(settings)
        self._legacy = None if settings.api == "auto" else settings.api == "legacy"
        self._detecting = threading.Lock()

    def fetch(self, query: TraceQuery) -> Result:
        try:
            text, groups, problem = with_retries(lambda: self._search(query), self._settings.retries)
        except SourceError as error:
            return Result.failure(query, error).without_credentials(self._settings)
        table = spans_table(groups)
        link = f"{self._settings.base_url}/search?{urlencode({**legacy.parameters(query), 'lookback': 'custom'})}"
        capped = table["trace_id"].n_unique() >= query.limit
        return Result(table, text, link, capped, problem).without_credentials(self._settings)

    def close(self) -> None:
        self._client.close()

    def _search(self, query: TraceQuery) -> tuple[str, list[otlp.ResourceSpans], str | None]:
        api = legacy if self._has_legacy_api() else v3
        target = f"{api.PATH}?{urlencode(api.parameters(query))}"
        status, body = self._get(target)
        try:
            groups, problem = api.parse(status, otlp.repair_text(body))
        except (msgspec.DecodeError, binascii.Error):
            raise SourceError("answered, but not as Jaeger's query API does; check the URL") from None
        return f"GET {target}", groups, problem

    def _has_legacy_api(self) -> bool:
        """Where both exist the legacy API wins: before 2.19, version 3 cannot search for failing spans."""
        with self._detecting:
            if self._legacy is None:
                status, body = self._get("/api/services")
                if status not in (200, 404, 405, 410, 501):
                    raise SourceError.from_status(status, body.decode(errors="replace"))
                # Jaeger answers a path that it does not know with its web page.
                self._legacy = status == 200 and body.lstrip().startswith(b"{")
            return self._legacy

    def _get(self, target: str) -> tuple[int, bytes]:
        reply = self._client.get(target)
        return reply.status, reply.body
