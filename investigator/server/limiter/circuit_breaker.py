"""Leaving a backend alone for a while, after several failures in a row."""

from dataclasses import dataclass

_MOST_FAILURES = 5
_FIRST_OPEN_SECONDS, _LONGEST_OPEN_SECONDS = 5, 60


@dataclass
class CircuitBreaker:
    _failures: int = 0
    _last_failure: str = ""
    _open_seconds: float = 0
    _open_until: float = 0

    @property
    def is_closed(self) -> bool:
        """Once it has opened, only a success closes it."""
        return not self._open_seconds

    def refusal(self, now: float) -> str | None:
        """None unless it is open."""
        if now >= self._open_until:
            return None
        return f"{self._last_failure}; after {_MOST_FAILURES} failures in a row, it was left alone"

    def record(self, failure: str | None, sent_at: float, now: float) -> None:
        if not failure:
            self._failures, self._open_seconds, self._open_until = 0, 0, 0
            return
        self._failures, self._last_failure = self._failures + 1, failure
        # Requests that were under way when it opened must not keep it open for longer.
        if self._failures >= _MOST_FAILURES and sent_at >= self._open_until:
            self._open_seconds = min(max(2 * self._open_seconds, _FIRST_OPEN_SECONDS), _LONGEST_OPEN_SECONDS)
            self._open_until = now + self._open_seconds
