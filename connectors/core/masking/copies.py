"""Parts of an access line that its reader copied out before masking, where no rule sees what stood around them."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from connectors.core.masking.rule import MASK

if TYPE_CHECKING:  # Settings hold a masker, and are loaded before Polars may be.
    import polars as pl

_COPIES = ("access.route", "access.upstream")
_PART = re.compile(r"[^/ ]+")
_HIDES_ITSELF = re.compile(rf"\{{id\}}|{MASK}")


def with_copies_masked(table: "pl.DataFrame", mask: Callable[[str], str]) -> "pl.DataFrame":
    """For masked lines. A copy loses each part that the rest of its line no longer shows."""
    if not {"body", "attributes"} <= set(table.columns) or table["attributes"].null_count() == len(table):
        return table
    rows = table["attributes"].str.contains('"access.', literal=True).arg_true()
    if rows.is_empty():
        return table
    bodies, cells = table["body"].gather(rows), table["attributes"].gather(rows)
    has_mask = bodies.str.contains(MASK) | cells.str.contains(MASK)
    if not has_mask.any():
        return table
    masked = [_masked(*line, mask) for line in zip(bodies.filter(has_mask), cells.filter(has_mask), strict=True)]
    return table.with_columns(table["attributes"].clone().scatter(rows.filter(has_mask), masked))


def _masked(body: str | None, cell: str, mask: Callable[[str], str]) -> str:
    attributes = msgspec.json.decode(cell)
    shown = "\n".join([body or "", *(str(value) for key, value in attributes.items() if key not in _COPIES)])

    def kept(part: re.Match[str]) -> str:
        return part[0] if part[0] in shown or _HIDES_ITSELF.fullmatch(part[0]) else mask(part[0])

    copies = {key: _PART.sub(kept, text) for key in _COPIES if isinstance(text := attributes.get(key), str)}
    return msgspec.json.encode(attributes | copies).decode()
