"""For the libraries that are built on `requests`: a session that sends through our own client."""

import requests

from connectors.core.http.client import HttpClient
from connectors.core.http.interceptor import HttpResponse


class HttpClientSession(requests.Session):
    """A subclass turns its library's calls of `request` into calls of the client."""

    def __init__(self, client: HttpClient) -> None:
        super().__init__()
        self._client = client

    def close(self) -> None:
        self._client.close()
        super().close()


def response_of(reply: HttpResponse) -> requests.Response:
    response = requests.Response()
    response.status_code, response.encoding, response._content = reply.status, "utf-8", reply.body
    response.headers.update(reply.headers)
    return response
