"""Hanging up on the API at a deadline. urllib3's own timeout starts afresh with each byte."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from urllib3 import HTTPConnectionPool, HTTPResponse, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection

from connectors.core.http.deadline import Deadline

_request: ContextVar[tuple[Deadline, ExitStack]] = ContextVar("request")


@contextmanager
def watching_sockets(deadline: Deadline) -> Iterator[None]:
    """For the requests that this thread makes through WATCHED_POOLS."""
    with ExitStack() as watched:
        watched.callback(_request.reset, _request.set((deadline, watched)))
        yield


class _Http(HTTPConnection):
    def getresponse(self) -> HTTPResponse:  # type: ignore[override]
        deadline, watched = _request.get()
        watched.enter_context(deadline.watching(self.sock.fileno()))
        return super().getresponse()


class _Https(HTTPSConnection, _Http):
    pass


class _HttpPool(HTTPConnectionPool):
    ConnectionCls = _Http


class _HttpsPool(HTTPSConnectionPool):
    ConnectionCls = _Https


WATCHED_POOLS = {"http": _HttpPool, "https": _HttpsPool}
