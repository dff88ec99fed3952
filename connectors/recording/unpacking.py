"""A limit on what a compressed file may unpack to. A few kilobytes can stand for more than any memory holds."""

import io
from typing import Any

from connectors.core.errors import InputError

ALWAYS_ALLOWED_BYTES = 256 * 2**20
MAX_RATIO = 300
_CHUNK = 2**24


class SizeLimitedReader(io.BufferedIOBase):
    """Reading raises InputError once past the limit."""

    def __init__(self, stream: Any, stored_bytes: int, file: object) -> None:
        self._stream, self._file = stream, file
        self._left = max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * stored_bytes)

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        return bytes(self._stream.peek(size))

    def read1(self, size: int = -1) -> bytes:
        return self._counted(self._stream.read1(size if size >= 0 else _CHUNK))

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(_CHUNK), b""))
        return self._counted(self._stream.read(size))

    def _counted(self, data: bytes) -> bytes:
        self._left -= len(data)
        if self._left < 0:
            limit = f"{ALWAYS_ALLOWED_BYTES // 2**20} MiB and {MAX_RATIO} times its size"
            raise InputError.at(self._file, None, f"it unpacks to over {limit}; if you trust it, unpack it first")
        return data
