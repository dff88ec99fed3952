"""The pods of one workload or Job, taken together."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from connectors.core.telemetry.cluster_objects import Condition, ObjectRef, ObservedObject, Pod
from investigator.analysis.detect.cluster.crashes import growth_in_words, last_climb
from investigator.analysis.detect.cluster.pods import trouble_of
from investigator.analysis.detect.cluster.view import ClusterView, ObjectAnomaly, facts_of, told
from investigator.domain.finding import Finding, FindingType


class UnhealthyPod(NamedTuple):
    pod: Pod
    trouble: ObjectAnomaly


def unhealthy_among(
    cluster_view: ClusterView, pods: Iterable[Pod], alerted: bool, of_a_job: bool
) -> list[UnhealthyPod]:
    return [UnhealthyPod(pod, found) for pod in pods if (found := trouble_of(cluster_view, pod, alerted, of_a_job))]


def findings_of(
    cluster_view: ClusterView,
    top: ObjectRef,
    alike: Sequence[UnhealthyPod],
    named: Sequence[ObjectRef],
    facts: dict[str, str],
) -> Iterator[Finding]:
    """For pods that have one trouble. The one that has most to say speaks for them."""
    pod, trouble = min(
        alike, key=lambda each: ("line" not in each.trouble.facts, each.pod.ref not in named, each.pod.ref)
    )
    more = f". In all, {len(alike)} pods have this trouble" if alike[1:] else ""
    since = min((each.trouble.since for each in alike if each.trouble.since), default=None)
    trouble = replace(trouble, summary=trouble.summary + more, since=since, facts=facts | trouble.facts)
    if top.kind in ("job", "pod", "replicaset"):  # Their resources cannot be changed, or would be changed back.
        trouble.facts.pop("larger", None)
    instances = tuple(each.pod.ref.name for each in alike)
    yield cluster_view.finding(top, trouble).model_copy(update={"instances": instances})
    container = next((each for each in pod.containers if each.name == trouble.facts.get("container")), None)
    if trouble.check == FindingType.OOM_KILLED and container and (climb := last_climb(cluster_view, pod, container)):
        limit = f", against a limit of {trouble.facts['limit']}" if trouble.facts.get("limit") else ""
        summary = f"In {pod.ref.name}, the memory of the container {container.name} {growth_in_words(climb)}{limit}"
        yield cluster_view.finding(
            top, ObjectAnomaly(FindingType.MEMORY_LIMIT, summary, climb.origin, since, trouble.facts)
        )


def refusal_of(
    cluster_view: ClusterView, owner: ObservedObject, condition: Condition | None = None
) -> ObjectAnomaly | None:
    """Only a Deployment has a condition for it. Other kinds tell of it in events."""
    origin = owner.origin
    for event in cluster_view.events(owner.ref, "FailedCreate")[: condition is None]:
        condition, origin = Condition(reason=event.reason, message=event.message, since=event.first), event.origin
    if condition is None:
        return None
    summary = f"The API server refuses to create the pods of {owner.ref}{told(condition.message)}"
    return ObjectAnomaly(FindingType.CANNOT_CREATE, summary, origin, condition.since, facts_of(condition))
