"""The user's own patterns to mask. They meet text that anyone may have written, so each has a budget of time."""

import logging
import time
from typing import Annotated, Any

from pydantic import AfterValidator

_log = logging.getLogger(__name__)

# A token bucket: each text adds time and each search uses some, so a slow pattern costs a fixed rate at most.
_MAX_BUDGET_SECONDS = 0.5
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
        found = [match for text in ("", _SAMPLE) for match in compiled.finditer(text, timeout=_MAX_BUDGET_SECONDS)]
    except (TimeoutError, MemoryError, RuntimeError):
        raise ValueError("cannot be run even on a short text") from None
    if any(not match[0] and not match.groupdict().get("value") for match in found):
        raise ValueError("matches empty text; make it need at least one character, as with + in place of *")
    return pattern


PatternText = Annotated[str, AfterValidator(_usable)]


class PatternTimeout(Exception):
    pass


class CustomPattern:
    def __init__(self, name: str, pattern: str) -> None:
        self._name, self._pattern = name, _compiled(pattern)
        self._has_value = "value" in self._pattern.groupindex
        self._budget, self._has_warned = _MAX_BUDGET_SECONDS, False

    def spans(self, text: str) -> list[tuple[int, int]]:
        """What to replace. Raises PatternTimeout."""
        allowed = self._budget + _SECONDS_A_TEXT + _SECONDS_A_CHARACTER * len(text)
        started = time.thread_time()
        try:
            # Its clock counts every thread, so it must not wait for another.
            matches = list(self._pattern.finditer(text, timeout=allowed, concurrent=False))
        except (TimeoutError, MemoryError):
            self._budget = 0
            if not self._has_warned:
                self._has_warned = True  # First, since the log is masked too.
                _log.warning("masking_patterns.%s is too slow for some texts, so those are masked whole.", self._name)
            raise PatternTimeout from None
        self._budget = min(max(allowed - (time.thread_time() - started), 0), _MAX_BUDGET_SECONDS)
        return [span for match in matches for span in (self._has_value and match.spans("value")) or [match.span()]]
