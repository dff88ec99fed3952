"""One HTTP request to a source, with the reply capped as it arrives."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping

import httpx
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_fixed

from connectors.core.errors import SourceError
from connectors.core.http.deadline import Result
from connectors.core.http.interceptor import HttpRequest, HttpResponse, through_interceptor
from connectors.core.http.redirects import Redirected, location_of, redirect_reason
from connectors.core.http.settings import HttpSettings
from connectors.core.http.transport import Transport

ONLY_GZIP = {"Accept-Encoding": "gzip"}
_GZIP, _CHUNK_BYTES = 16 + zlib.MAX_WBITS, 2**20


def read_body(reply: httpx.Response, megabytes: float, scope: str) -> bytes:
    return read_capped(_decompressed(reply), megabytes, scope)


def read_capped(chunks: Iterable[bytes], megabytes: float, scope: str) -> bytes:
    """Raises SourceError, and reads no further, once the reply is over the limit. `scope` ends the message."""
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > megabytes * 2**20:
            raise SourceError(f"sent more than {megabytes:g} MB {scope}")
    return bytes(body)


def _decompressed(reply: httpx.Response) -> Iterator[bytes]:
    """A chunk at a time. httpx would inflate all that one read brought, and a few kilobytes can hold a gigabyte."""
    encoding = reply.headers.get("Content-Encoding", "").strip().lower()
    if encoding in ("", "identity"):
        yield from reply.iter_raw()
        return
    if encoding != "gzip":
        raise SourceError(f"packed its reply as {encoding[:30]}, though only gzip was asked for")
    decompressor = zlib.decompressobj(_GZIP)
    try:
        for chunk in reply.iter_raw():
            rest = chunk
            while rest:
                decompressor = zlib.decompressobj(_GZIP) if decompressor.eof else decompressor
                yield decompressor.decompress(rest, _CHUNK_BYTES)
                rest = decompressor.unused_data if decompressor.eof else decompressor.unconsumed_tail
        yield decompressor.flush()
    except zlib.error:
        raise SourceError("sent a reply that could not be unpacked") from None


class HttpClient:
    def __init__(self, settings: HttpSettings, setting: str = "its url") -> None:
        """`setting` names the one that holds the address, for messages."""
        self.settings, self._setting = settings, setting
        self._transport = Transport(settings.ssl_context)

    def get(self, target: str, headers: Mapping[str, str] | None = None) -> HttpResponse:
        return self.send("GET", target, None, headers or {})

    def get_with_retries(self, target: str, headers: Mapping[str, str] | None = None) -> HttpResponse:
        """Retry while the server is busy. Any other status is a reply. Raises SourceError."""

        def ask() -> HttpResponse:
            reply = self.get(target, headers)
            if reply.status != 200 and (refusal := reply.refusal()).retry:
                raise refusal
            return reply

        return self.with_retries(ask)

    def with_retries(self, ask: Callable[[], Result]) -> Result:
        """Retry after a transient failure. A timeout is not one: a retry would add to the source's load."""
        return Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, SourceError) and error.retry),
            stop=stop_after_attempt(self.settings.retries + 1),
            wait=wait_fixed(0.2),
            reraise=True,
        )(ask)

    def send(self, method: str, target: str, body: bytes | None, headers: Mapping[str, str]) -> HttpResponse:
        """`target` is a path and query below the base URL. Raises SourceError for a redirect, or if no reply came."""
        request = HttpRequest(self.settings.base_url, method, target, body, tuple(headers.items()))
        return through_interceptor(request, lambda: self.send_directly(method, target, body, headers))

    def send_directly(self, method: str, target: str, body: bytes | None, headers: Mapping[str, str]) -> HttpResponse:
        settings, all_headers = self.settings, httpx.Headers(headers)
        all_headers.update(ONLY_GZIP | settings.request_headers())
        target = target and f"/{target.lstrip('/')}"  # So that no target can change the host.

        def read(reply: httpx.Response) -> HttpResponse:
            if location := location_of(reply.status_code, reply.headers):
                reason = redirect_reason(reply.status_code, location, settings.base_url, target, self._setting)
                raise Redirected(settings.without_credentials(reason), location)
            content = read_body(reply, settings.max_reply_megabytes, "for one query (max_reply_megabytes)")
            return HttpResponse(reply.status_code, content, reply.headers)

        try:
            return self._transport.send(
                method, settings.base_url + target, body, all_headers, settings.timeout_seconds, read
            )
        except TimeoutError:
            raise SourceError.timed_out(settings.timeout_seconds) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise SourceError.unreachable(error) from None

    def close(self) -> None:
        """It ends the requests that are under way, too."""
        self._transport.close()
