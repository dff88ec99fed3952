"""Where the time is cut for sampling traces and logs. Gathering cuts there, and detectors allow for it."""

from collections.abc import Iterator


def slice_offsets(range_seconds: float, farthest: float) -> Iterator[float]:
    """In seconds from the alert, on both sides of it. Each is twice the one before."""
    offset = max(range_seconds / 2, 0.5)
    while offset <= farthest:
        yield offset
        offset *= 2
