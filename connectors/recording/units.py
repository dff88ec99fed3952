"""Values with units, as Grafana formats them: 0.31%, 12 ms, 1.5 GiB, 1.2K req/s."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import polars as pl

from connectors.recording.csv_table import CsvTable
from connectors.recording.numbers import read_numbers
from connectors.recording.signals import known_signal

Factors = Mapping[str, float]  # What one of each unit is in the signal's own.


def _prefixed(prefixes: Factors, units: Factors) -> Factors:
    return {prefix + unit: scale * factor for prefix, scale in prefixes.items() for unit, factor in units.items()}


_METRIC = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTP", 1)}
_SHORT = {"K": 1e3, "k": 1e3, "Mil": 1e6, "Bil": 1e9, "Tri": 1e12}
_PERCENT = {"%": 0.01, "percent": 0.01}
_SECONDS = {
    "ns": 1e-9,
    "\u00b5s": 1e-6,
    "\u03bcs": 1e-6,
    "us": 1e-6,
    "ms": 1e-3,
    "s": 1,
    **_prefixed({"microsecond": 1e-6, "millisecond": 1e-3, "second": 1}, {"": 1, "s": 1}),
    **_prefixed({"min": 60, "hour": 3600, "day": 86400, "week": 604800}, {"": 1, "s": 1}),
}
_BYTES = _prefixed(_METRIC | _BINARY, {"B": 1})
_DATA_RATES = _prefixed(_METRIC | _BINARY, {"B/s": 1, "Bps": 1, "b/s": 1 / 8, "bps": 1 / 8, "p/s": 1, "pps": 1})
_COUNTED = dict.fromkeys(("", "c", "ops", "req", "rd", "wr", "io", "evt", "msg", "rec", "rows"), 1)
_RATES = _prefixed(
    {"": 1, "K": 1e3, "k": 1e3, "M": 1e6, "B": 1e9},
    {**_prefixed(_COUNTED, {"/s": 1, "/m": 1 / 60, "/min": 1 / 60}), "ops": 1, "rps": 1, "reqps": 1, "iops": 1},
)
# By the first of these that a known signal's name holds.
_BY_NAME: dict[str, Factors] = {
    "latency": _SECONDS,
    "ratio": _PERCENT,
    "utilization": _PERCENT,
    "cores": {**_PERCENT, **_SECONDS, "m": 1e-3, "cores": 1},
    "seconds_rate": {**_PERCENT, **_SECONDS},
    "bytes": _BYTES,
    "network": {**_RATES, **_BYTES, **_DATA_RATES},
    "rate": _RATES,
}
_ANY = {**_PERCENT, **_SECONDS, **_RATES, **_BYTES, **_DATA_RATES, **_SHORT}

_WITH_UNIT = r"^([^%/\p{L}]*\d(?:[eE][-+]?\d+)?)\s*([%/\p{L}][%/\p{L}\s]*)$"
_LAST_UNIT = re.compile(r"\d\s*(\D+)$")
_UNIT_OF_NAME = re.compile(r"(.*?)(?:\s*[(\[]([^()\[\]]+)[)\]]|[ _]([^ _]+))", re.DOTALL)


@lru_cache(maxsize=256)
def _units_of(signal: str) -> Factors:
    if (known := known_signal(signal)) is None:
        return _ANY
    return {**_SHORT, **next((units for word, units in _BY_NAME.items() if word in known), {})}


def factor_of(unit: str, signal: str) -> float | None:
    """None if the signal is not measured in such a unit."""
    return _units_of(signal).get("".join(unit.split()))


def has_unit(value: str, signal: str) -> bool:
    return (match := _LAST_UNIT.search(value)) is not None and factor_of(match[1], signal) is not None


def split_unit(name: str) -> tuple[str, str]:
    """`Latency (ms)` and `latency_ms` both end in a unit."""
    match = _UNIT_OF_NAME.fullmatch(name[:500])
    return (match[1], unit) if match and (unit := match[2] or match[3]) in _ANY else (name, "")


def read_values(table: CsvTable) -> pl.Series:
    """The column `value`, in the unit of each row's `signal`. A column `factor` applies where a cell has no unit."""
    value, scaled = pl.col("value"), "factor" in table.rows.columns
    if not scaled and not table.rows["value"].cast(pl.Float64, strict=False).has_nulls():
        return read_numbers(table, "value")
    parts = value.str.extract_groups(_WITH_UNIT).struct.rename_fields(["number", "unit"])
    rows = table.rows.with_columns(parts.struct.unnest())
    pairs = rows.select("unit", "signal").drop_nulls().unique()
    factors = pairs.with_columns(own=pl.Series([factor_of(*pair) for pair in pairs.rows()], dtype=pl.Float64))
    rows = rows.join(factors, on=["unit", "signal"], how="left", maintain_order="left")
    unfit = pl.col("unit").is_not_null() & pl.col("own").is_null()
    if cell := replace(table, rows=rows).first(unfit, "signal"):
        cause = f"is not a number in a unit of {cell.text}; check the signal's name, or export the values without units"
        replace(table, rows=rows).refuse(unfit, "value", cause)
    numbers = read_numbers(replace(table, rows=rows.with_columns(value=pl.coalesce("number", value))), "value")
    return numbers * rows.select(pl.coalesce("own", pl.col("factor") if scaled else 1)).to_series()
