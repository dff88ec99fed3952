"""The fields of a line that is written as JSON or as logfmt."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from connectors.core.parsing.logs.line import COLOUR
from connectors.core.parsing.logs.maskable import splits_a_secret
from connectors.core.text import load_json

Fields = dict[str, Any]

_KEY = r"[A-Za-z_@][0-9A-Za-z_.@/-]*"
# Polars reads these too.
JSON_START = r'^\x{feff}?[ \t]*(?:"(?:\\*")*)?\{[ \t\r\n]*\\*"'
LOGFMT_START = rf"^(?:{_KEY}=.* )?(?:msg|message|event|level|lvl|severity)="

_JSON_START, _COLOUR = re.compile(JSON_START.replace(r"\x{feff}", "\ufeff")), re.compile(COLOUR)
# Nobody quotes `authorization=Basic dXNlcg==`, and its second word must not become a key.
_CREDENTIAL = r"(?i:bearer|basic|token|apikey|digest|negotiate) [\w.~+/-]++=*+(?= |$)"
_QUOTED = r""""((?>(?:[^"\\]++|\\.)*))"|'((?>(?:[^'\\]++|\\.)*))\'"""
_PAIR = re.compile(rf"({_KEY})=(?:{_QUOTED}|({_CREDENTIAL}|\S*+))(?: ++|$)")
_LOGFMT_KEYS = frozenset(("msg", "message", "event", "level", "lvl", "severity"))
_ESCAPE = re.compile(r"\\(x1b|u[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "'": "'", "\\": "\\", "x1b": "\x1b"}
_CUT_ESCAPE = re.compile(r"\\+(?:u[0-9a-fA-F]{0,3})?$")
_MAX_ESCAPINGS = 3
_MAX_DEPTH = 8

_decode = msgspec.json.Decoder().decode


def json_fields(text: str) -> Fields | None:
    for _ in range(_MAX_ESCAPINGS + 1):
        if not _JSON_START.match(text):
            return None
        text = text.lstrip("\ufeff \t")
        value = _json(f'"{text}"' if text.startswith("{\\") else text)
        if not isinstance(value, str):
            return value if isinstance(value, dict) else None
        text = value
    return None


def _json(text: str) -> object:
    try:
        return _decode(text)
    except (msgspec.DecodeError, RecursionError):
        # Loggers write NaN and raw tabs, and shippers cut a long line short, most often in its stack trace.
        cut = text[:-8] + _CUT_ESCAPE.sub("", text[-8:])
    for candidate in (text, cut + '"}', cut + '"}}', cut + "}"):
        with suppress(ValueError, RecursionError):
            return load_json(candidate, strict=False, parse_constant=str)
    return None


def logfmt_fields(text: str) -> Fields | None:
    """Only a line that is all pairs, with a message or a level among them. Any other is better left whole."""
    fields: Fields = {}
    pairs: list[str] = []
    position = 0
    while position < len(text):
        if not (pair := _PAIR.match(text, position)):
            return None
        key, double, single, bare = pair.groups()
        if key in fields:
            key = f"log.{len(fields)}.{key}"
        fields[key] = bare if bare is not None else _ESCAPE.sub(_unescaped, double or single or "")
        pairs.append(pair[0])
        position = pair.end()
    return fields if len(fields) > 1 and not _LOGFMT_KEYS.isdisjoint(fields) and not splits_a_secret(pairs) else None


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[1]) == 5:
        code = int(escape[1][1:], 16)
        return "\ufffd" if 0xD800 <= code <= 0xDFFF else chr(code)
    return _ESCAPED.get(escape[1], escape[0])


def flattened(fields: Fields, prefix: str = "", depth: int = 0) -> Fields:
    """Dotted keys for nested objects, as ECS allows either, and text with no colour codes."""
    flat: Fields = {}
    for name, value in fields.items():
        if type(value) is dict and value and depth < _MAX_DEPTH:
            flat |= flattened(value, f"{prefix}{name}.", depth + 1)
        else:
            flat[prefix + name] = _COLOUR.sub("", value) if type(value) is str and "\x1b" in value else value
    return flat
