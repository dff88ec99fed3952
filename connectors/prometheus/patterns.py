"""The regular expressions of label matchers. Those in an alert's link are a sender's, so their cost is bounded."""

import math
import re
from functools import lru_cache

# A unit is about one state of a compiled pattern. At worst, all of them take a quarter of a second to compile.
_BUDGET, _LEAST = 50_000, 500
_ONLY_NAMES = re.compile(r"(?>(?:[\w:/@ |-]|\\[.-])*)")
_COUNT = re.compile(r"\{\s*+(\d*+)\s*+,?\s*+(\d*+)\s*+\}")
# A class of all Unicode's letters or digits has hundreds of ranges, and folding the case walks through each.
_WIDE = re.compile(r"\\[wWdDpPxuUS]|[^\0-~]|\[\^")
_WIDE_COST, _FOLDED_COST = 100, 20
_FOLDED = re.compile(r"\(\?[a-zA-Z]{0,8}i")


class PatternBudget:
    """It counts by the patterns' text and not by the clock, so that a replay reads the same ones."""

    def __init__(self, units: int = _BUDGET) -> None:
        self._left = units
        self._granted: set[str] = set()

    def affords(self, pattern: str) -> bool:
        if pattern not in self._granted:
            if (cost := _cost(pattern)) > self._left:
                return False
            self._left -= cost
            self._granted.add(pattern)
        return True


@lru_cache(maxsize=256)
def matches(pattern: str, values: tuple[str, ...]) -> tuple[bool, ...] | None:
    """Whether it matches the whole of each value. None if it cannot be read."""
    if _ONLY_NAMES.fullmatch(pattern):
        names = set(pattern.replace("\\", "").split("|"))
        return tuple(value in names for value in values)
    if _cost(pattern) > _BUDGET:
        return None
    import polars as pl  # Like RE2 and unlike Python's, this engine takes linear time.

    try:
        return tuple(pl.Series(values, dtype=pl.String).str.contains(f"^(?:{pattern})$"))
    except pl.exceptions.PolarsError:
        return None


def _cost(pattern: str) -> int:
    """At most: as if each counted repetition held the whole pattern."""
    if _ONLY_NAMES.fullmatch(pattern):
        return 0
    size = len(pattern) + _WIDE_COST * len(_WIDE.findall(pattern))
    counts = (max(1, int((most or least or "1").lstrip("0")[:6] or 1)) for least, most in _COUNT.findall(pattern))
    return max(_LEAST, size * math.prod(counts) * (_FOLDED_COST if _FOLDED.search(pattern) else 1))
