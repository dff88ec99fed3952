"""For the libraries that are built on `requests`: a session that sends through our own exchange."""

import requests

from connectors.core.exchange import Exchange
from connectors.core.gate import Reply


class ExchangeSession(requests.Session):
    """A subclass turns its library's calls of `request` into calls of the exchange."""

    def __init__(self, exchange: Exchange) -> None:
        super().__init__()
        self._exchange = exchange

    def close(self) -> None:
        self._exchange.close()
        super().close()


def response_of(reply: Reply) -> requests.Response:
    response = requests.Response()
    response.status_code, response.encoding, response._content = reply.status, "utf-8", reply.body
    response.headers.update(reply.headers)
    return response
