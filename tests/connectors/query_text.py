"""Reading LogQL and TraceQL, whose strings and patterns are both Go's."""

import json
import re
from functools import cache

import polars as pl

_TOKEN = re.compile(r'\s*("(?:[^"\\\n]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"|\|~|=~|!~|!=|>=|&&|[\w.]+|[{}(),|=:])', re.ASCII)


class Refused(Exception):
    """A request that the real server answers with HTTP 400, or that is outside the subset known here."""


class Tokens:
    def __init__(self, text):
        self._tokens, at = [], 0
        while at < len(text.rstrip()):
            if not (match := _TOKEN.match(text, at)):
                raise Refused(f"parse error at line 1, col {at + 1}: syntax error")
            self._tokens.append(match[1])
            at = match.end()

    def skip(self, token):
        return self._tokens[:1] == [token] and bool(self._tokens.pop(0))

    def take(self, pattern):
        if not self._tokens or not re.fullmatch(pattern, self._tokens[0]):
            raise Refused(f"parse error at line 1: syntax error: unexpected {self._tokens[:1]}, expecting {pattern}")
        return self._tokens.pop(0)

    def expect(self, *tokens):
        for token in tokens:
            self.take(re.escape(token))

    def string(self):
        return json.loads(self.take('".*"'))

    def end(self):
        if self._tokens:
            raise Refused(f"parse error at line 1: syntax error: unexpected {self._tokens[0]}")


@cache
def re2(pattern):
    """Polars' engine refuses what RE2 does, such as lookaround."""
    try:
        pl.Series([""]).str.contains(pattern)
        return re.compile(pattern)
    except (pl.exceptions.PolarsError, re.error):
        raise Refused(f"parse error : error parsing regexp: {pattern}") from None
