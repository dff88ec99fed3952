"""Asking a JSON API, and reading its replies."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from connectors.core.errors import SourceError
from connectors.core.http.client import HttpClient
from connectors.core.http.interceptor import HttpResponse
from connectors.core.http.settings import HttpSettings
from connectors.core.telemetry import otlp
from connectors.core.telemetry.queries import with_retries

Shape = TypeVar("Shape")

# A server lacks the route, or a proxy does not pass it on.
NOT_SERVED = (401, 403, 404, 405, 410, 501)


def patiently(
    exchange: HttpClient, target: str, retries: int, headers: Mapping[str, str] | None = None
) -> HttpResponse:
    """Ask again while the server is busy. Any other status is a reply. Raises SourceError."""

    def ask() -> HttpResponse:
        reply = exchange.get(target, headers)
        if reply.status != 200 and (refusal := reply.refusal()).retry:
            raise refusal
        return reply

    return with_retries(ask, retries)


def decoded(reply: HttpResponse, shape: type[Shape], product: str) -> Shape:
    """Raises SourceError."""
    if reply.status != 200:
        raise reply.refusal()
    try:
        return msgspec.json.decode(otlp.repair_text(reply.body), type=shape, strict=False)
    except (msgspec.DecodeError, RecursionError):
        raise stranger(product) from None


def stranger(product: str) -> SourceError:
    return SourceError(f"answered, but not as {product}'s query API does; check the URL")


@contextmanager
def hiding_credentials(settings: HttpSettings) -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        error.args = (settings.without_credentials(str(error)),)
        raise
