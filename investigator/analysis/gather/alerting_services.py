"""Which services an alert is about. Its labels and its rule offer names, and the telemetry decides among them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress
from typing import Protocol

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.labels import POD_LABELS, NameCandidate
from connectors.prometheus.expansion import ExpandedRule
from connectors.prometheus.selectors import Matcher, Selector
from investigator.domain.alert_labels import ALERT_LABELS, guesses_in, is_guess, is_secondary, names_in, place_in

_MOST_SELECTED = 5  # A rule over more services than this is about the system as a whole.
_ANY_POD = ("7d9f8b6c5d-x2k4p", "0")  # Of a Deployment, and of a StatefulSet.
_NO_SERVICE = "no0such0name"


class KnownServices(Protocol):
    def spellings(self) -> Sequence[Identity]:
        """Every name of every service."""

    def meant_by(self, name: NameCandidate) -> Identity | None:
        """None if the telemetry has no such service, or if the name covers several."""

    def serves(self, service: Identity) -> bool:
        """Whether its requests are measured."""


def alerting_services(labels: Mapping[str, str], rule: ExpandedRule, known: KnownServices) -> list[Identity]:
    """Empty if the telemetry knows none of the names, or none better than the one that the rule gave on purpose."""
    branches = rule.branches_for(labels)
    if len(branches) == 1:
        return _best_named(labels, branches[0], known)
    # Any side of an `or` may have fired. One that names no service takes nothing from those that do.
    by_labels, by_branch = _best_named(labels, (), known), (_best_named(labels, one, known) for one in branches)
    services = list(dict.fromkeys(service for found in by_branch if found != by_labels for service in found))
    return services if 0 < len(services) <= _MOST_SELECTED else by_labels


def _best_named(labels: Mapping[str, str], selectors: Sequence[Selector], known: KnownServices) -> list[Identity]:
    named = names_in(labels)
    # Only traces or logs may know that one, so it gives way to nothing less than a service with requests.
    is_on_purpose = bool(named) and named[0].label == "service" and not named[0].of_others and "instance" not in labels
    offers = chain(([name] for name in named), _selected(selectors, labels, known), ([n] for n in guesses_in(labels)))
    fallback: list[Identity] = []
    for names in offers:
        services = list(dict.fromkeys(filter(None, map(known.meant_by, names))))
        if not 0 < len(services) <= _MOST_SELECTED or (fallback and is_secondary(names[0].label)):
            continue
        # A job with no requests may be the exporter, or the tool that wrote the rule.
        is_doubtful = names[0].label == "job" or (is_on_purpose and names[0] != named[0])
        if not is_doubtful or any(map(known.serves, services)):
            return services
        fallback = fallback or services
    return [] if is_on_purpose else fallback


def is_only_the_rules_job(service: Identity, labels: Mapping[str, str], selectors: Sequence[Selector]) -> bool:
    """Such a job scrapes several services, unless the telemetry has one of its name."""
    jobs = (selector.labels.get("job", "") for selector in selectors)
    return any(job.endswith(service.name) for job in jobs) and not names_in(labels)


def _selected(
    selectors: Sequence[Selector], labels: Mapping[str, str], known: KnownServices
) -> Iterator[list[NameCandidate]]:
    """For each metric and then each label, the names that the rule selects."""
    for metric in dict.fromkeys(selector.metric for selector in selectors):
        own = [selector for selector in selectors if selector.metric == metric]
        matched = {matcher.label: "?" for selector in own for matcher in selector.matchers}
        usual = [label for label in ALERT_LABELS.service if label in matched]
        for label in (*usual, *(guess.label for guess in guesses_in(matched))):
            yield [name for selector in own for name in _names(selector, label, labels, known)]


def _names(selector: Selector, label: str, labels: Mapping[str, str], known: KnownServices) -> list[NameCandidate]:
    matchers = [matcher for matcher in selector.matchers if matcher.label == label]
    if all(matcher.operator.startswith("!") for matcher in matchers):
        return []
    if label in labels and selector.allows({label: labels[label]}):
        values = [labels[label]]  # Of all that the rule covers, only this one fired.
    elif label in selector.labels:
        values = [selector.labels[label]]
    else:
        values = _accepted(matchers, known.spellings())
    read = guesses_in if is_guess(label) else names_in
    place = place_in(selector.labels).within(place_in(labels))
    names = (name for value in values for name in read({label: value}))
    return [name._replace(service=name.service.within(place)) for name in names]


def _accepted(matchers: Sequence[Matcher], services: Sequence[Identity]) -> list[str]:
    """The values of a label, for these services, that its patterns accept. None if they would accept any service."""
    nobody = set(_values(matchers[0].label, Identity(_NO_SERVICE)))
    values = sorted(nobody.union(*(_values(matchers[0].label, service) for service in services)))
    for matcher in matchers:
        values = list(compress(values, matcher.accepts(values)))
    return values if nobody.isdisjoint(values) else []


def _values(label: str, service: Identity) -> list[str]:
    if label in POD_LABELS:
        return [f"{service.name}-{suffix}" for suffix in _ANY_POD]
    placed = (
        f"{service.namespace}/{service.name}"
        if label == "job"
        else f"{service.name}.{service.namespace}.svc.cluster.local"
    )
    return [service.name, *([placed] if service.namespace else [])]
