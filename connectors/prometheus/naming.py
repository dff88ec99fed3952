"""Which of a series' labels is its service, and which names are one service. The whole fleet decides both."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import permutations

from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.labels import POD_LABELS, NameCandidate, NamingLabels, as_exported, is_relay
from connectors.core.telemetry.workloads import workload_of

Labels = Mapping[str, str]
SCRAPED_PLACE = ("namespace", "kubernetes_namespace", "node", "pod", "kubernetes_pod_name")


_PREFERENCE = NamingLabels().service
_VARIANT = re.compile(r"[-_.](canary|stable|primary|preview|active|blue|green|headless|v\d+)$")


class SeriesNaming:
    def __init__(
        self, seen: Sequence[tuple[NamingLabels, Labels]], configured: Aliases, stated: Aliases | None = None
    ) -> None:
        """`stated` are those that `target_info` gives, followed by the configured ones."""
        self._shared: set[tuple[str, str]] = set()
        self._shared = _shared(naming.names(self.own(naming, labels)) for naming, labels in seen)
        named = [self.specific(naming.names(self.own(naming, labels))) for naming, labels in seen]
        self.aliases = Aliases(_synonyms(named, configured), Aliases(_same_places(named), stated or configured))

    def own(self, naming: NamingLabels, labels: Labels) -> Labels:
        """Without what a scrape added, where the scraped pod is a collector or a peer and not the service."""
        labels = as_exported(labels)
        if not labels.get("pod") or naming.own_namespace or naming.service == ("pod",):
            return labels
        workload = workload_of(labels["pod"])
        if "pod" in naming.instance and not is_relay(workload) and ("pod", workload) not in self._shared:
            return labels
        return {key: value for key, value in labels.items() if key not in SCRAPED_PLACE}

    def specific(self, names: Iterable[NameCandidate]) -> list[NameCandidate]:
        """The names that belong to one service alone."""
        return [name for name in names if not name.of_others and (name.label, name.service.name) not in self._shared]

    def name(self, naming: NamingLabels, labels: Labels) -> NameCandidate | None:
        """The label that names the series' service, and that service."""
        names = naming.names(self.own(naming, labels))
        best = next(iter(self.specific(names) or [name for name in names if name.service.name != "unknown"]), None)
        return best and NameCandidate(best.label, self.aliases.meaning(best.service))


def _shared(rows: Iterable[list[NameCandidate]]) -> set[tuple[str, str]]:
    """Names that cover several services, such as a job that scrapes them all, or the collector that relays them."""
    partners: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for names in rows:
        for one, other in permutations(names, 2):
            if not other.of_others and not other.lone_pod:
                partners[one.label, one.service.name, other.label].add(other.service.name)
    return {
        (label, name)
        for (label, name, other_label), others in partners.items()
        if _are_several(label, name, other_label, others)
        # A service that two jobs scrape has two partners, but each of those has more.
        and all(len(others) >= len(partners.get((other_label, other, label), ())) for other in others)
    }


def _are_several(label: str, name: str, other_label: str, others: set[str]) -> bool:
    """Whether the names that occur with this one are those of several services."""
    distinct = {_VARIANT.sub("", other) for other in others}
    if label in POD_LABELS:  # A pod behind a few Services that are named like it is no collector.
        return len(distinct) > 3 or sum(other.split("-")[0] != name.split("-")[0] for other in distinct) > 1
    if label == "job" and other_label in POD_LABELS and all(name in other for other in distinct):
        return len(distinct) > 2  # Such as a service and its worker, or a primary and its replicas.
    return len(distinct) > 1


def _synonyms(rows: Sequence[list[NameCandidate]], configured: Aliases) -> Iterator[tuple[Identity, Identity]]:
    """Names on one series are one service."""
    groups: dict[Identity, frozenset[Identity]] = {}
    labels: dict[Identity, set[str]] = defaultdict(set)
    ranks: dict[Identity, int] = defaultdict(int)
    for names in rows:
        together = frozenset(alias for name in names for alias in groups.get(name.service, (name.service,)))
        groups |= dict.fromkeys(together, together)
        for name in names:
            labels[name.service].add(name.label)
            ranks[name.service] = max(ranks[name.service], name.rank)
    for group in set(groups.values()):
        listed = [alias for alias in group if configured.meaning(alias) != alias]
        top = max(ranks[alias] for alias in group)
        meant = min(listed) if listed else _best_name({alias: labels[alias] for alias in group if ranks[alias] == top})
        yield from ((alias, meant) for alias in group if alias != meant)


def _best_name(labels: Mapping[Identity, set[str]]) -> Identity:
    """`cart` before `cart-svc` or `cart-v2`. Then what most labels say, where a label with several values is split."""
    values = Counter(label for own in labels.values() for label in own)

    def score(one: Identity) -> tuple[int, float, int]:
        preference = min(_PREFERENCE.index(label) if label in _PREFERENCE else 0 for label in labels[one])
        return (
            sum(one.name in other.name for other in labels),
            sum(1 / values[label] for label in sorted(labels[one])),
            -preference,
        )

    return max(sorted(labels), key=score)


def _same_places(rows: Sequence[list[NameCandidate]]) -> Iterator[tuple[Identity, Identity]]:
    """OpenTelemetry's service namespace need not be the Kubernetes one.

    They are one place if a name's own metrics are all in one, where no pod runs, and its pods all in another.
    """
    of_pods: dict[tuple[str, str], set[Identity]] = defaultdict(set)
    own: dict[tuple[str, str], set[Identity]] = defaultdict(set)
    with_pods = {name.service.namespace for names in rows for name in names if name.is_workload}
    for names in rows:
        only_pods = all(name.label in (*POD_LABELS, "deployment") for name in names)
        for service in (name.service for name in names if name.service.namespace):
            (of_pods if only_pods else own)[service.name, service.cluster].add(service)
    for key, (service, *others) in own.items():
        if not others and service.namespace not in with_pods and len(of_pods[key]) == 1:
            yield service, of_pods[key].pop()
