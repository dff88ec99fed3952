"""A text with one layer of escapes undone: those of URLs, JSON and HTML, and a terminal's colours."""

import html
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from urllib.parse import unquote

from connectors.core.masking.names import NAME_END, NAME_PREFILTER
from connectors.core.masking.rule import Span, compiled

_COLOUR = r"(?:\x1b|\\+(?:u001[bB]|x1[bB]|033|e)|#033)\[[0-9;]{0,20}m"
_ESCAPE = (
    rf"(?P<colour>(?<!\\){_COLOUR})|(?P<url>%[0-7][0-9a-fA-F]|%[c-fC-F][0-9a-fA-F](?:%[89abAB][0-9a-fA-F]){{1,3}})"
    r"|(?<!\\)\\++(?:u(?P<unicode>[0-9a-fA-F]{4})|x(?P<byte>[0-7][0-9a-fA-F])|(?P<slash>/))"
    r"|(?P<entity>&(?:quot|apos|amp|lt|gt|#\d{2,3}|#x[0-9a-fA-F]{2});)|(?P<space>\+(?=%)|(?<=%[0-9a-fA-F]{2})\+)"
)
_START = r"(?:%[0-9a-f]{2}|\\u00|\\x[0-7]|&(?:quot|apos|lt|gt|amp|#))"
_SIGNS = (
    r"%(?:25)*40|\\u0040|&#(?:64|x40);|(?:\x1b|u001b|x1b|033|\\e)\[|(?:bearer|basic|%3d|\d{4})%(?:25)*2[0b]"
    r"|%(?:3[ad]|22)[2-6]\d{3}|hooks(?:\.slack\.com)?(?:%2f|\\+/)|\\u0026|&amp;|\\u[0-9a-f]{4}[a-z0-9.]*@"
)
HINTS = ("%", "\\", "&", "\x1b", "#033")
# Only text that may hide a secret behind an escape is decoded. Most URLs with an escape do not.
_WORTH_DECODING = rf"{NAME_END}[^a-z0-9]{{0,8}}?{_START}|{_SIGNS}"
PREFILTER = rf"{NAME_PREFILTER}(?:(?u:[^a-z0-9])|\\[bfnrt]|\\u\w{{4}})*{_START}|{_SIGNS}"


@dataclass(frozen=True)
class Decoded:
    text: str
    # For each escape: where what it stands for begins in `text`, its length there, and its place in the original.
    starts: list[int]
    escapes: list[tuple[int, Span]]

    def original(self, start: int, end: int) -> Span:
        """The span of the original text that this one was decoded from, without the colours at its ends."""
        return self._place(start, bisect_right(self.starts, start)), self._place(end, bisect_left(self.starts, end))

    def _place(self, position: int, passed: int) -> int:
        if passed == 0:
            return position
        length, (start, end) = self.escapes[passed - 1]
        beyond = position - self.starts[passed - 1] - length
        return start if beyond < 0 else end + beyond


def decoded(text: str, lower: str) -> Decoded | None:
    if not any(map(lower.__contains__, HINTS)) or not compiled(_WORTH_DECODING).search(lower):
        return None
    parts, starts, escapes, done, length = [], [], [], 0, 0
    for escape in compiled(_ESCAPE).finditer(text):
        match escape.lastgroup:
            case "url":
                meant = unquote(escape[0])
            case "unicode" | "byte":
                meant = chr(int(escape[escape.lastgroup], 16))
            case "entity":
                meant = html.unescape(escape[0])
            case other:
                meant = {"slash": "/", "space": " "}.get(str(other), "")
        length += escape.start() - done
        parts += [text[done : escape.start()], meant]
        starts.append(length)
        escapes.append((len(meant), escape.span()))
        done, length = escape.end(), length + len(meant)
    return Decoded("".join([*parts, text[done:]]), starts, escapes) if parts else None
