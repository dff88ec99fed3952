"""Reading values out of stored documents."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from connectors.core.telemetry.tables import to_nanoseconds

Json = dict[str, Any]

_MAX_TEXT = 32_000
_EPOCH_MILLISECONDS = re.compile(r"[0-9]{1,19}(\.[0-9]+)?")
_BELOW_A_MICROSECOND = re.compile(r"[.,][0-9]{6}([0-9]{1,3})")


def flatten(document: Json, prefix: str = "") -> Json:
    """Documents mix nested objects with keys that hold literal dots."""
    flat: Json = {}
    for key, value in document.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = value
    return flat


def below(fields: Json, *parents: str) -> Json:
    """The fields under any of these objects, by their own names."""
    return {
        name[len(parent) + 1 :]: value
        for parent in parents
        for name, value in fields.items()
        if name.startswith(f"{parent}.")
    }


def text_of(fields: Json, names: Iterable[str]) -> str:
    """The first of these fields that holds something. Any field may hold a list of values."""
    for name in names:
        value = fields.get(name)
        if value and type(value) is str:
            return value[:_MAX_TEXT]
        if value not in (None, "", []) and not isinstance(value, bool):
            return ("\n".join(map(str, value)) if isinstance(value, list) else str(value))[:_MAX_TEXT]
    return ""


def nanoseconds(value: object) -> int:
    """A date field holds epoch milliseconds or ISO 8601, where no zone means UTC. Anything else gives 0."""
    text = str(value)
    if _EPOCH_MILLISECONDS.fullmatch(text):
        return int(Decimal(text) * 1_000_000)
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return 0
    rest = _BELOW_A_MICROSECOND.search(text)
    return to_nanoseconds(time if time.tzinfo else time.replace(tzinfo=UTC)) + int(rest[1].ljust(3, "0") if rest else 0)
