"""A worker's side of the limiter: it asks for a permit before each request, and traces it."""

import hashlib
import itertools
import queue
import time
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import unquote_plus

import httpx
import msgspec
from isal import isal_zlib
from opentelemetry.trace import Span, StatusCode

from connectors.core.errors import SourceError
from connectors.core.http.deadline import Cancelled
from connectors.core.http.interceptor import HttpRequest, HttpResponse
from connectors.core.http.redirects import Redirected
from connectors.core.masking import Masker
from investigator.infra.observability.traces import InvestigationTrace
from investigator.server.limiter.protocol import SHARED_SECONDS, Backend, Permit, PermitRequest, RequestDone

_MOST_SHARED_BYTES = 32 * 2**20
_MOST_QUERY = 2000
_REFUSALS = (401, 403, 500)


class LimiterChannel:
    """The way to the limiter. It outlasts an investigation, as a request that waits for its turn may."""

    def __init__(self, send: Callable[[PermitRequest | RequestDone], None]) -> None:
        self.send = send
        self._tickets = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[Permit]] = {}

    def ask(self, backend: Backend, digest: bytes, not_before: float) -> Permit:
        """Raises SourceError if no turn comes in time."""
        ticket = next(self._tickets)
        self._waiting[ticket] = box = queue.SimpleQueue[Permit]()
        self.send(PermitRequest(ticket, backend.name, digest, not_before))
        try:
            return box.get(timeout=backend.timeout_seconds)
        except queue.Empty:
            self.send(RequestDone(ticket, sent=False))
            busy = f"was busy with our other requests for {backend.timeout_seconds:g} s (max_concurrency)"
            raise SourceError(busy, down=True) from None
        finally:
            del self._waiting[ticket]

    def receive(self, permit: Permit) -> None:
        if box := self._waiting.get(permit.ticket):
            box.put(permit)


@dataclass(frozen=True)
class LimiterClient:
    channel: LimiterChannel
    backends: dict[str, Backend]
    trace: InvestigationTrace
    masker: Masker
    investigation_began: float

    def let_through(self, request: HttpRequest, send: Callable[[], HttpResponse]) -> HttpResponse:
        if (backend := self.backends.get(request.address)) is None:
            return send()
        path, _, query = request.target.partition("?")
        with self.trace.request(
            f"{backend.name} {request.method}", {"backend": backend.name, "url.path": path}
        ) as span:
            if span.is_recording():
                asked = unquote_plus(query) or _text_of(request)
                span.set_attribute("query", self.masker.text(asked)[:_MOST_QUERY])
            reply = self._reply(backend, request, send, span)
            span.set_attribute("http.response.status_code", reply.status)
            if reply.status >= 400:
                span.set_status(StatusCode.ERROR)
            return reply

    def _reply(
        self, backend: Backend, request: HttpRequest, send: Callable[[], HttpResponse], span: Span
    ) -> HttpResponse:
        not_before = max(
            time.monotonic() - SHARED_SECONDS, self.investigation_began if backend.shows_the_present else 0
        )
        permit = self.channel.ask(backend, hashlib.sha256(repr(request).encode()).digest(), not_before)
        if permit.refusal:
            raise SourceError(permit.refusal, down=True)
        span.set_attribute("shared", permit.reply is not None)
        if permit.reply is not None:
            return _unpacked(permit.reply)
        done = RequestDone(permit.ticket)
        try:
            reply = send()
            if reply.status == 200 and len(reply.body) <= _MOST_SHARED_BYTES:
                done = RequestDone(permit.ticket, _packed(reply))
            elif reply.status != 200 and reply.refusal().retry:
                done = RequestDone(permit.ticket, failure=f"was overloaded or not answering (status {reply.status})")
            elif reply.status in _REFUSALS:
                done = RequestDone(permit.ticket, refused=True)
            return reply
        except Cancelled:
            done = RequestDone(permit.ticket, sent=False)
            raise
        except Redirected:
            done = RequestDone(permit.ticket, refused=True)
            raise
        except SourceError as error:
            done = RequestDone(permit.ticket, failure=str(error) if error.down else None)
            raise
        finally:
            self.channel.send(done)


def _text_of(request: HttpRequest) -> str:
    """A form is decoded, so that masking sees what it holds."""
    body = (request.body or b"").decode(errors="replace")
    return unquote_plus(body) if ("Content-Type", "application/x-www-form-urlencoded") in request.headers else body


def _packed(reply: HttpResponse) -> bytes:
    return isal_zlib.compress(msgspec.msgpack.encode((dict(reply.headers), reply.body)), 1)


def _unpacked(packed: bytes) -> HttpResponse:
    headers, body = msgspec.msgpack.decode(isal_zlib.decompress(packed), type=tuple[dict[str, str], bytes])
    return HttpResponse(200, body, httpx.Headers(headers, encoding="utf-8"))
