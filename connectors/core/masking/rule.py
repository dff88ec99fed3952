"""What all masking rules share."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

Kind = Literal["secret", "email", "card"]
Span = tuple[int, int]

MASK = r"\[(?:secret|email|card)#[0-9a-f]{8}\]"
QUOTE = r"\\{0,15}+[\"'`]"  # JSON inside JSON has backslashes before it.


@dataclass(frozen=True, eq=False)
class MaskingRule:
    hints: tuple[str, ...]  # The rule runs only on text that holds one of these, in lower case.
    find: Callable[[str, str], Iterable[Span]]  # It gets the text, and the text in lower case.
    # For Polars, which ignores case. It must match wherever `find` does, in plain text and inside a JSON string.
    prefilter: str
    kind: Kind = "secret"


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """On first use, since every command imports the rules and most texts need few of them."""
    return re.compile(pattern, re.ASCII | re.MULTILINE)


def pattern_rule(
    hints: tuple[str, ...], pattern: str, prefilter: str, cased: bool = False, check: Callable[[str], object] = bool
) -> MaskingRule:
    """Masks the group `value`. Unless `cased`, it reads lower case, which is far faster than ignoring case."""

    def find(text: str, lower: str) -> Iterator[Span]:
        for match in compiled(pattern).finditer(text if cased else lower):
            if check(text[match.start("value") : match.end("value")]):
                yield match.span("value")

    return MaskingRule(hints, find, prefilter)


def lowered(text: str) -> str:
    """Of the same length, which `lower` does not promise beyond ASCII."""
    return (
        text.lower() if text.isascii() else text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
    )
