"""Which of a series' labels is its service, and which names are one service. The whole fleet decides both."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import permutations

from connectors.core.aliases import Aliases
from connectors.core.identity import Identity
from connectors.core.labels import POD_LABELS, Name, NamingLabels, as_exported
from connectors.core.workloads import workload_of

Labels = Mapping[str, str]
SCRAPED_PLACE = ("namespace", "kubernetes_namespace", "node", "pod", "kubernetes_pod_name")


class Naming:
    def __init__(self, seen: Sequence[tuple[NamingLabels, Labels]], configured: Aliases) -> None:
        """In `seen`, a pod label holds the pod's workload."""
        self._shared: set[tuple[str, str]] = set()
        self._shared = _shared(naming.names(self.own(naming, labels, True), True) for naming, labels in seen)
        named = [self.telling(naming.names(self.own(naming, labels, True), True)) for naming, labels in seen]
        self.aliases = Aliases(_synonyms(named, configured), Aliases(_same_places(named), configured))

    def own(self, naming: NamingLabels, labels: Labels, pods_are_workloads: bool = False) -> Labels:
        """Without what a scrape added, where the scraped pod is a collector or a peer and not the service."""
        labels = as_exported(labels)
        if not labels.get("pod"):
            return labels
        pod = labels["pod"] if pods_are_workloads else workload_of(labels["pod"])
        if "pod" in naming.instance and ("pod", pod) not in self._shared:
            return labels
        return {key: value for key, value in labels.items() if key not in SCRAPED_PLACE}

    def telling(self, names: Iterable[Name]) -> list[Name]:
        """The names that belong to one service alone."""
        return [name for name in names if not name.of_others and not self._is_shared(name)]

    def name(self, naming: NamingLabels, labels: Labels, pods_are_workloads: bool = False) -> Name | None:
        """The label that names the series' service, and that service."""
        names = naming.names(self.own(naming, labels, pods_are_workloads), pods_are_workloads)
        best = next(iter(self.telling(names) or [each for each in names if each.service.name != "unknown"]), None)
        return best and Name(best.label, self.aliases.meaning(best.service))

    def _is_shared(self, name: Name) -> bool:
        return (name.label, name.service.name) in self._shared


def _shared(rows: Iterable[list[Name]]) -> set[tuple[str, str]]:
    """Names that cover several services, such as a job that scrapes them all, or the collector that relays them."""
    partners: dict[tuple[Name, str], set[Name]] = defaultdict(set)
    for names in rows:
        bare = [Name(name.label, Identity(name.service.name)) for name in names]
        for one, other in permutations(bare, 2):
            alike = one.service.name in other.service.name if other.is_workload else one.service == other.service
            if not other.of_others and not alike:
                partners[one, other.label].add(other)
    # A service that two jobs scrape has two partners, but each of those has more.
    return {
        (name.label, name.service.name)
        for (name, _), others in partners.items()
        if len(others) > 1 and all(len(others) >= len(partners.get((other, name.label), ())) for other in others)
    }


def _synonyms(rows: Sequence[list[Name]], configured: Aliases) -> Iterator[tuple[Identity, Identity]]:
    """Names on one series are one service. Unless the settings say, it is called what most labels call it."""
    groups: dict[Identity, set[Identity]] = {}
    for names in rows:
        together = {each for name in names for each in groups.get(name.service, (name.service,))}
        groups |= dict.fromkeys(together, together)
    votes = Counter(name.service for name in {name for names in rows for name in names})
    preference = {label: place for place, label in enumerate(NamingLabels().service)}
    rank: dict[Identity, int] = {}
    for label, service in (name for names in rows for name in names):
        rank[service] = min(rank.get(service, len(preference)), preference.get(label, 0))
    for alias, group in groups.items():
        # `cart` is a better name than `cart-svc` or `cart-v2`, however many labels have those.
        meant = min(
            [each for each in group if configured.meaning(each) != each] or group,
            key=lambda one: (-sum(one.name in other.name for other in group), -votes[one], rank[one], one),
        )
        if alias != meant:
            yield alias, meant


def _same_places(rows: Sequence[list[Name]]) -> Iterator[tuple[Identity, Identity]]:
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
