"""Reading the replies of a JSON API."""

from typing import TypeVar

import msgspec

from connectors.core.errors import SourceError
from connectors.core.http.interceptor import HttpResponse
from connectors.core.text import repair_json

Shape = TypeVar("Shape")

# A server lacks the route, or a proxy does not pass it on.
NOT_SERVED = (401, 403, 404, 405, 410, 501)


def decoded(reply: HttpResponse, shape: type[Shape], product: str) -> Shape:
    """Raises SourceError."""
    if reply.status != 200:
        raise reply.refusal()
    try:
        return msgspec.json.decode(repair_json(reply.body), type=shape, strict=False)
    except (msgspec.DecodeError, RecursionError):
        raise unexpected_reply(product) from None


def unexpected_reply(product: str) -> SourceError:
    return SourceError(f"answered, but not as {product}'s query API does; check the URL")
