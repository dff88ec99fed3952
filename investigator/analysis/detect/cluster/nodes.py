"""Nodes that are not ready, or are under pressure."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from math import inf

from connectors.core.telemetry.cluster_objects import Measure, Node, ObjectRef, UsageSeries
from investigator.analysis.detect.cluster.view import RECENT, ClusterView, ObjectAnomaly, colon_quote, facts_of
from investigator.analysis.detect.placement import Placement
from investigator.domain import wording
from investigator.domain.finding import Finding, FindingType
from investigator.domain.shared import with_faults_of_their_own

_EXHAUSTED: dict[Measure, float] = {"memory": 0.93, "disk": 0.9, "cpu": 0.95}
_STATES = {"NotReady": "is not ready", "Unreachable": "has stopped reporting"}
_LOST = re.compile(r"node\.kubernetes\.io/(unreachable|not-ready)")
_AROUND_SECONDS = 300
_GRACE = timedelta(minutes=2)  # The control plane takes up to a minute to give a node up.
_HARMLESS, _PLAIN = 0.1, 0.8


def detect_unhealthy_nodes(view: ClusterView, findings: Sequence[Finding]) -> Iterator[Finding]:
    alerting = {view.service(subject.ref).name: subject.topic for subject in view.about if subject.ref.kind == "node"}
    for name, node in view.nodes.items():
        if not node.conditions and alerting.get(name) == "node":
            healthy = ObjectAnomaly(FindingType.NODE_DOWN, f"{name} is ready, and under no pressure", node.origin)
            yield view.finding(node.ref, healthy, 0)
    failing = [
        node for name, node in view.nodes.items() if node.conditions and (name in alerting or not node.is_joining)
    ]
    if not failing:
        return
    placement, of_their_own = Placement(view), with_faults_of_their_own(findings)
    for node in failing:
        anomaly = _anomaly(view, node)
        effects = [finding for finding in findings if _suffers(finding, node, anomaly, placement)]
        effects = [effect for effect in effects if effect.traits.is_state or effect.subject not in of_their_own]
        fresh = anomaly.since is not None and anomaly.since >= view.fired_at - 4 * RECENT
        if node.ref.name in alerting or effects or fresh:
            # It matters as much as the worst that it does. One that an autoscaler removes does nothing.
            harm = max([_HARMLESS, *(min(1.0, effect.strength / _PLAIN) for effect in effects)])
            found = view.finding(node.ref, anomaly, 1 if node.ref.name in alerting else harm)
            yield found.model_copy(update={"members": tuple(sorted({effect.subject for effect in effects}))})


def _suffers(finding: Finding, node: Node, anomaly: ObjectAnomaly, placement: Placement) -> bool:
    if finding.normal or ("Ready" not in node.conditions and "pressure" not in finding.traits.caused_by):
        return False
    if finding.onset and anomaly.since:
        lag = finding.onset - anomaly.since
        if lag < -_GRACE or (lag > RECENT and not finding.traits.is_state):
            return False
        is_passed_over = finding.check == FindingType.UNSCHEDULABLE and _LOST.search(finding.error)
        if is_passed_over and "Ready" in node.conditions and lag <= RECENT:
            return True  # The scheduler names every node that is down, so only one that has just gone counts.
    if located := placement.nodes_of(finding):
        return node.ref.name in located
    return "lost_pod" in finding.traits.caused_by and node.ref.name in placement.hosts(finding.subject)


def exhausted(view: ClusterView, node: str, moment: datetime) -> dict[str, str]:
    """What a node had run out of around a moment, each with a sentence."""
    found = {}
    for measure, level in _EXHAUSTED.items():
        for usage in view.usage(ObjectRef("node", node), measure):
            near = _values_between(usage, moment.timestamp() - _AROUND_SECONDS, moment.timestamp() + _AROUND_SECONDS)
            if (peak := max(near, default=0)) >= level:
                found[str(measure)] = f"Its {'CPU' if measure == 'cpu' else measure} was {wording.percent(peak)} used"
    return found


def _values_between(usage: UsageSeries, start: float, end: float) -> list[float]:
    return [value for time, value in zip(usage.times, usage.values, strict=True) if start <= time <= end]


def _anomaly(view: ClusterView, node: Node) -> ObjectAnomaly:
    name = node.ref.name
    (type, first), *others = sorted(node.conditions.items(), key=lambda item: (item[0] != "Ready", item[0]))
    state = _STATES.get(first.reason) if type == "Ready" else None
    sentences = [f"The node {name} {state or f'has {type}'}{colon_quote(first.message)}"]
    sentences += [f"It also has {other}{colon_quote(condition.message)}" for other, condition in others[:2]]
    moment = first.since or view.fired_at
    spent = exhausted(view, name, moment)
    sentences += spent.values()
    ups = (value for usage in view.usage(node.ref, "up") for value in _values_between(usage, moment.timestamp(), inf))
    *_, alive = None, *ups
    if first.reason == "Unreachable" and alive is not None:
        sentences.append(f"Its node-exporter {'still answers' if alive else 'is silent too'}")
    pressed = [kind.removesuffix("Pressure").lower() for kind in node.conditions if kind.endswith("Pressure")]
    silence = "unready" if first.reason != "Unreachable" or alive is None else "kubelet" if alive else "machine"
    facts = facts_of(first) | {
        "reason": next(iter([*pressed, *spent]), silence),
        "node": name,
        "affected": _tenants(view, name),
    }
    return ObjectAnomaly(FindingType.NODE_DOWN, ". ".join(sentences), node.origin, first.since, facts)


def _tenants(view: ClusterView, node: str) -> str:
    pods = [pod for pod in view.cluster.pods if pod.node == node]
    tops = {view.cluster.workload_of(pod.ref) for pod in pods}
    names = sorted({view.service(top) for top in tops if top.kind not in ("daemonset", "job", "cronjob")})
    return f"It runs pods of {wording.listed(names)}" if names else "No workload's pod is known to run on it"
