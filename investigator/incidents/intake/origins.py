"""Where each alerting service's anomaly begins.

Being connected is not enough to be one incident, since a gateway connects everything. An anomaly spreads from a callee
to its callers, so it begins where the anomalous part of the graph ends. Services with one origin are one incident.
"""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta

from connectors.core.telemetry.identity import Identity, IdentityIndex
from investigator.domain.blast_radius import BlastRadius
from investigator.domain.call_graph import CallGraph
from investigator.domain.impact_graph import ImpactGraph
from investigator.domain.subject import Subject

# So many faults that begin at one moment are less likely than one cause that no source shows.
_NO_COINCIDENCE = 3
_ONE_MOMENT = timedelta(seconds=90)


class IncidentOrigins:
    """On the graph of services. Within a trace, `FailureOrigin` is the span at which one request first failed."""

    def __init__(self, impact_graph: ImpactGraph, alerting: Iterable[Subject]) -> None:
        """`alerting` has the subjects of every open incident of the time."""
        self._impact_graph = impact_graph
        self._called = {end for edge in impact_graph.calls for end in edge}
        tied = {end for edge in impact_graph.ties for end in edge}
        self._index = IdentityIndex({*self._called, *tied, *impact_graph.anomalous})
        placed = [(service, about.topic) for about in alerting if (service := self.place(about))]
        self._alerting = {service for service, _ in placed}
        of_requests = {service for service, topic in placed if topic == "requests"}
        # One that serves well, or alerts only on its own state, owes nothing to its callees.
        independent = (impact_graph.healthy | (self._alerting - {*impact_graph.anomalous})) - of_requests
        needs = [*(edge for edge in impact_graph.calls if edge[0] not in independent), *impact_graph.ties]
        ends = set(impact_graph.causes)
        self._needs = CallGraph((), (edge for edge in needs if edge[0] not in ends))
        self._any_need = CallGraph((), (*impact_graph.calls, *impact_graph.ties))
        self._unhealthy = self._alerting | {*impact_graph.anomalous}
        self._heads = self._find_heads()
        self._merge_simultaneous()
        self._dependents = Counter(root for alerted in self._alerting for root in self.roots(alerted))

    def place(self, about: Subject) -> Identity | None:
        """The service as the investigation knows it. None if it does not, or if the name fits several."""
        if about.service is None:
            return None
        named = self._impact_graph.aliases.meaning(about.service)
        meanings = self._index.meanings(named) if self._index.matching(named) else []
        return meanings[0] if len(meanings) == 1 else None

    def has_known_calls(self, service: Identity) -> bool:
        return service in self._called

    def is_measured(self, origin: Identity) -> bool:
        """Whether the investigation saw an anomaly there, and did not only take an alert's word."""
        return any(member in self._impact_graph.anomalous for member in self._members(origin))

    def roots(self, service: Identity) -> set[Identity]:
        """Each origin that can account for its anomaly."""
        return {
            self._heads[callee] for callee in (service, *self._needs.reached_from(service)) if callee in self._heads
        }

    def home(self, service: Identity) -> Identity | None:
        """Of several origins, the one that the most alerting services depend on."""
        causes = self._impact_graph.causes

        def rank(origin: Identity) -> tuple[bool, int, bool]:
            return self.is_measured(origin), self._dependents[origin], origin in causes

        return max(sorted(self.roots(service)), key=rank, default=None)

    def belongs_to(self, service: Identity, origin: Identity) -> bool:
        """Whether that origin has as good a claim on it as any."""
        home = self.home(service)
        return origin in self.roots(service) and home is not None and self._dependents[origin] >= self._dependents[home]

    def known_as(self, blast_radius: BlastRadius) -> set[Identity]:
        """The origins that an earlier investigation's now come down to."""
        earlier = [match for origin in blast_radius.origins for match in self._index.matching(origin)]
        if blast_radius.first_hand:
            return {self._heads[known] for known in earlier if known in self._heads}
        return set(filter(None, map(self.home, earlier)))

    def blast_radius(self, origin: Identity) -> BlastRadius:
        impact_graph, members = self._impact_graph, self._members(origin)
        reaching = {caller for caller in self._called if any(self._any_need.reaches(caller, one) for one in members)}
        suffering = {*impact_graph.anomalous, *(victim for victim, _ in impact_graph.ties)}
        hurt = {victim for victim in suffering if origin in self.roots(victim)}
        callers = {caller for caller in reaching if not self.roots(caller) or origin in self.roots(caller)}
        apart = self._called - callers - hurt - members if members & self._called else set()

        def spellings(services: set[Identity]) -> tuple[Identity, ...]:
            return tuple(sorted({name for service in services for name in impact_graph.aliases.spellings(service)}))

        return BlastRadius(
            origins=tuple(sorted(members)),
            first_hand=origin in impact_graph.first_hand,
            hurt=spellings(hurt | members),
            callers=spellings(callers - hurt),
            apart=spellings(apart),
        )

    def _members(self, origin: Identity) -> set[Identity]:
        return {member for member, head in self._heads.items() if head == origin}

    def _find_heads(self) -> dict[Identity, Identity]:
        """For each service at which an anomaly begins, the one that stands for it. A cycle of calls has one."""
        heads = {}
        for service in self._unhealthy:
            below = [callee for callee in self._needs.reached_from(service) if callee in self._unhealthy]
            if all(self._needs.reaches(callee, service) for callee in below):
                heads[service] = min([service, *below])
        return heads

    def _merge_simultaneous(self) -> None:
        """An origin with evidence of its own, or that accounts for most of the alerts, is no coincidence."""
        impact_graph = self._impact_graph
        may_be_victims = {caller for caller, callee in impact_graph.calls if callee in impact_graph.unseen}
        unexplained = sorted(
            (onset, head)
            for head in set(self._heads.values()) & self._called - impact_graph.first_hand - may_be_victims
            if (onset := impact_graph.anomalous.get(head)) and not self._is_dominant(head)
        )
        while unexplained:
            together = [head for onset, head in unexplained if onset - unexplained[0][0] <= _ONE_MOMENT]
            if len(together) < _NO_COINCIDENCE:
                together = together[:1]
            self._heads = {member: min(together) if head in together else head for member, head in self._heads.items()}
            unexplained = unexplained[len(together) :]

    def _is_dominant(self, origin: Identity) -> bool:
        own = sum(self.roots(unhealthy) == {origin} for unhealthy in self._unhealthy)
        return 2 * own > len(self._unhealthy)
