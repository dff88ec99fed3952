"""Putting masks in place of secrets, in texts, JSON values and tables."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import msgspec

from connectors.core.masking.columns import relabelled, rewritten, suspect_strings
from connectors.core.masking.copies import with_copies_masked
from connectors.core.masking.custom_patterns import CustomPattern, PatternTimeout
from connectors.core.masking.names import Sensitivity, is_field_name, is_suffix, sensitivity_of
from connectors.core.masking.personal import is_card
from connectors.core.masking.rule import MASK, Span
from connectors.core.masking.search import SecretMatch, secrets_in
from connectors.core.masking.values import is_secret, looks_like_password

if TYPE_CHECKING:  # Settings hold a masker, and are loaded before Polars may be.
    import polars as pl

_KEY_OF_THIS_PROCESS = secrets.token_hex(32)
_IS_TOKEN = re.compile(MASK)
_TOO_SHORT = re.compile(r"[\w./-]{0,12}")  # For any rule. Most labels are.
# Masking one secret can reveal another next to it. Text that keeps doing so is masked whole.
_MAX_PASSES = 5
_MAX_DEPTH = 100
_PLAIN_NAME = re.compile(r"[\w.@-]*(?::\d+)?")
SHORTEST_CARD = 10**12
_CARD_DIGITS = re.compile(r"(?:2[2-7]|[3-6][0-9])[0-9]{11,17}")
# A structured line is taken apart before it is masked. A pattern written for the line must still find its field.
_FIELD_SPELLINGS = (("{}=", ""), ('{}="', '"'), ("{}: ", ""), ('"{}":"', '"'), ('"{}": "', '"'), ('"{}":', ""))
_HIDDEN = "\ufffc"  # Stands for a mask while the user's patterns run, so that none matches inside one.
_QUOTED = [re.compile(rf"(?<={quote})[^{quote}\n]+(?={quote})") for quote in "\"'"]
_SHOWN = re.compile(f"[^{_HIDDEN}]+")

_TEXT_COLUMNS = ("name", "status_message", "body")
_JSON_COLUMNS = ("resource", "attributes", "events")
# A name such as orders@db.example.com is no address, and must match across sources. It loses only credentials.
_IDENTITY_COLUMNS = ("service", "instance")
_IDENTITY_KEYS = ("service.name", "service.instance.id", "peer.service", "service.peer.name")


def is_masked(text: str) -> bool:
    return _IS_TOKEN.search(text) is not None


class Masker:
    """Masking twice gives the same as masking once. The key keeps a reader from checking guesses against a mask.

    With none, it takes a random one, and its masks compare only within this process.
    """

    def __init__(self, key: str = "", patterns: Mapping[str, str] | None = None) -> None:
        self._key = (key or _KEY_OF_THIS_PROCESS).encode(errors="surrogatepass")
        self._has_key = bool(key)
        self._custom = [CustomPattern(name, pattern) for name, pattern in (patterns or {}).items()]
        self._known = frozenset[str]()

    def or_key(self, make_key: Callable[[], str]) -> "Masker":
        """Itself if it was given a key, and otherwise a copy with this one."""
        if self._has_key:
            return self
        keyed = Masker(make_key())
        keyed._custom = self._custom
        return keyed

    def knowing(self, masked: Iterable[str]) -> "Masker":
        """A copy that also masks a quoted text which it has masked in these, though nothing names it a secret now."""
        knowing = copy(self)
        knowing._known = self._known.union(*map(_IS_TOKEN.findall, masked))
        return knowing

    def text(self, text: str) -> str:
        return self._text(text, "")

    def value(self, value: Any, key: str = "") -> Any:
        """Mask a JSON value. Text under a key such as `password` is masked whole."""
        return self._value(value, key, self._text)

    def table(self, table: "pl.DataFrame") -> "pl.DataFrame":
        if table.is_empty():
            return table
        every = bool(self._custom)  # Polars may read the user's patterns otherwise, so Python must see each value.
        for name in table.columns:
            if name in _TEXT_COLUMNS:
                table = rewritten(table, name, partial(map, self.text), every)
            elif name in _JSON_COLUMNS:
                table = rewritten(table, name, self._json_cells, every, self.value)
            elif name in _IDENTITY_COLUMNS:
                table = relabelled(table, name, self._identity)
            elif name == "signal":  # A dashboard's legend may be its name, and a legend may be a whole query.
                table = relabelled(table, name, self._signal)
        return with_copies_masked(table, partial(self._token, "secret"))

    def _signal(self, name: str) -> str:
        return name if name.isidentifier() else self.text(name)

    def _json_cells(self, cells: "pl.Series") -> list[str]:
        masked = lru_cache(maxsize=None)(self._text)  # Rows that differ still share most of their attributes.
        if self._custom:
            return [self._json(masked, cell) for cell in cells]
        suspects = suspect_strings(cells)
        return [self._json(lambda text, key: masked(text, "") if text in suspects else text, cell) for cell in cells]

    def _identity(self, name: str) -> str:
        found = [] if _PLAIN_NAME.fullmatch(name) else secrets_in(name)
        return self._replaced(name, (secret for secret in found if secret.kind == "secret"))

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
            if isinstance(value, list):
                return items
            return dict(zip(map(self._name, value), items, strict=True))
        if type(value) is int:
            return self._number(value, key)
        if not isinstance(value, str):
            return value
        if key in _IDENTITY_KEYS:
            return self._identity(value)
        if (sensitivity := sensitivity_of(key)) and is_secret(sensitivity, value):
            return self._token("secret", value)
        if value.isdigit() and _CARD_DIGITS.fullmatch(value):  # Its name may tell a card from an id.
            return self._token("card", value) if is_card(value, f"{key}=") else self._with_custom_masked(value, key)
        return text(value, key)

    def _name(self, name: str) -> str:
        """A map may have addresses or tokens for its keys."""
        return name if is_field_name(name) else self._replaced(name, secrets_in(name))

    def _number(self, number: int, key: str) -> int | str:
        sensitivity = sensitivity_of(key)
        if not (sensitivity or self._custom or number >= SHORTEST_CARD):
            return number
        written = str(number)
        if (sensitivity and is_secret(sensitivity, written)) or self._with_custom_masked(written, key) != written:
            return self._token("secret", written)
        if _CARD_DIGITS.fullmatch(written) and is_card(written, f"{key}="):
            return self._token("card", written)
        return number

    def _text(self, text: str, key: str) -> str:
        if not self._custom and _TOO_SHORT.fullmatch(text):
            return text
        for quoted in _QUOTED if self._known else ():
            text = quoted.sub(self._masked_if_known, text)
        for _ in range(_MAX_PASSES):
            before = text
            text = self._with_custom_masked(text, key)
            text = self._replaced(text, secrets_in(text))
            if text == before:
                return text
        return self._token("secret", text)

    def _masked_if_known(self, quoted: re.Match[str]) -> str:
        return token if (token := self._token("secret", quoted[0])) in self._known else quoted[0]

    def _token(self, kind: str, value: str) -> str:
        digest = hmac.new(self._key, value.encode(errors="replace"), hashlib.sha256).hexdigest()
        return f"[{kind}#{digest[:8]}]"

    def _replaced(self, text: str, found: Iterable[SecretMatch]) -> str:
        parts, done = [], 0
        for start, end, kind, value in found:
            parts += [text[done:start], self._token(kind, re.sub(r"\D", "", value) if kind == "card" else value)]
            done = end
        return "".join([*parts, text[done:]])

    def _with_custom_masked(self, text: str, key: str) -> str:
        if not (self._custom and text) or _IS_TOKEN.fullmatch(text):
            return text
        shown = _IS_TOKEN.sub(lambda token: _HIDDEN * len(token[0]), text)
        try:
            spans = self._custom_spans(shown, "", "")
            for before, after in _FIELD_SPELLINGS if key else ():
                spans += self._custom_spans(shown, before.format(key), after)
        except PatternTimeout:  # It may have been about to match.
            return self._token("secret", text)
        return self._replaced(text, _with_known_secrets(text, spans)) if spans else text

    def _custom_spans(self, shown: str, before: str, after: str) -> list[Span]:
        whole, shift = before + shown + after, len(before)
        return [
            part.span()
            for pattern in self._custom
            for start, end in pattern.spans(whole)
            for part in _SHOWN.finditer(shown, max(start - shift, 0), max(end - shift, 0))
        ]


def _is_secret_name(name: object) -> bool:
    return isinstance(name, str) and sensitivity_of(name) not in (None, Sensitivity.RANDOM, Sensitivity.KEY)


def _named(value: dict[str, Any] | list[Any], key: str) -> Iterator[tuple[str, Any]]:
    """Each item with what names it. That may be its neighbour, as in ["--password", "x"] or a name and a value."""
    if isinstance(value, dict):
        given = next(filter(_is_secret_name, (value.get("name"), value.get("key"))), None) if "value" in value else None
        is_holder = _is_secret_name(key)
        for name, item in value.items():
            inherits = is_holder and (
                key.lower().endswith(("cookies", "secrets", "passwords", "tokens")) or is_suffix(name)
            )
            yield key if inherits else given if given and name == "value" else name, item
        return
    flag = None
    for item in value:
        follows = flag and (flag.startswith("-") or (isinstance(item, str) and looks_like_password(item)))
        yield flag if flag and follows else key, item
        flag = item if isinstance(item, str) and " " not in item and sensitivity_of(item) else None


def _with_known_secrets(text: str, spans: list[Span]) -> Iterator[SecretMatch]:
    """Joined where they overlap. A mask in a secret or in its name would hide it, and leave the rest of its value."""
    covered = bytearray(len(text))
    for start, end in spans:
        covered[start:end] = b"\1" * (end - start)
    for start, end, kind, _ in secrets_in(text):
        if kind == "secret" or covered.find(1, start, end) >= 0:
            covered[start:end] = b"\1" * (end - start)
    return (SecretMatch(*run.span(), "secret", text[run.start() : run.end()]) for run in re.finditer(b"\1+", covered))
