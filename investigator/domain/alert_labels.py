"""The names that an alert's labels, or its rule's selectors, give to a service."""

import re
from collections.abc import Mapping
from functools import lru_cache

from connectors.core.telemetry.addresses import host_of, service_at
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.labels import POD_LABELS, NameCandidate, NamingLabels, first_of
from connectors.prometheus.expansion import LONGEST_EXPRESSION, ExpandedRule
from connectors.prometheus.patterns import PatternBudget
from connectors.prometheus.selectors import Selector

ALERT_LABELS = NamingLabels(
    service=(
        *("service", "service_name", "app", "deployment", "sloth_service", "job", "app_kubernetes_io_name"),
        *("application", "statefulset", "daemonset", "destination_canonical_service", "destination_workload"),
        *("destination_service_name", "destination_service", *POD_LABELS, "container"),
    ),
    namespace=("destination_workload_namespace", "destination_service_namespace", *NamingLabels().namespace),
)
_MAY_NAME_A_SERVICE = re.compile(
    r"(service|svc|app|application|workload|deployment|component|backend|upstream|server|proxy|ingress)([._]?name)?$",
    re.IGNORECASE,
)
_OF_A_CALLER = re.compile(r"source|src|client|caller", re.IGNORECASE)
_LONGEST = 253


def names_in(labels: Mapping[str, str]) -> list[NameCandidate]:
    """By the usual labels, the preferred first."""
    return [_by_host(name) for name in ALERT_LABELS.names(labels)]


def guesses_in(labels: Mapping[str, str]) -> list[NameCandidate]:
    """By other labels that sound like a service's, a caller's last. Only telemetry can confirm one."""
    others = sorted(filter(is_guess, labels), key=lambda label: (bool(_OF_A_CALLER.match(label)), label))
    place = place_in(labels)
    return [_by_host(NameCandidate(label, Identity(labels[label]).within(place))) for label in others if labels[label]]


def is_guess(label: str) -> bool:
    return label not in ALERT_LABELS.service and _MAY_NAME_A_SERVICE.search(label) is not None


def is_secondary(label: str) -> bool:
    """It names a part of the service that the series is of, or a caller of it."""
    return is_guess(label) and (label.lower().endswith("component") or _OF_A_CALLER.match(label) is not None)


def place_in(labels: Mapping[str, str]) -> Identity:
    """With no name."""
    return Identity("", first_of(labels, ALERT_LABELS.namespace), first_of(labels, ALERT_LABELS.cluster))


def selected_by(expression: str, labels: Mapping[str, str]) -> Identity | None:
    """The one service that a rule spells out. It has no cluster, since a selector's may be Envoy's or a database's."""
    rule, services = _spelt_out(expression[:LONGEST_EXPRESSION])
    named = [services[selector] for branch in rule.branches_for(labels) for selector in branch if selector in services]
    return Identity(named[0].name, named[0].namespace) if len({service.name for service in named}) == 1 else None


@lru_cache(256)  # A storm has few rules and many alerts.
def _spelt_out(expression: str) -> tuple[ExpandedRule, dict[Selector, Identity]]:
    rule = ExpandedRule(expression, {}, budget=PatternBudget(0))  # The webhook compiles no sender's pattern.
    return rule, {
        selector: min(names, key=lambda name: name.label == "job").service
        for selector in rule.selectors
        if (names := [name for name in names_in(selector.labels) if not name.of_others])
    }


def _by_host(name: NameCandidate) -> NameCandidate:
    """A mesh names a service by its host, as in `cart.shop.svc.cluster.local`."""
    text = name.service.name
    service = service_at(host_of(text)) if ".svc" in text and len(text) <= _LONGEST else None
    return name._replace(service=service.within(name.service)) if service else name
