"""The pods of one workload or Job, taken together."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from connectors.core.telemetry.cluster_objects import Condition, ObjectRef, ObservedObject, Pod
from investigator.analysis.detect.cluster.crashes import growth_in_words, last_climb
from investigator.analysis.detect.cluster.pods import Outage, anomaly_of
from investigator.analysis.detect.cluster.view import ClusterView, ObjectAnomaly, colon_quote, facts_of
from investigator.domain.finding import Finding, FindingType


class UnhealthyPod(NamedTuple):
    pod: Pod
    anomaly: ObjectAnomaly


def unhealthy_among(
    view: ClusterView, pods: Iterable[Pod], alerted: bool, of_a_job: bool, outage: Outage
) -> list[UnhealthyPod]:
    return [UnhealthyPod(pod, found) for pod in pods if (found := anomaly_of(view, pod, alerted, of_a_job, outage))]


def findings_of(
    view: ClusterView,
    top: ObjectRef,
    alike: Sequence[UnhealthyPod],
    named: Sequence[ObjectRef],
    facts: dict[str, str],
) -> Iterator[Finding]:
    """For pods that have the same anomaly. The one with the most detail represents them."""
    pod, anomaly = min(
        alike, key=lambda failing: ("line" not in failing.anomaly.facts, failing.pod.ref not in named, failing.pod.ref)
    )
    more = f". In all, {len(alike)} pods have this trouble" if alike[1:] else ""
    since = min((failing.anomaly.since for failing in alike if failing.anomaly.since), default=None)
    anomaly = replace(anomaly, summary=anomaly.summary + more, since=since, facts=facts | anomaly.facts)
    if top.kind in ("job", "pod", "replicaset"):  # Their resources cannot be changed, or would be changed back.
        anomaly.facts.pop("larger", None)
    instances = tuple(failing.pod.ref.name for failing in alike)
    yield view.finding(top, anomaly).model_copy(update={"instances": instances})
    container = next(
        (container for container in pod.containers if container.name == anomaly.facts.get("container")), None
    )
    if anomaly.check == FindingType.OOM_KILLED and container and (climb := last_climb(view, pod, container)):
        limit = f", against a limit of {anomaly.facts['limit']}" if anomaly.facts.get("limit") else ""
        summary = f"In {pod.ref.name}, the memory of the container {container.name} {growth_in_words(climb)}{limit}"
        yield view.finding(top, ObjectAnomaly(FindingType.MEMORY_LIMIT, summary, climb.origin, since, anomaly.facts))


def refusal_of(view: ClusterView, owner: ObservedObject, condition: Condition | None = None) -> ObjectAnomaly | None:
    """Only a Deployment has a condition for it. Other kinds report it in events."""
    origin = owner.origin
    for event in view.events(owner.ref, "FailedCreate")[: condition is None]:
        condition, origin = Condition(reason=event.reason, message=event.message, since=event.first), event.origin
    if condition is None:
        return None
    summary = f"The API server refuses to create the pods of {owner.ref}{colon_quote(condition.message)}"
    return ObjectAnomaly(FindingType.CANNOT_CREATE, summary, origin, condition.since, facts_of(condition))
