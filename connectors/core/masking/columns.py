"""Finding the values of a column that may need a mask with Polars, so that Python sees only those."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import msgspec

from connectors.core.masking.names import NAME_PREFILTER, holds, is_field_name
from connectors.core.masking.search import PREFILTER

if TYPE_CHECKING:  # Settings hold a masker, and are loaded before Polars may be.
    import polars as pl

_BATCH = 20_000
_SAMPLE = 2000


def rewritten(
    table: "pl.DataFrame", name: str, mask: Callable[["pl.Series"], Iterable[str]], every: bool, is_json: bool = False
) -> "pl.DataFrame":
    """`mask` gets the distinct values in batches: `every` one, or only those that the prefilter matches."""
    import polars as pl

    column = table[name]
    if column.null_count() == len(column):
        return table
    values = column.unique().cast(pl.String) if column.dtype == pl.Categorical else column
    rows = (values.is_not_null() if every else values.str.contains(PREFILTER)).arg_true()
    if is_json and not every and len(rows):
        rows = rows.filter(_without_harmless_keys(values.gather(rows)).str.contains(PREFILTER))
    suspects = values.gather(rows)
    distinct = suspects.unique()
    changed: dict[str, str] = {}
    for start in range(0, len(distinct), _BATCH):
        batch = distinct.slice(start, _BATCH)
        changed |= {text: masked for text, masked in zip(batch, mask(batch), strict=True) if masked != text}
    if not changed:
        return table
    if values is column:
        return table.with_columns(column.clone().scatter(rows, suspects.replace(changed)))
    return table.with_columns(column.cast(pl.String).replace(changed).cast(column.dtype))


def suspect_strings(cells: "pl.Series") -> set[str]:
    """Of all the strings in these cells of JSON, those that may need a mask whatever their key."""
    strings = cells.str.extract_all(r'"(?:[^"\\]|\\.)*"').explode().drop_nulls().unique()
    return set(map(msgspec.json.decode, strings.filter(strings.str.contains(PREFILTER))))


def _without_harmless_keys(cells: "pl.Series") -> "pl.Series":
    """An attribute such as `cache.key` is on every span of its service, and would send them all through Python."""
    sample = cells.gather_every(len(cells) // _SAMPLE + 1)
    keys = sample.str.extract_all(rf'(?i-u)"[a-z_.-]*{NAME_PREFILTER}":').explode().drop_nulls().unique()
    harmless = [key for key in keys if not holds(key[1:-2]) and is_field_name(key[1:-2])]
    return cells.str.replace_many(harmless, ['"":'] * len(harmless)) if harmless else cells
