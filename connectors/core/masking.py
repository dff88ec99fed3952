"""Masking of secrets and personal data. A mask is a stable token, so masked values still compare."""

import hashlib
import hmac
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import msgspec

from connectors.core.own_patterns import OwnPattern, TooSlow
from connectors.core.secret_forms import FORMS, MAY_NEED_MASK, SECRET_NAME, TOKEN, Form, lowered

if TYPE_CHECKING:  # Settings hold a masker, and are loaded before Polars may be.
    import polars as pl

_Span = tuple[int, int]

_HINTS = tuple({hint for form in FORMS for hint in form.hints})
_SECRET_KEY = re.compile(rf"{SECRET_NAME}$|(?:^|\.)cookies(?:\.[^.]+)?$", re.IGNORECASE | re.ASCII)
_IS_TOKEN = re.compile(TOKEN)
_TOO_SHORT = re.compile(r"[\w./-]{0,12}")  # For any form. Most labels are.
# A mask can lay bare a secret that touched it. Text that keeps doing so is masked whole.
_MAX_PASSES = 5
_MAX_DEPTH = 100
# A structured line is taken apart before it is masked. A pattern written for the line must still find its field.
_FIELD_SPELLINGS = (("{}=", ""), ('{}="', '"'), ("{}: ", ""), ('"{}":"', '"'), ('"{}": "', '"'), ('"{}":', ""))
_HIDDEN = "\ufffc"  # Stands for a mask while the user's patterns run, so that none matches inside one.
_SHOWN = re.compile(f"[^{_HIDDEN}]+")

