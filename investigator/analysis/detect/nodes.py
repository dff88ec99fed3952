"""A node, pool or zone in which unrelated services suffer together, while those elsewhere do not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.cluster.nodes import exhausted
from investigator.analysis.detect.cluster.view import ClusterView
from investigator.analysis.detect.placement import Placement
from investigator.analysis.detect.view import TelemetryView
from investigator.domain import wording
from investigator.domain.call_graph import CallGraph
from investigator.domain.finding import CLEAR, Finding, FindingType
from investigator.domain.shared import is_its_own_doing

_FAINT = 0.1
_HOG_AMONG_THEM = 0.3  # A tenant whose own use of the node shot up is the likelier cause.
_TOGETHER_SECONDS = 30
_MOST_OF_A_PLACE = 0.6


def detect_nodes(view: TelemetryView, findings: Sequence[Finding]) -> Iterator[Finding]:
    cluster_view = ClusterView(view)
    placement, nodes = Placement(cluster_view), cluster_view.cluster.nodes
    hosts = placement.all_hosts
    if len(hosts | {each.ref.name for each in nodes}) < 2:
        return  # With one node, sharing it tells nothing.

    graph = CallGraph(view.edges)
    signs = [found for found in findings if "node" in found.traits.caused_by and found.traits.is_node_evidence]
    clear = [found for found in signs if found.strength >= CLEAR]
    clear = [each for each in clear if not _is_far_end(each, clear)]
    explained = {each.subject for each in findings if each.strength >= CLEAR and is_its_own_doing(each)}
    clear = [each for each in clear if each.subject not in explained]
    troubled = {each.subject for each in clear}
    clear += _faint_echoes(signs, clear)
    own = [
        each
        for each in clear
        # A callee's trouble reaches all of its caller's instances alike.
        if not each.traits.is_of_serving
        or len(each.instances) in range(1, len(placement.instances.get(each.subject, ())))
        or not any(graph.reaches(each.subject, other) for other in troubled)
    ]
    search = _NodeSearch(cluster_view, placement, findings, sorted(own, key=lambda each: each.strength), troubled)
    wide = [
        *search.among("zone", {each.ref.name: each.zone for each in nodes if each.zone}),
        *search.among("node pool", {each.ref.name: each.pool for each in nodes if each.pool}),
    ]
    best = max(wide, key=lambda each: each.strength, default=None)
    yield from [best] if best else ()
    taken = {each.name for each in best.members} if best and best.strength >= CLEAR else set()
    down = {each.subject.name for each in findings if each.check == FindingType.NODE_DOWN and each.members}
    if len(hosts) > 1:
        single = search.among("node", {node: node for node in hosts})
        yield from (each for each in single if each.subject.name not in taken | down)


@dataclass(frozen=True)
class _NodeSearch:
    cluster_view: ClusterView
    placement: Placement
    findings: Sequence[Finding]
    own: Sequence[Finding]  # The weakest first.
    troubled: set[Identity]

    def among(self, kind: str, place_of: Mapping[str, str]) -> Iterator[Finding]:
        """`place_of` has the zone, the pool or the name of each node."""
        tenants: dict[str, set[Identity]] = defaultdict(set)
        for service in self.placement.instances:
            for node in self.placement.hosts(service) & place_of.keys():
                tenants[place_of[node]].add(service)
        own = [each for each in self.own if kind != "node" or each.check != FindingType.NODE_DOWN]
        sufferers: dict[str, dict[Identity, Finding]] = defaultdict(dict)
        for finding in own:
            homes = {place_of.get(node) for node in self.placement.nodes_of(finding)}
            if len(homes) == 1 and (home := homes.pop()):
                sufferers[home][finding.subject] = finding
        everywhere = {each.subject for each in own}
        for place, members in sorted(sufferers.items()):
            if len(members) < 2:
                continue
            if kind == "node":
                yield self._node(place, members, everywhere, tenants)
            elif found := self._wider(kind, place, members, everywhere, place_of):
                yield found

    def _node(
        self,
        node: str,
        members: Mapping[Identity, Finding],
        everywhere: set[Identity],
        tenants: Mapping[str, set[Identity]],
    ) -> Finding:
        # The chance that so many unrelated troubles would fall on one node.
        chance = (len(tenants[node]) / sum(map(len, tenants.values()))) ** (len(members) - 1)
        loaded = any(
            each.check == FindingType.NODE and self.placement.nodes_of(each) == {node} for each in self.findings
        )
        spent = exhausted(self.cluster_view, node, self.cluster_view.fired_at)
        strength = (1 - chance * (0.3 if loaded or spent else 1)) * len(members) / len(everywhere)
        strength *= min(1.0, 2 * len(members) / len(tenants[node]))
        strength *= min(1.0, sorted(each.strength for each in members.values())[-2] / CLEAR) ** 0.5
        hogs = (found for found in self.findings if found.traits.is_resource and not found.traits.is_state)
        if any(hog.subject in members and hog.strength >= CLEAR for hog in hogs):
            strength *= _HOG_AMONG_THEM
        summary = (
            f"{wording.listed(sorted(members))} suffer together on node {node}: {len(members)} of its "
            f"{wording.counted(len(tenants[node]), 'service')}, and {len(everywhere) - len(members)} elsewhere"
        )
        summary = ". ".join([summary, *spent.values()])
        return _shared("node", node, members.values(), strength, summary, tenants[node] & {*self.troubled, *members})

    def _wider(
        self,
        kind: str,
        place: str,
        members: Mapping[Identity, Finding],
        everywhere: set[Identity],
        place_of: Mapping[str, str],
    ) -> Finding | None:
        """It takes several of its nodes, most of those that we can see, and others elsewhere that are well."""
        bad = {node for each in members.values() for node in self.placement.nodes_of(each)}
        by_nodes = any(each.check == FindingType.NODE_DOWN for each in members.values())
        seen = {node for node in place_of if by_nodes or node in self.placement.all_hosts}
        inside = {node for node in seen if place_of[node] == place}
        if len(bad) < 2 or len(bad) < _MOST_OF_A_PLACE * len(inside) or inside == seen:
            return None
        chance = (len(inside) / len(seen)) ** (max(len(bad), len(members)) - 1)
        strength = (1 - chance) * (len(bad) / len(inside)) ** 0.5 * len(members) / len(everywhere)
        summary = (
            f"{wording.listed(sorted(members))} suffer together in the {kind} {place}: on {len(bad)} of its "
            f"{wording.counted(len(inside), 'node')}, with {len(everywhere) - len(members)} elsewhere"
        )
        if down := sorted(filter(self.cluster_view.is_down, bad)):
            summary = (
                f"{len(down)} of the {len(inside)} nodes in the {kind} {place} are not ready: {wording.listed(down)}"
            )
        cluster = next(iter(members)).cluster
        tenants = {each for each in self.troubled if self.placement.hosts(each) & bad}
        everyone = {*members, *tenants, *(Identity(node, cluster=cluster) for node in bad)}
        return _shared(kind, place, members.values(), strength, summary, everyone)


def _shared(
    kind: str, place: str, own: Iterable[Finding], strength: float, summary: str, members: set[Identity]
) -> Finding:
    first = min(own, key=lambda each: (each.onset is None, each.onset, each.subject))
    subject = Identity(place, cluster=first.subject.cluster)
    return first.as_shared(
        FindingType.SHARED_NODE, subject, strength, summary, members, {"role": kind, "object": place}
    )


def _is_far_end(finding: Finding, others: Sequence[Finding]) -> bool:
    """A slow link is one trouble, though both of its ends are suspected of it."""
    return finding.traits.is_gap and any(
        each.traits.is_gap
        and (each.subject, each.peer) == (finding.peer, finding.subject)
        and each.strength > finding.strength
        for each in others
    )


def _faint_echoes(findings: Sequence[Finding], clear: Sequence[Finding]) -> list[Finding]:
    """Slowness that began together with a clear one. The first tenant on a request's path takes most of a stall."""
    onsets = [each.onset for each in clear if each.traits.is_slowness and each.onset]
    if any(not each.traits.is_slowness for each in clear):
        return []
    return [
        each
        for each in findings
        if each.traits.is_slowness and _FAINT <= each.strength < CLEAR and each.onset
        if any(abs((each.onset - onset).total_seconds()) <= _TOGETHER_SECONDS for onset in onsets)
    ]
