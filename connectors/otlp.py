"""The session under OpenTelemetry's exporter, which by itself takes a redirect for a delivery."""

from collections.abc import Mapping
from typing import Any

import requests

from connectors.core.errors import SourceError
from connectors.core.http.client import HttpClient
from connectors.core.http.session import response_of
from connectors.core.http.settings import HttpSettings

_PATH = "/v1/traces"


class OtlpSession(requests.Session):
    def __init__(self, settings: HttpSettings) -> None:
        super().__init__()
        self._client = HttpClient(settings, "otlp.url")
        self._target = "" if settings.base_url.endswith(_PATH) else _PATH
        self.endpoint = settings.base_url + self._target

    def close(self) -> None:
        self._client.close()

    def request(self, method: str, data: bytes, headers: Mapping[str, str], **_: Any) -> requests.Response:  # type: ignore[override]
        try:
            # Past the interceptor, which would make a span of each export.
            return response_of(self._client.send_directly(method, self._target, data, headers))
        except SourceError as error:
            if error.retry:  # The exporter tries again after this kind only.
                raise requests.ConnectionError(str(error)) from None
            raise
