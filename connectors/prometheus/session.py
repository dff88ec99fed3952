"""The session under the client library, which has no cap on a reply, and drops its status and its warnings."""

import threading
from typing import Any
from urllib.parse import urlencode

import requests

from connectors.core.errors import SourceError
from connectors.core.exchange import read_capped
from connectors.core.gate import Reply, Request, through_gate
from connectors.core.http import HttpSettings

_LONGEST_QUERY_IN_URL = 4000  # Proxies commonly refuse a request line of 8 KB.


class Session(requests.Session):
    def __init__(self, settings: HttpSettings) -> None:
        super().__init__()
        self._settings = settings
        self._last = threading.local()

    @property
    def last_body(self) -> bytes:
        """Of this thread's last reply."""
        return bytes(self._last.body)

    def request(self, method: str, url: str, params: Any = None, **_: Any) -> requests.Response:  # type: ignore[override]
        """Only a 200 is returned. Raises SourceError."""
        base = self._settings.base_url
        asked = Request(base, method, f"{url.removeprefix(base)}?{urlencode(params)}")
        reply = through_gate(asked, lambda: self._send(method, url, params))
        if reply.status != 200:
            raise reply.refusal()
        response = requests.Response()
        response.status_code, response.encoding = 200, "utf-8"
        self._last.body = response._content = reply.body
        return response

    def _send(self, method: str, url: str, params: Any) -> Reply:
        settings, long = self._settings, len(urlencode(params)) > _LONGEST_QUERY_IN_URL
        certificate = [str(file) for file in (settings.cert_file, settings.key_file or settings.cert_file) if file]
        if not all(file.exists() for file in (settings.ca_file, settings.cert_file, settings.key_file) if file):
            settings.ssl_context()  # It raises the error that other sources give.
        try:
            with super().request(
                "POST" if long else method,
                url,
                params=None if long else params,
                data=params if long else None,
                headers=settings.request_headers(),
                timeout=settings.timeout_seconds,
                verify=str(settings.ca_file) if settings.ca_file else True,
                cert=(certificate[0], certificate[1]) if certificate else None,
                stream=True,
            ) as reply:
                return Reply(reply.status_code, read_capped(reply.iter_content(2**16), settings), {})
        except requests.Timeout:
            raise SourceError.timed_out(settings.timeout_seconds) from None
        except OSError as error:
            raise SourceError.unreachable(error) from None
