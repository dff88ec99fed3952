"""The series that a PromQL expression reads."""

import re

from connectors.prometheus.promql import STRING

_MATCHERS = rf"""\{{(?:{STRING}|[^}}"'`])*+\}}?"""
_NAME = r"[a-z_:][\w:]*+"
_NOT_SELECTORS = (
    STRING,
    r"#.*",
    r"\[[^\]]*+\]?",
    r"\d[\w.]*+",
    r"(?:by|without|on|ignoring|group_left|group_right)\s*+\([^)]*+\)?",
    r"(?:and|or|unless|bool|offset|atan2|group_left|group_right|inf|nan)(?![\w:])",
    rf"{_NAME}(?=\s*+(?:\(|(?:by|without)\b))",  # A function, or an aggregation.
)
_TOKEN = re.compile("|".join((*_NOT_SELECTORS, rf"({_NAME}(?:\s*+{_MATCHERS})?|{_MATCHERS})")), re.IGNORECASE)


def selectors_in(expression: str) -> list[str]:
    return list(dict.fromkeys(filter(None, _TOKEN.findall(expression))))
