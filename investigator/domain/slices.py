"""How time is cut into samples of traces and logs, and into rates. Gathering cuts so, and detectors allow for it."""

from collections.abc import Iterator

# Two scrapes at Prometheus's default interval. A service that exports less often gets a longer range.
DEFAULT_RATE_SECONDS = 120


def slice_offsets(range_seconds: float, farthest: float) -> Iterator[float]:
    """In seconds from the alert, on both sides of it. Each is twice the one before."""
    offset = max(range_seconds / 2, 0.5)
    while offset <= farthest:
        yield offset
        offset *= 2
