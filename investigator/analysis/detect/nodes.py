"""A node, pool or zone in which unrelated services suffer together, while those elsewhere do not."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.nodes import exhausted
from investigator.analysis.detect.cluster.view import ClusterView
from investigator.analysis.detect.ends import until_all_end
from investigator.analysis.detect.placement import Placement
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.finding import CLEAR, Finding, FindingType
from investigator.domain.shared import is_its_own_doing

_FAINT = 0.1
_NOISY_NEIGHBOUR = 0.3  # A tenant whose own use of the node shot up is the likelier cause.
_TOGETHER_SECONDS = 30
_MOST_OF_A_PLACE = 0.6

_Members = dict[Identity, Finding]


def detect_nodes(view: TelemetryView, findings: Sequence[Finding]) -> Iterator[Finding]:
    cluster_view = ClusterView(view)
    placement, nodes = Placement(cluster_view), cluster_view.cluster.nodes
    hosts = placement.all_hosts
    if len(hosts | {node.ref.name for node in nodes}) < 2:
        return  # With one node, sharing it tells nothing.

    graph = view.graph
    signs = [found for found in findings if "node" in found.traits.caused_by and found.traits.is_node_evidence]
    clear = [found for found in signs if found.strength >= CLEAR]
    clear = [finding for finding in clear if not _is_far_end(finding, clear)]
    explained = {finding.subject for finding in findings if finding.strength >= CLEAR and is_its_own_doing(finding)}
    clear = [finding for finding in clear if finding.subject not in explained]
    unhealthy = {finding.subject for finding in clear}
    clear += _faint_slowdowns(signs, clear)
    own = [
        finding
        for finding in clear
        # A callee's anomaly reaches all of its caller's instances alike.
        if not finding.traits.is_of_serving
        or len(finding.instances) in range(1, len(placement.instances.get(finding.subject, ())))
        or not any(graph.reaches(finding.subject, other) for other in unhealthy)
    ]
    search = _NodeSearch(
        cluster_view, placement, findings, sorted(own, key=lambda finding: finding.strength), unhealthy
    )
    wide = [
        *search.wider_places("zone", {node.ref.name: node.zone for node in nodes if node.zone}),
        *search.wider_places("node pool", {node.ref.name: node.pool for node in nodes if node.pool}),
    ]
    if best := max(wide, key=lambda finding: finding.strength, default=None):
        yield best
    taken = {member.name for member in best.members} if best and best.strength >= CLEAR else set()
    down = {finding.subject.name for finding in findings if finding.check == FindingType.NODE_DOWN and finding.members}
    if len(hosts) > 1:
        yield from (finding for finding in search.nodes() if finding.subject.name not in taken | down)


@dataclass(frozen=True)
class _NodeSearch:
    cluster_view: ClusterView
    placement: Placement
    findings: Sequence[Finding]
    own: Sequence[Finding]  # The weakest first.
    unhealthy: set[Identity]

    def nodes(self) -> Iterator[Finding]:
        tenants: dict[str, set[Identity]] = defaultdict(set)
        for service in self.placement.instances:
            for node in self.placement.hosts(service):
                tenants[node].add(service)
        own = [finding for finding in self.own if finding.check != FindingType.NODE_DOWN]
        for node, members, in_all in self._together(own, {node: node for node in tenants}):
            yield self._node(node, members, in_all, tenants)

    def wider_places(self, kind: str, place_of: Mapping[str, str]) -> Iterator[Finding]:
        """`place_of` has the zone or the pool of each node."""
        return filter(None, (self._wider(kind, *group, place_of) for group in self._together(self.own, place_of)))

    def _together(self, own: Sequence[Finding], place_of: Mapping[str, str]) -> list[tuple[str, _Members, int]]:
        """The places in which several services suffer, each with how many suffer in all."""
        affected: dict[str, _Members] = defaultdict(dict)
        for finding in own:
            homes = {place_of.get(node) for node in self.placement.nodes_of(finding)}
            if len(homes) == 1 and (home := homes.pop()):
                affected[home][finding.subject] = finding
        in_all = len({finding.subject for finding in own})
        return [(place, members, in_all) for place, members in sorted(affected.items()) if len(members) > 1]

    def _node(self, node: str, members: _Members, in_all: int, tenants: Mapping[str, set[Identity]]) -> Finding:
        chance = _by_chance(len(members), in_all, len(tenants[node]) / sum(map(len, tenants.values())))
        loaded = any(
            finding.check == FindingType.NODE and self.placement.nodes_of(finding) == {node}
            for finding in self.findings
        )
        spent = exhausted(self.cluster_view, node, self.cluster_view.fired_at)
        strength = (1 - chance * (0.3 if loaded or spent else 1)) * len(members) / in_all
        strength *= min(1.0, 2 * len(members) / len(tenants[node]))
        strength *= min(1.0, sorted(member.strength for member in members.values())[-2] / CLEAR) ** 0.5
        heavy_users = (found for found in self.findings if found.traits.is_resource and not found.traits.is_state)
        if any(user.subject in members and user.strength >= CLEAR for user in heavy_users):
            strength *= _NOISY_NEIGHBOUR
        summary = (
            f"{wording.listed(sorted(members))} suffer together on node {node}: {len(members)} of its "
            f"{wording.counted(len(tenants[node]), 'service')}, and {in_all - len(members)} elsewhere"
        )
        summary = ". ".join([summary, *spent.values()])
        return _shared("node", node, members.values(), strength, summary, tenants[node] & {*self.unhealthy, *members})

    def _wider(
        self, kind: str, place: str, members: _Members, in_all: int, place_of: Mapping[str, str]
    ) -> Finding | None:
        """It takes several of its nodes, most of those that we can see, and others elsewhere that are healthy."""
        bad = {node for member in members.values() for node in self.placement.nodes_of(member)}
        by_nodes = any(member.check == FindingType.NODE_DOWN for member in members.values())
        seen = {node for node in place_of if by_nodes or node in self.placement.all_hosts}
        inside = {node for node in seen if place_of[node] == place}
        if len(bad) < 2 or len(bad) < _MOST_OF_A_PLACE * len(inside) or inside == seen:
            return None
        chance = (len(inside) / len(seen)) ** (max(len(bad), len(members)) - 1)
        strength = (1 - chance) * (len(bad) / len(inside)) ** 0.5 * len(members) / in_all
        summary = (
            f"{wording.listed(sorted(members))} suffer together in the {kind} {place}: on {len(bad)} of its "
            f"{wording.counted(len(inside), 'node')}, with {in_all - len(members)} elsewhere"
        )
        if down := sorted(filter(self.cluster_view.is_down, bad)):
            summary = (
                f"{len(down)} of the {len(inside)} nodes in the {kind} {place} are not ready: {wording.listed(down)}"
            )
        cluster = next(iter(members)).cluster
        tenants = {service for service in self.unhealthy if self.placement.hosts(service) & bad}
        everyone = {*members, *tenants, *(Identity(node, cluster=cluster) for node in bad)}
        return _shared(kind, place, members.values(), strength, summary, everyone)


def _by_chance(together: int, in_all: int, share: float) -> float:
    """That so many of all the anomalies would fall on one of several nodes, each with this share of the tenants."""
    counts = range(together, in_all + 1)
    return min(1.0, sum(math.comb(in_all, n) * share ** (n - 1) * (1 - share) ** (in_all - n) for n in counts))


def _shared(
    kind: str, place: str, own: Collection[Finding], strength: float, summary: str, members: set[Identity]
) -> Finding:
    first = min(own, key=lambda finding: (finding.onset is None, finding.onset, finding.subject))
    subject = Identity(place, cluster=first.subject.cluster)
    facts = {"role": kind, "object": place}
    return until_all_end(first.as_shared(FindingType.SHARED_NODE, subject, strength, summary, members, facts), own)


def _is_far_end(finding: Finding, others: Sequence[Finding]) -> bool:
    """A slow link is one anomaly, though both of its ends are suspected of it."""
    return finding.traits.is_gap and any(
        other.traits.is_gap
        and (other.subject, other.peer) == (finding.peer, finding.subject)
        and other.strength > finding.strength
        for other in others
    )


def _faint_slowdowns(findings: Sequence[Finding], clear: Sequence[Finding]) -> list[Finding]:
    """Slowness that began together with a clear one. The first tenant on a request's path takes most of a stall."""
    onsets = [finding.onset for finding in clear if finding.traits.is_slowness and finding.onset]
    if any(not finding.traits.is_slowness for finding in clear):
        return []
    return [
        finding
        for finding in findings
        if finding.traits.is_slowness and _FAINT <= finding.strength < CLEAR and finding.onset
        if any(abs((finding.onset - onset).total_seconds()) <= _TOGETHER_SECONDS for onset in onsets)
    ]
