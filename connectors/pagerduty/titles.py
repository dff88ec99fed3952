"""The default title of Alertmanager and Grafana: `[FIRING:2] GROUP VALUES (OTHER COMMON VALUES)`."""

import re
from dataclasses import dataclass
from typing import Self

from connectors.pagerduty.labels import Labels

_TITLE = re.compile(r"\[FIRING:(\d{1,9})(?:, RESOLVED:\d+)?\] (.*)", re.DOTALL)
# Alerts that differ only in these are one trouble on several replicas.
_REPLICA_LABELS = frozenset({"pod", "instance", "uid", "container_id", "replica", "prometheus_replica"})


@dataclass(frozen=True)
class Title:
    firing: int
    values: str

    @classmethod
    def read(cls, text: str) -> Self | None:
        found = _TITLE.fullmatch(text)
        return cls(int(found[1]), found[2].strip()) if found else None

    def spells(self, labels: Labels, of_any_replica: bool) -> bool:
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
        return {(f"{text} ", ""), *((text[: opening.end() - 1], f"{text[opening.end() : -1]} ") for opening in openings)}
