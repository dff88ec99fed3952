"""The one place that every request to a backend passes, so that a service can limit, share and trace them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from connectors.core.errors import SourceError


@dataclass(frozen=True)
class HttpResponse:
    status: int
    body: bytes
    headers: Mapping[str, str]

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def refusal(self) -> SourceError:
        return SourceError.from_status(self.status, self.text)


@dataclass(frozen=True)
class HttpRequest:
    """Two that are equal get equal replies."""

    address: str
    method: str
    target: str
    body: bytes | None = None
    headers: tuple[tuple[str, str], ...] = ()


class RequestInterceptor(Protocol):
    def let_through(self, request: HttpRequest, send: Callable[[], HttpResponse]) -> HttpResponse: ...


_interceptors: list[RequestInterceptor] = []  # For the whole process, since connectors start threads of their own.


@contextmanager
def intercepting(interceptor: RequestInterceptor) -> Iterator[None]:
    _interceptors.append(interceptor)
    try:
        yield
    finally:
        _interceptors.remove(interceptor)


def through_interceptor(request: HttpRequest, send: Callable[[], HttpResponse]) -> HttpResponse:
    """Raises what `send` raises, or a SourceError of the interceptor's own."""
    interceptor = next(reversed(_interceptors), None)
    return interceptor.let_through(request, send) if interceptor else send()
