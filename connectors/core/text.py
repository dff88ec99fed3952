"""Where bytes become text. Every string that leaves here can be written as UTF-8."""

import io
import json
import re
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from typing import IO, Any, cast

from connectors.core.errors import InputError

BYTE_ORDER_MARK = "\ufeff"
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)


class TruncatedInput(InputError):
    """The bytes stop where they cannot have been meant to."""


def decode_text(data: bytes, file: object) -> str:
    """UTF-8 or UTF-16. Any other encoding is refused, since a guess at it would misread short files."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        kind = TruncatedInput if error.reason in ("unexpected end of data", "truncated data") else InputError
        raise kind.at(file, data.count(b"\n", 0, error.start) + 1, "not UTF-8 text") from None


def decode_lines(stream: IO[bytes]) -> Iterator[str]:
    """For files too large to hold. Programs log any bytes at all, so those that are not text are replaced."""
    text = io.TextIOWrapper(stream, json.detect_encoding(cast(io.BufferedReader, stream).peek(4)), "replace")
    text._CHUNK_SIZE = 2**16  # type: ignore[attr-defined]  # The default of 8 KiB reads a fifth slower.
    return (line.removeprefix(BYTE_ORDER_MARK) for line in text)  # Joined files have one each.


def excerpt(text: str, length: int) -> str:
    """For text that is masked later. It is cut at a space, since half a secret escapes masking."""
    return text if len(text) <= length else f"{text[:length].rpartition(' ')[0]} ...".lstrip()


def read_text(file: Traversable) -> str:
    """Raises InputError."""
    try:
        return decode_text(file.read_bytes(), file)
    except OSError as error:
        raise InputError.at(file, None, error.strerror or "cannot be read") from None


def repair_json(data: bytes) -> bytes:
    """With U+FFFD for bytes that are not UTF-8, and for half of a surrogate pair, which JSON can spell."""
    data = data.decode(errors="replace").encode()
    if b"\\ud" not in data and b"\\uD" not in data:
        return data
    return _ESCAPE.sub(lambda escape: b"\\ufffd" if escape[1] else escape[0], data)


def load_json(text: str, **options: Any) -> Any:
    """`json.loads` for text from outside. Raises ValueError or RecursionError."""
    return json.loads(repair_json(text.encode()).decode(), **options)
