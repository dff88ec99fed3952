"""Regular expressions that users write. They meet text that anyone may have written, so each has a time limit."""

import time
from typing import Any

PATTERN_SECONDS = 1  # Of the processor's time. A sound pattern needs a thousandth of it.


class TimedPattern:
    """All its searches share one limit. Past it, each raises TimeoutError, which does not mean "no match"."""

    def __init__(self, pattern: str, seconds: float = PATTERN_SECONDS, ignore_case: bool = False) -> None:
        import regex  # type: ignore[import-untyped]  # Unlike `re`, it can stop a match.

        self._compiled, self._left = regex.compile(pattern, regex.IGNORECASE if ignore_case else 0), seconds

    def search(self, text: str) -> dict[str, str | None] | None:
        """The named groups of the first match."""
        found = self._run(self._compiled.search, text)
        return dict(found.groupdict()) if found else None

    def matches_all_of(self, text: str) -> bool:
        return self._run(self._compiled.fullmatch, text) is not None

    def _run(self, method: Any, text: str) -> Any:
        if self._left <= 0:
            raise TimeoutError
        started = time.thread_time()
        try:
            # Its clock counts every thread, so it must not wait for another.
            found = method(text, timeout=self._left, concurrent=False)
        except (TimeoutError, MemoryError):
            self._left = 0
            raise TimeoutError from None
        self._left -= time.thread_time() - started
        return found
