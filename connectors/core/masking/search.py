"""Running all the rules on a text, and on what it says once it is decoded."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from connectors.core.masking import escapes
from connectors.core.masking.fields import FIELDS
from connectors.core.masking.personal import PERSONAL
from connectors.core.masking.rule import MASK, Kind, Rule, compiled, lowered
from connectors.core.masking.shapes import SHAPES
from connectors.core.masking.sql import SQL

# Where two find the same span, the later one names its kind.
_RULES = (*SHAPES, *SQL, FIELDS, *PERSONAL)
_HINTS = frozenset(hint for rule in _RULES for hint in rule.hints)
_MAX_DECODINGS = 3

# Polars runs this over whole columns, so that Python sees only the few values that may need a mask.
PREFILTER = "(?i-u)" + "|".join(dict.fromkeys([*(rule.prefilter for rule in _RULES), escapes.PREFILTER]))


class Found(NamedTuple):
    start: int
    end: int
    kind: Kind
    value: str  # Decoded, so that it gets one mask however it was written.


def secrets_in(text: str) -> list[Found]:
    """In order, and joined where they overlap. A mask that is there already is left alone, or taken in whole."""
    found = list(_found_in(text, _MAX_DECODINGS))
    if not found:
        return []
    masks = {mask.span() for mask in compiled(MASK).finditer(text)} if "#" in text else set()
    spans = {secret[:2]: secret for secret in [*found, *(Found(*span, "secret", "") for span in masks)]}
    joined: list[Found] = []
    for secret in sorted(spans.values(), key=lambda secret: (secret.start, -secret.end)):
        if not joined or secret.start >= joined[-1].end:
            joined.append(secret)
        elif secret.end > joined[-1].end:
            joined[-1] = Found(joined[-1].start, secret.end, "secret", "")
    return [
        secret if secret.value else secret._replace(value=text[secret.start : secret.end])
        for secret in joined
        if secret[:2] not in masks
    ]


def _found_in(text: str, decodings: int) -> Iterator[Found]:
    lower = lowered(text)
    for rule in _rules_with(tuple([hint for hint in _HINTS if hint in lower])):
        for start, end in rule.find(text, lower):
            if start < end:
                yield Found(start, end, rule.kind, text[start:end])
    if decodings and (plain := escapes.decoded(text, lower)):
        for secret in _found_in(plain.text, decodings - 1):
            yield Found(*plain.original(secret.start, secret.end), secret.kind, secret.value)


@lru_cache(maxsize=4096)
def _rules_with(hints: tuple[str, ...]) -> tuple[Rule, ...]:
    return tuple(rule for rule in _RULES if any(hint in hints for hint in rule.hints))
