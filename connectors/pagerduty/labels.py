"""The labels that a page lists in its details or its title, and how ours compare with them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from pydantic import JsonValue

from connectors.core.masking import is_masked
from connectors.core.text import load_json

Labels = Mapping[str, str]

_LABEL_LINES = re.compile(r"^Labels:(\n.*?)^Annotations:", re.MULTILINE | re.DOTALL)
_TITLE = re.compile(r"\[FIRING:(\d{1,9})(?:, RESOLVED:\d+)?\] (.*)", re.DOTALL)
# Alerts that differ only in these are one problem on several replicas.
_REPLICA_LABELS = frozenset({"pod", "instance", "uid", "container_id", "replica", "prometheus_replica"})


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
    return [
        comparable({name: str(value) for name, value in labels.items()}) for labels in found if isinstance(labels, dict)
    ]


def alike_but_for_masks(ours: Labels, theirs: Labels) -> bool:
    return ours.keys() == theirs.keys() and all(theirs[name] == text or is_masked(text) for name, text in ours.items())


@dataclass(frozen=True)
class Title:
    """The default title of Alertmanager and Grafana: `[FIRING:2] GROUP VALUES (OTHER COMMON VALUES)`."""

    firing: int
    values: str

    @classmethod
    def read(cls, text: str) -> Self | None:
        found = _TITLE.fullmatch(text)
        return cls(int(found[1]), found[2].strip()) if found else None

    def matches_labels(self, labels: Labels, of_any_replica: bool) -> bool:
        """Whether it holds each of these values and no other. We do not know which of them the route groups by."""
        unread = self._splits()
        # Both parts keep this order.
        for name in sorted(labels, key=lambda name: (name != "alertname", name)):
            value = f"{labels[name]} "
            unread = {
                *((group.removeprefix(value), common) for group, common in unread if group.startswith(value)),
                *((group, common.removeprefix(value)) for group, common in unread if common.startswith(value)),
                *(unread if of_any_replica and name in _REPLICA_LABELS else ()),
            }
            if not unread:
                return False
        return ("", "") in unread

    def _splits(self) -> set[tuple[str, str]]:
        """Each way to read it as two parts, since a value may hold brackets. A space ends each value."""
        text = self.values
        openings = re.finditer(r"(?:^| )\(", text) if text.endswith(")") else ()
        return {(f"{text} ", ""), *((text[: paren.end() - 1], f"{text[paren.end() : -1]} ") for paren in openings)}
