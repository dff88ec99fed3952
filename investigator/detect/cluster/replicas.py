"""The pods of one workload or Job, taken together."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from connectors.core.cluster_objects import Condition, Pod, Ref, Seen
from investigator.detect.cluster.crashes import growth_in_words, last_climb
from investigator.detect.cluster.pods import trouble_of
from investigator.detect.cluster.site import Site, Trouble, facts_of, told
from investigator.domain.finding import Check, Finding


class Unwell(NamedTuple):
    pod: Pod
    trouble: Trouble


def unwell_among(site: Site, pods: Iterable[Pod], alerted: bool, of_a_job: bool) -> list[Unwell]:
    return [Unwell(pod, found) for pod in pods if (found := trouble_of(site, pod, alerted, of_a_job))]


def findings_of(
    site: Site, top: Ref, alike: Sequence[Unwell], named: Sequence[Ref], facts: dict[str, str]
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
    yield site.finding(top, trouble).model_copy(update={"instances": instances})
    container = next((each for each in pod.containers if each.name == trouble.facts.get("container")), None)
    if trouble.check == Check.OOM_KILLED and container and (climb := last_climb(site, pod, container)):
        limit = f", against a limit of {trouble.facts['limit']}" if trouble.facts.get("limit") else ""
        summary = f"In {pod.ref.name}, the memory of the container {container.name} {growth_in_words(climb)}{limit}"
        yield site.finding(top, Trouble(Check.MEMORY_LIMIT, summary, climb.origin, since, trouble.facts))


def refusal_of(site: Site, owner: Seen, condition: Condition | None = None) -> Trouble | None:
    """Only a Deployment has a condition for it. Other kinds tell of it in events."""
    origin = owner.origin
    for event in site.events(owner.ref, "FailedCreate")[: condition is None]:
        condition, origin = Condition(reason=event.reason, message=event.message, since=event.first), event.origin
    if condition is None:
        return None
    summary = f"The API server refuses to create the pods of {owner.ref}{told(condition.message)}"
    return Trouble(Check.CANNOT_CREATE, summary, origin, condition.since, facts_of(condition))
