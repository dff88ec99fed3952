"""One HTTP request to a source, with the reply capped as it arrives."""

import ssl
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping

import httpx

from connectors.core.errors import SourceError
from connectors.core.gate import Reply, Request, through_gate
from connectors.core.http import HttpSettings

_NO_TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_GZIP, _PIECE = 16 + zlib.MAX_WBITS, 2**20


def read_capped(chunks: Iterable[bytes], settings: HttpSettings) -> bytes:
    """Raises SourceError, and reads no further, once the reply is over the limit."""
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > settings.max_reply_bytes:
            raise SourceError(f"sent more than {settings.max_reply_megabytes:g} MB for one query (max_reply_megabytes)")
    return bytes(body)


def _unpacked(reply: httpx.Response) -> Iterator[bytes]:
    """A piece at a time. httpx would unpack all that one read brought, and a few kilobytes can hold a gigabyte."""
    encoding = reply.headers.get("Content-Encoding", "").strip().lower()
    if encoding in ("", "identity"):
        yield from reply.iter_raw()
        return
    if encoding != "gzip":
        raise SourceError(f"packed its reply as {encoding[:30]}, though only gzip was asked for")
    unpacker = zlib.decompressobj(_GZIP)
    try:
        for packed in reply.iter_raw():
            rest = packed
            while rest:
                unpacker = zlib.decompressobj(_GZIP) if unpacker.eof else unpacker
                yield unpacker.decompress(rest, _PIECE)
                rest = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
        yield unpacker.flush()
    except zlib.error:
        raise SourceError("sent a reply that could not be unpacked") from None


class Exchange:
    def __init__(self, settings: HttpSettings) -> None:
        self._settings = settings
        self._client: httpx.Client | None = None
        self._connecting = threading.Lock()

    def get(self, target: str, headers: Mapping[str, str] | None = None) -> Reply:
        return self.send("GET", target, None, headers or {})

    def send(self, method: str, target: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        """`target` is a path and query below the base URL. Any status is a reply. Raises SourceError if none came."""
        request = Request(self._settings.base_url, method, target, body, tuple(headers.items()))
        return through_gate(request, lambda: self._send(method, target, body, headers))

    def _send(self, method: str, target: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        signed = httpx.Headers(headers)
        signed.update({"Accept-Encoding": "gzip"} | self._settings.request_headers())
        try:
            with self._connected().stream(method, target, content=body, headers=signed) as reply:
                return Reply(reply.status_code, read_capped(_unpacked(reply), self._settings), reply.headers)
        except httpx.TimeoutException:
            raise SourceError.timed_out(self._settings.timeout_seconds) from None
        except httpx.HTTPError as error:
            raise SourceError.unreachable(error) from None

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _connected(self) -> httpx.Client:
        with self._connecting:
            self._client = self._client or httpx.Client(
                base_url=self._settings.base_url,
                timeout=self._settings.timeout_seconds,
                # Loading the authorities takes 30 ms. Redirects are not followed, so plain HTTP never needs them.
                verify=self._settings.ssl_context() if self._settings.base_url.startswith("https") else _NO_TRUST,
            )
            return self._client
