"""Alerting rules."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from connectors.core.masking import is_masked
from connectors.core.telemetry.labels import is_cluster_label

_COPIED_CLUSTER = re.compile(r"\{\{.*(externalLabels|cluster)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class AlertingRule:
    expression: str
    for_seconds: float = 0
    own_labels: frozenset[str] = frozenset()  # The rule sets these, whatever its expression returns.
    sets_cluster: bool = False

    def gives(self, series: Mapping[str, str], alert: Mapping[str, str]) -> bool:
        """Whether a series of the expression would raise an alert with these labels."""
        return all(_same(alert.get(key, value), value) for key, value in series.items() if key not in self.own_labels)


def rule_behind(expression: str | None, known: Sequence[AlertingRule]) -> AlertingRule | None:
    """Of the rules with an alert's name, the one with the expression in its link. With none, that expression."""
    linked = AlertingRule(expression, own_labels=frozenset({"severity"})) if expression else None
    return next((rule for rule in known if rule.expression == expression), known[0] if known else linked)


class _WireRule(msgspec.Struct):
    name: str
    query: str
    duration: float = 0
    labels: dict[str, str] | None = None


class _RuleGroup(msgspec.Struct):
    rules: list[_WireRule] = []


class RulesReply(msgspec.Struct):
    groups: list[_RuleGroup] = []

    def raising(self, name: str, labels: Mapping[str, str]) -> list[AlertingRule]:
        return [
            AlertingRule(rule.query, rule.duration, frozenset(rule.labels or ()), _sets_cluster(rule.labels or {}))
            for group in self.groups
            for rule in group.rules
            if rule.name == name
            and all("{{" in value or _same(labels.get(key, ""), value) for key, value in (rule.labels or {}).items())
        ]


def _sets_cluster(labels: Mapping[str, str]) -> bool:
    """A template that only copies the external label or the series' own is the same in every cluster."""
    return any(is_cluster_label(name) and not _COPIED_CLUSTER.search(value) for name, value in labels.items())


def _same(label: str, value: str) -> bool:
    """An alert's labels were masked on the way in, so a masked one may be any value."""
    return label == value or is_masked(label)
