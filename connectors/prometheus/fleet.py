"""The services that a Prometheus knows: what each is called, which metrics it has, and whom it calls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from connectors.core.aliases import Aliases
from connectors.core.identity import Identity
from connectors.core.labels import NamingLabels, first_of
from connectors.prometheus.conventions import MetricConvention, Recipe
from connectors.prometheus.discovery import Census, Sighting
from connectors.prometheus.naming import Labels, Naming


class Origin(NamedTuple):
    service: Identity
    instance: str
    node: str


@dataclass(frozen=True)
class Holding:
    """A service's metric under one convention, and the label by which to select it."""

    service: Identity
    convention: MetricConvention
    label: str
    sighting: Sighting

    @property
    def scraped_elsewhere(self) -> bool:
        """Whether its pod is a collector's or a caller's by the nature of the convention."""
        return "pod" in self.sighting.labels and "pod" not in self.convention.labels.instance

    def recipes(self, signal: str) -> list[Recipe]:
        return [
            each for each in self.convention.recipes if each.signal == signal and self.sighting.metric in each.metrics
        ]


class Fleet:
    def __init__(self, censuses: Sequence[Census], configured: Aliases, problem: str | None = None) -> None:
        self.problem = problem or next((each.warning for each in censuses if each.warning), None)
        self._censuses = censuses
        self._origins: dict[tuple[object, ...], Origin | None] = {}
        seen = {
            (each.convention.labels, tuple(sighting.labels.items())): (each.convention.labels, sighting.labels)
            for each in censuses
            for sighting in each.sightings
        }
        self.naming = Naming(list(seen.values()), configured)
        names = {key: self.naming.name(*row, pods_are_workloads=True) for key, row in seen.items()}
        self._namesakes: dict[str, set[Identity]] = defaultdict(set)
        for _, service in filter(None, names.values()):
            self._namesakes[service.name].add(service)
        # For each name, then each signal, in the order of the conventions.
        self._holdings: dict[str, dict[str, list[Holding]]] = defaultdict(lambda: defaultdict(list))
        for census in censuses:
            convention, signals = census.convention, defaultdict(list)
            for metric, signal in {(m, each.signal): None for each in convention.recipes for m in each.metrics}:
                signals[metric].append(signal)
            for sighting in census.sightings:
                if name := names[convention.labels, tuple(sighting.labels.items())]:
                    holding = Holding(self._placed(name.service), convention, name.label, sighting)
                    for signal in signals[sighting.metric]:
                        self._holdings[name.service.name][signal].append(holding)

    @property
    def aliases(self) -> Aliases:
        return self.naming.aliases

    @property
    def conventions(self) -> list[str]:
        return [each.convention.name for each in self._censuses if each.sightings]

    @cached_property
    def services(self) -> list[Identity]:
        return sorted({each.service for named in self._holdings.values() for held in named.values() for each in held})

    def service_of(self, naming: NamingLabels, labels: Labels) -> Identity | None:
        name = self.naming.name(naming, labels)
        return name and self._placed(name.service)

    def origin_of(self, naming: NamingLabels, labels: Labels) -> Origin | None:
        key = naming, *labels.items()
        if key not in self._origins:  # Each signal brings the same labels again.
            service, own = self.service_of(naming, labels), self.naming.own(naming, labels)
            place = first_of(own, naming.instance), first_of(own, naming.node)
            self._origins[key] = Origin(service, *place) if service else None
        return self._origins[key]

    def as_stored(self, service: Identity) -> Identity:
        """A name may have a slash of its own, which in a job looks like a namespace."""
        prefix, _, name = service.name.rpartition("/")
        split = prefix and service.name not in self._holdings
        return self._placed(Identity(name, service.namespace or prefix, service.cluster)) if split else service

    def knows(self, service: Identity) -> bool:
        return bool(self.signals([service]))

    def signals(self, services: Sequence[Identity] = ()) -> list[str]:
        """Those that any of these services has, or with none named, any at all."""
        names = [self.as_stored(service).name for service in services] or list(self._holdings)
        every = dict.fromkeys(signal for name in names for signal in self._holdings.get(name, ()))
        return [signal for signal in every if not services or self.holdings(signal, services)]

    def holdings(self, signal: str, services: Sequence[Identity] = ()) -> list[Holding]:
        """Where to read a signal. A request that a service, its mesh and its spans all count is counted once."""
        chosen, services = [], list(map(self.as_stored, services))
        for name in dict.fromkeys(service.name for service in services) or self._holdings:
            held = self._holdings[name].get(signal, []) if name in self._holdings else []
            for each in held:
                if services and not any(each.service.may_be(wanted) for wanted in services):
                    continue
                rivals = [other for other in held if other.service.may_be(each.service)]
                best = next((other for other in rivals if other.sighting.from_the_start), rivals[0])
                # Conventions with the same labels see from the same place, as an old and a new SDK do in a rollout.
                if each.convention.labels == best.convention.labels:
                    chosen.append(each)
        return chosen

    @cached_property
    def calls(self) -> list[tuple[Identity, Identity]]:
        return sorted(set(self._calls()))

    def _calls(self) -> Iterator[tuple[Identity, Identity]]:
        """Where the graph has no namespaces, a callee is the namesake beside its caller."""

        def named(naming: NamingLabels, sighting: Sighting) -> list[Identity]:
            name = self.naming.name(naming, sighting.labels, pods_are_workloads=True)
            return self._meanings(name.service) if name else []

        for census in self._censuses:
            if calls := census.convention.calls:
                for sighting in (each for each in census.sightings if each.metric == calls.metric):
                    callees = named(census.convention.labels, sighting)
                    for caller in named(calls.caller, sighting):
                        beside = [each for each in callees if each.place == caller.place]
                        yield from ((caller, callee) for callee in beside or callees if callee != caller)

    def _meanings(self, named: Identity) -> list[Identity]:
        """The services that a name may stand for, each as fully placed as any metric has it."""
        matches = [each for each in self._namesakes.get(named.name, ()) if named.may_be(each)]
        if len(matches) == 1:
            return matches
        return [one for one in matches if not any(one.is_vaguer_than(other) for other in matches)] or [named]

    def _placed(self, named: Identity) -> Identity:
        meanings = self._meanings(named)
        return meanings[0] if len(meanings) == 1 else named
