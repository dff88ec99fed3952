"""The session under the client library, which has no cap on a reply, and drops its status and its warnings."""

import threading
from typing import Any
from urllib.parse import urlencode

import requests

from connectors.core.http.client import HttpClient
from connectors.core.http.interceptor import HttpResponse
from connectors.core.http.session import response_of

_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_LONGEST_QUERY_IN_URL = 4000  # Proxies commonly refuse a request line of 8 KB.


class PrometheusSession(requests.Session):
    def __init__(self, client: HttpClient) -> None:
        super().__init__()
        self._client, self._last = client, threading.local()

    @property
    def last_body(self) -> bytes:
        """Of this thread's last reply."""
        return bytes(self._last.body)

    def request(self, method: str, url: str, params: Any = None, **_: Any) -> requests.Response:  # type: ignore[override]
        reply = self.ask(url.removeprefix(self._client.settings.base_url), params)
        self._last.body = reply.body
        return response_of(reply)

    def ask(self, path: str, parameters: Any) -> HttpResponse:
        """Only a 200 is returned. Raises SourceError."""
        if len(query := urlencode(parameters, doseq=True)) > _LONGEST_QUERY_IN_URL:
            reply = self._client.send("POST", path, query.encode(), _FORM)
        else:
            reply = self._client.get(f"{path}?{query}")
        if reply.status != 200:
            raise reply.refusal()
        return reply
