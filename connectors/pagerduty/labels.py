"""The label sets that a page lists, and how ours compare with them."""

import re
from collections.abc import Mapping
from contextlib import suppress

from pydantic import JsonValue

from connectors.core.masking import is_masked
from connectors.core.text import load_json

Labels = Mapping[str, str]

_LABEL_LINES = re.compile(r"^Labels:(\n.*?)^Annotations:", re.MULTILINE | re.DOTALL)


def comparable(labels: Labels) -> Labels:
    """An empty label is the same as none, and Grafana shows its private ones to some receivers only."""
    return {name: value.strip() for name, value in labels.items() if value.strip() and not name.startswith("__")}


def listed_in(firing: JsonValue) -> list[Labels]:
    """Grafana and older Alertmanagers write `details.firing` as text. Newer ones send a list, or its JSON."""
    if isinstance(firing, str):
        with suppress(ValueError, RecursionError):
            firing = load_json(firing)
    if isinstance(firing, str):
        pairs = ([line.partition(" = ") for line in lines.split("\n - ")] for lines in _LABEL_LINES.findall(firing))
        return [comparable({name: value for name, _, value in pair}) for pair in pairs]
    found = (alert.get("labels") for alert in firing if isinstance(alert, dict)) if isinstance(firing, list) else ()
    return [comparable({name: str(value) for name, value in labels.items()}) for labels in found if isinstance(labels, dict)]


def alike_but_for_masks(ours: Labels, theirs: Labels) -> bool:
    return ours.keys() == theirs.keys() and all(theirs[name] == text or is_masked(text) for name, text in ours.items())
