"""The user's own patterns to mask. They meet text that anyone may have written, so each has a budget of time."""

import logging
import time
from typing import Annotated, Any

from pydantic import AfterValidator

_log = logging.getLogger(__name__)

# A sound pattern earns more than it spends. So a bad one costs its savings once, and then a fixed rate at most.
_MOST_SAVED_SECONDS = 0.5
_SECONDS_A_TEXT = 200e-6
_SECONDS_A_CHARACTER = 1e-6
_SAMPLE = "Ab 09_-.:=/@\n"


def _compiled(pattern: str) -> Any:
    import regex  # type: ignore[import-untyped]  # Unlike `re`, it can stop a match.

    try:
        return regex.compile(pattern)
    except regex.error as error:
        place = "" if error.pos is None else f" at character {error.pos + 1}"
        raise ValueError(f"is not a regular expression: {error.msg}{place}") from None
    except Exception:  # Its parser has other ways to fail, as with clashing flags.
        raise ValueError("is not a regular expression") from None


def _usable(pattern: str) -> str:
    compiled = _compiled(pattern)
    try:
        found = [each for text in ("", _SAMPLE) for each in compiled.finditer(text, timeout=_MOST_SAVED_SECONDS)]
    except (TimeoutError, MemoryError, RuntimeError):
        raise ValueError("cannot be run even on a short text") from None
    if any(not each[0] and not each.groupdict().get("value") for each in found):
        raise ValueError("matches empty text; make it need at least one character, as with + in place of *")
    return pattern


PatternText = Annotated[str, AfterValidator(_usable)]


class PatternTimeout(Exception):
    pass


class CustomPattern:
    def __init__(self, name: str, pattern: str) -> None:
        self._name, self._pattern = name, _compiled(pattern)
        self._has_value = "value" in self._pattern.groupindex
        self._saved, self._has_warned = _MOST_SAVED_SECONDS, False

    def spans(self, text: str) -> list[tuple[int, int]]:
        """What to replace. Raises TooSlow."""
        allowed = self._saved + _SECONDS_A_TEXT + _SECONDS_A_CHARACTER * len(text)
        started = time.thread_time()
        try:
            # Its clock counts every thread, so it must not wait for another.
            matches = list(self._pattern.finditer(text, timeout=allowed, concurrent=False))
        except (TimeoutError, MemoryError):
            self._saved = 0
            self._warn()
            raise PatternTimeout from None
        self._saved = min(max(allowed - (time.thread_time() - started), 0), _MOST_SAVED_SECONDS)
        return [span for each in matches for span in (self._has_value and each.spans("value")) or [each.span()]]

    def _warn(self) -> None:
        if not self._has_warned:
            self._has_warned = True  # First, since the log is masked too.
            _log.warning("masking_patterns.%s is too slow for some texts, so those are masked whole.", self._name)
