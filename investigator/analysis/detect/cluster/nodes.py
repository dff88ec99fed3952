"""Nodes that are not ready, or are under pressure."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from connectors.core.telemetry.cluster_objects import Measure, Node, ObjectRef
from investigator.analysis.detect.cluster.view import RECENT, ClusterView, ObjectAnomaly, facts_of, told
from investigator.analysis.detect.placement import Placement
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType
from investigator.domain.shared import with_faults_of_their_own

_EXHAUSTED: dict[Measure, float] = {"memory": 0.93, "disk": 0.9, "cpu": 0.95}
_AROUND_SECONDS = 300
_GRACE = timedelta(minutes=2)  # The control plane takes up to a minute to give a node up.
_HARMLESS, _PLAIN = 0.1, 0.8


def detect_sick_nodes(cluster_view: ClusterView, findings: Sequence[Finding]) -> Iterator[Finding]:
    alerting = {
        cluster_view.service(each.ref).name: each.topic for each in cluster_view.about if each.ref.kind == "node"
    }
    for name, node in cluster_view.nodes.items():
        if not node.conditions and alerting.get(name) == "node":
            well = ObjectAnomaly(FindingType.NODE_DOWN, f"{name} is ready, and under no pressure", node.origin)
            yield cluster_view.finding(node.ref, well, 0)
    sick = [
        node
        for name, node in cluster_view.nodes.items()
        if node.conditions and (name in alerting or not node.is_joining)
    ]
    if not sick:
        return
    placement, of_their_own = Placement(cluster_view), with_faults_of_their_own(findings)
    for node in sick:
        trouble = _trouble(cluster_view, node)
        effects = [each for each in findings if _suffers(each, node, trouble, placement)]
        effects = [each for each in effects if each.traits.is_state or each.subject not in of_their_own]
        fresh = trouble.since is not None and trouble.since >= cluster_view.fired_at - 4 * RECENT
        if node.ref.name in alerting or effects or fresh:
            # It matters as much as the worst that it does. One that an autoscaler removes does nothing.
            harm = max([_HARMLESS, *(min(1.0, each.strength / _PLAIN) for each in effects)])
            found = cluster_view.finding(node.ref, trouble, 1 if node.ref.name in alerting else harm)
            yield found.model_copy(update={"members": tuple(sorted({each.subject for each in effects}))})


def _suffers(finding: Finding, node: Node, trouble: ObjectAnomaly, placement: Placement) -> bool:
    if finding.normal or ("Ready" not in node.conditions and "pressure" not in finding.traits.caused_by):
        return False
    if finding.onset and trouble.since:
        lag = finding.onset - trouble.since
        if lag < -_GRACE or (lag > RECENT and not finding.traits.is_state):
            return False
    if located := placement.nodes_of(finding):
        return node.ref.name in located
    return "lost_pod" in finding.traits.caused_by and node.ref.name in placement.hosts(finding.subject)


def exhausted(cluster_view: ClusterView, node: str, moment: datetime) -> dict[str, str]:
    """What a node had run out of around a moment, each with a sentence."""
    found = {}
    for measure, level in _EXHAUSTED.items():
        for usage in cluster_view.usage(ObjectRef("node", node), measure):
            near = (
                value
                for time, value in zip(usage.times, usage.values, strict=True)
                if abs(time - moment.timestamp()) <= _AROUND_SECONDS
            )
            if (peak := max(near, default=0)) >= level:
                found[str(measure)] = f"Its {'CPU' if measure == 'cpu' else measure} was {wording.percent(peak)} used"
    return found


def _trouble(cluster_view: ClusterView, node: Node) -> ObjectAnomaly:
    name = node.ref.name
    (type, first), *others = sorted(node.conditions.items(), key=lambda each: (each[0] != "Ready", each[0]))
    state = (
        {"NotReady": "is not ready", "Unreachable": "has stopped reporting"}.get(first.reason)
        if type == "Ready"
        else None
    )
    sentences = [f"The node {name} {state or f'has {type}'}{told(first.message)}"]
    sentences += [f"It also has {other}{told(each.message)}" for other, each in others[:2]]
    moment = first.since or cluster_view.fired_at
    spent = exhausted(cluster_view, name, moment)
    sentences += spent.values()
    since_then = (
        value
        for each in cluster_view.usage(node.ref, "up")
        for time, value in zip(each.times, each.values, strict=True)
        if time >= moment.timestamp()
    )
    *_, alive = None, *since_then
    if first.reason == "Unreachable" and alive is not None:
        sentences.append(f"Its node-exporter {'still answers' if alive else 'is silent too'}")
    pressed = [each.removesuffix("Pressure").lower() for each in node.conditions if each.endswith("Pressure")]
    silence = "unready" if first.reason != "Unreachable" or alive is None else "kubelet" if alive else "machine"
    facts = facts_of(first) | {
        "reason": next(iter([*pressed, *spent]), silence),
        "node": name,
        "affected": _tenants(cluster_view, name),
    }
    return ObjectAnomaly(FindingType.NODE_DOWN, ". ".join(sentences), node.origin, first.since, facts)


def _tenants(cluster_view: ClusterView, node: str) -> str:
    pods = [pod for pod in cluster_view.cluster.pods if pod.node == node]
    tops = {cluster_view.cluster.workload_of(pod.ref) for pod in pods}
    names = sorted({cluster_view.service(top) for top in tops if top.kind not in ("daemonset", "job", "cronjob")})
    return f"It runs pods of {wording.listed(names)}" if names else "No workload's pod is known to run on it"