_TEXT_COLUMNS = ("name", "status_message", "body")
_JSON_COLUMNS = ("resource", "attributes", "events")
# Names such as orders@db.example.com are identities, not addresses.
_IDENTITY_KEYS = ("service.name", "service.instance.id", "peer.service")


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[0::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def is_masked(text: str) -> bool:
    return _IS_TOKEN.search(text) is not None


class Masker:
    """Masking twice gives the same as masking once. A key keeps a reader from checking guesses against a token."""

    def __init__(self, key: str = "", patterns: Mapping[str, str] | None = None) -> None:
        self._key = key.encode(errors="surrogatepass")
        self._own = [OwnPattern(name, pattern) for name, pattern in (patterns or {}).items()]

    def text(self, text: str) -> str:
        return self._text(text, "")

    def value(self, value: Any, key: str = "") -> Any:
        """Mask a JSON value. Text under a key such as `password` is masked whole."""
        return self._value(value, key, self._text)

    def table(self, table: "pl.DataFrame") -> "pl.DataFrame":
        text = lru_cache(maxsize=2**16)(self._text)  # Rows that differ still share most of their attributes.
        for name in table.columns:
            if name in _TEXT_COLUMNS:
                table = _rewrite(table, name, self.text, every=bool(self._own))
            elif name in _JSON_COLUMNS:
                table = _rewrite(table, name, partial(self._json, text), every=bool(self._own))
        return table

    def _json(self, text: Callable[[str, str], str], cell: str) -> str:
        try:
            value = msgspec.json.decode(cell)
        except RecursionError:
            return msgspec.json.encode([] if cell[0] == "[" else {"masked": self._token("secret", cell)}).decode()
        return msgspec.json.encode(self._value(value, "", text)).decode()

    def _value(self, value: Any, key: str, text: Callable[[str, str], str], depth: int = 0) -> Any:
        if isinstance(value, dict | list):
            if depth == _MAX_DEPTH:
                return self._token("secret", "nested too deeply")
            items = [self._value(item, name, text, depth + 1) for name, item in _named(value, key)]
            return items if isinstance(value, list) else dict(zip(value, items, strict=True))
        if type(value) is int and (self._own or _is_secret_key(key)):
            written = str(value)
            is_secret = _is_secret_key(key) or self._with_own_masked(written, key) != written
            return self._token("secret", written) if is_secret else value
        if not isinstance(value, str) or key in _IDENTITY_KEYS:
            return value
        if value and _is_secret_key(key) and not _IS_TOKEN.fullmatch(value):
            return self._token("secret", value)
        return text(value, key)

    def _text(self, text: str, key: str) -> str:
        if not self._own and _TOO_SHORT.fullmatch(text):
            return text
        for _ in range(_MAX_PASSES):
            before = text
            if self._own:
                text = self._with_own_masked(text, key)
            lower = lowered(text)
            for form in _forms_for(lower):
                if spans := [match.span("value") for match in _secrets(form, text, lower)]:
                    text = self._replaced(text, spans, form.kind)
                    lower = lowered(text)
            if text == before:
                return text
        return self._token("secret", text)

    def _token(self, kind: str, value: str) -> str:
        digest = hmac.new(self._key, value.encode(errors="replace"), hashlib.sha256).hexdigest()
        return f"[{kind}#{digest[:8]}]"

    def _replaced(self, text: str, spans: Iterable[_Span], kind: str = "secret") -> str:
        parts, done = [], 0
        for start, end in spans:
            value = re.sub(r"\D", "", text[start:end]) if kind == "card" else text[start:end]
            parts += [text[done:start], self._token(kind, value)]
            done = end
        return "".join([*parts, text[done:]])

    def _with_own_masked(self, text: str, key: str) -> str:
        if not text or _IS_TOKEN.fullmatch(text):
            return text
        shown = _IS_TOKEN.sub(lambda token: _HIDDEN * len(token[0]), text)
        try:
            spans = self._own_spans(shown, "", "")
            for before, after in _FIELD_SPELLINGS if key else ():
                spans += self._own_spans(shown, before.format(key), after)
        except TooSlow:  # It may have been about to match.
            return self._token("secret", text)
        return self._replaced(text, _with_forms_touched(text, spans)) if spans else text

    def _own_spans(self, shown: str, before: str, after: str) -> list[_Span]:
        whole, shift = before + shown + after, len(before)
        return [
            part.span()
            for pattern in self._own
            for start, end in pattern.spans(whole)
            for part in _SHOWN.finditer(shown, max(start - shift, 0), max(end - shift, 0))
        ]


def _is_secret_key(key: str) -> bool:
    return _ends_as_a_secret(key[-200:])


@lru_cache(maxsize=4096)
def _ends_as_a_secret(end: str) -> bool:
    return _SECRET_KEY.search(end) is not None


def _named(value: dict[str, Any] | list[Any], key: str) -> Iterator[tuple[str, Any]]:
    """Each item with what names it. That may be its neighbour, as in ["--password", "x"] or a name and a value."""
    if isinstance(value, dict):
        given = value.get("name")
        given = given if isinstance(given, str) and _is_secret_key(given) else None
        holder = key if key.lower().endswith("cookies") and _is_secret_key(key) else None
        for name, item in value.items():
            yield holder or (given if given and name == "value" else name), item
        return
    flag = None
    for item in value:
        yield flag or key, item
        flag = item if isinstance(item, str) and item.startswith("-") and _is_secret_key(item) else None


def _secrets(form: Form, text: str, lower: str) -> list[re.Match[str]]:
    if form.kind == "card":
        return [match for match in form.matches(text, lower) if _passes_luhn(match["value"])]
    return [match for match in form.matches(text, lower) if not _IS_TOKEN.fullmatch(text, *match.span("value"))]


def _forms_for(lower: str) -> list[Form]:
    holds = lower.__contains__
    return [form for form in _forms_with(tuple(filter(holds, _HINTS))) if any(map(holds, form.marks))]


@lru_cache(maxsize=1024)
def _forms_with(hints: tuple[str, ...]) -> tuple[Form, ...]:
    return tuple(form for form in FORMS if any(hint in hints for hint in form.hints))


def _with_forms_touched(text: str, spans: list[_Span]) -> Iterator[_Span]:
    """Joined where they overlap. A mask inside a known form would hide the form, and leave the rest of its value."""
    own, covered = bytearray(len(text)), bytearray(len(text))
    for start, end in spans:
        own[start:end] = covered[start:end] = b"\1" * (end - start)
    lower = lowered(text)
    for form in _forms_for(lower):
        for match in _secrets(form, text, lower):
            if own.find(1, *match.span()) >= 0:
                covered[match.start("value") : match.end("value")] = b"\1" * len(match["value"])
    return (run.span() for run in re.finditer(b"\1+", covered))


def _rewrite(table: "pl.DataFrame", name: str, mask: Callable[[str], str], every: bool) -> "pl.DataFrame":
    """`every` value goes through Python where there are patterns of the user's, which Polars may read otherwise."""
    import polars as pl

    column = table[name]
    if column.null_count() == len(column):
        return table
    values = column.unique().cast(pl.String) if column.dtype == pl.Categorical else column
    rows = (values.is_not_null() if every else values.str.contains(MAY_NEED_MASK)).arg_true()
    suspects = values.gather(rows)
    changed = {text: masked for text in suspects.unique() if (masked := mask(text)) != text}
    if not changed:
        return table
    if values is column:
        return table.with_columns(column.clone().scatter(rows, suspects.replace(changed)))
    return table.with_columns(column.cast(pl.String).replace(changed).cast(column.dtype))
