"""Words that descriptions share."""

from collections.abc import Sequence

_MOST_NAMED = 8


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return ", ".join(names[:_MOST_NAMED]) + more
