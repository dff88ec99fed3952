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

    def refusal(self) -> SourceError:
        return SourceError.from_status(self.status, self.body.decode(errors="replace"))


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


_gates: list[RequestInterceptor] = []  # For the whole process, since connectors start threads of their own.


@contextmanager
def gated(gate: RequestInterceptor) -> Iterator[None]:
    _gates.append(gate)
    try:
        yield
    finally:
        _gates.remove(gate)


def through_interceptor(request: HttpRequest, send: Callable[[], HttpResponse]) -> HttpResponse:
    """Raises what `send` raises, or a SourceError of the gate's own."""
    gate = next(reversed(_gates), None)
    return gate.let_through(request, send) if gate else send()
