"""Masking runs after a line is taken apart. These keep each secret in a shape where it is still seen."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec

from connectors.core.masking import SHORTEST_CARD, Masker

Scalar = str | int | bool | None

_MASKER = Masker()


def is_sensitive(value: object, key: str = "") -> bool:
    return bool(_MASKER.value(value, key) != value)


def splits_a_secret(parts: Sequence[str]) -> bool:
    """Whether masking sees more in the text that these make up than in each apart, as in a list of cookies."""
    whole = "".join(parts)
    masked = _MASKER.text(whole)
    return masked != whole and masked != "".join(map(_MASKER.text, parts))


def as_attribute(value: object) -> Scalar:
    """Masking reads text. A long number may be a card, and a list may pair a header with its value."""
    if value is None or isinstance(value, str) or (isinstance(value, int) and abs(value) < SHORTEST_CARD):
        return value
    return msgspec.json.encode(value).decode()


@lru_cache(maxsize=4096)
def _announces(end: str) -> bool:
    return is_sensitive(f"{end}: x") and not is_sensitive(end)


def announces_secret(text: str) -> bool:
    """Whether what follows this text and a colon gets masked, as after "bad token"."""
    return _announces(text[-16:].rpartition(" ")[2])
