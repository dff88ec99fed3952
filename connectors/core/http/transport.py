"""How HTTP requests are sent: to the address given and no other, and under one deadline for the whole reply."""

import logging
import ssl
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import httpx

from connectors.core.http.deadline import Deadline, InFlight, Result

# Loading the authorities takes 30 ms. Redirects are not followed, so plain HTTP never needs them.
_NO_TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

# httpx logs the URL of each request, and that of a webhook or a download holds a secret.
_sending = ContextVar("sending", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _sending.get())


class Transport:
    """For one server. `trust` is called when TLS is first needed."""

    def __init__(self, trust: Callable[[], ssl.SSLContext], use_proxy: bool = True) -> None:
        self._trust, self._use_proxy = cache(trust), use_proxy
        self._in_flight = InFlight()
        self._idle: deque[_Connection] = deque()

    def send(
        self,
        method: str,
        url: str,
        body: bytes | None,
        headers: Mapping[str, str],
        seconds: float,
        read: Callable[[httpx.Response], Result],
    ) -> Result:
        """Raises TimeoutError, Cancelled, one of httpx's errors, or what `read` raises."""

        def request(deadline: Deadline) -> Result:
            _sending.set(True)
            connection = self._connection(url)
            try:
                built = connection.client.build_request(method, url, content=body, headers=headers)
                answer = connection.send(built, deadline, read)
            except BaseException:
                connection.client.close()
                raise
            self._idle.append(connection)
            if self._in_flight.is_closed:
                self.close()
            return answer

        try:
            return self._in_flight.run(seconds, request)
        except httpx.TimeoutException:
            raise TimeoutError from None

    def close(self) -> None:
        """It ends the requests that are under way, too."""
        self._in_flight.close()
        with suppress(IndexError):
            while True:
                self._idle.pop().client.close()

    def _connection(self, url: str) -> "_Connection":
        with suppress(IndexError):
            return self._idle.pop()
        trust = self._trust() if url.lower().startswith("https") else _NO_TRUST
        return _Connection(httpx.Client(verify=trust, trust_env=self._use_proxy, follow_redirects=False))


class _Connection:
    """httpx does not tell which socket of its pool a request reuses. So each client serves one request at a time."""

    def __init__(self, client: httpx.Client) -> None:
        self.client = client
        self._stream: Any = None

    def send(self, request: httpx.Request, deadline: Deadline, read: Callable[[httpx.Response], Result]) -> Result:
        def trace(event: str, info: Mapping[str, Any]) -> None:
            if event.endswith(("connect_tcp.complete", "start_tls.complete")):
                self._stream = info["return_value"]
            if event.endswith(("connect_tcp.complete", "send_request_headers.started")):
                watched.enter_context(deadline.watching(self._stream.get_extra_info("socket").fileno()))

        request.extensions |= {"trace": trace, "timeout": httpx.Timeout(deadline.left()).as_dict()}
        with ExitStack() as watched, closing(self.client.send(request, stream=True)) as reply:
            return read(reply)
