"""Why one pod does not serve."""

import re
from dataclasses import replace
from datetime import timedelta

from connectors.core.telemetry.cluster_objects import Condition, Container, ObjectRef, Pod
from investigator.analysis.detect.cluster.crashes import crash_of
from investigator.analysis.detect.cluster.view import RECENT, ClusterView, ObjectAnomaly, facts_of, quote, told
from investigator.domain import wording
from investigator.domain.finding import FindingType

SETTLING = timedelta(minutes=3)  # Any new pod is unready for a while.
_PULL = re.compile("Image|Registry")
# The runtime wraps what the registry said in several layers, each of which repeats the image.
_PULL_WRAPPING = re.compile(
    r'^(?:(?:(?:Back-off pulling|Failed to pull|failed to pull and unpack) image "[^"]*"|ErrImagePull'
    r'|failed to resolve \w+ "[^"]*"|rpc error: code = \w+ desc =):? *)+'
)
_ASIDES = re.compile(" (no new claims to deallocate|preemption:).*")
_STARTING = ("ContainerCreating", "PodInitializing", "CrashLoopBackOff", "")
_OBSTACLES = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
_REPEATS = 3  # A mount often fails once, while a cache fills.
_SIZES = {"cpu": wording.cores, "memory": wording.size}


def trouble_of(cluster_view: ClusterView, pod: Pod, alerted: bool, of_a_job: bool) -> ObjectAnomaly | None:
    """`alerted` spares it the time to settle, since the alert has waited already."""
    if (
        cluster_view.is_down(pod.node) and not of_a_job and (alerted or pod.has_run)
    ):  # What its containers last said is out of date.
        since = cluster_view.nodes[pod.node].conditions["Ready"].since
        found: ObjectAnomaly | None = ObjectAnomaly(
            FindingType.NOT_READY, f"{pod.ref.name} is on {pod.node}, which is not ready", pod.origin, since
        )
    elif pod.ending:
        return None
    else:
        settled = bool(
            pod.unready and (pod.unready.since is None or cluster_view.fired_at - pod.unready.since >= SETTLING)
        )
        of_containers = (
            _blocked(cluster_view, pod, each) or crash_of(cluster_view, pod, each, of_a_job) for each in pod.containers
        )
        found = (
            _evicted(cluster_view, pod, of_a_job)
            or (_unscheduled(cluster_view, pod, pod.unscheduled) if pod.unscheduled and (alerted or settled) else None)
            or min(filter(None, of_containers), key=lambda each: each.check != FindingType.OOM_KILLED, default=None)
            or _held_up(cluster_view, pod, settled)
        )
    return found and replace(found, facts={"pod": pod.ref.name, "node": pod.node} | found.facts)


def _evicted(cluster_view: ClusterView, pod: Pod, of_a_job: bool) -> ObjectAnomaly | None:
    """An evicted pod stays listed for days."""
    failure = pod.failure
    if not failure or failure.reason != "Evicted":
        return None
    if not of_a_job and (failure.since is None or failure.since < cluster_view.fired_at - 2 * RECENT):
        return None
    summary = f"{pod.ref.name} was evicted{told(failure.message)}"
    return ObjectAnomaly(FindingType.EVICTED, summary, pod.origin, failure.since, facts_of(failure))


def _unscheduled(cluster_view: ClusterView, pod: Pod, condition: Condition) -> ObjectAnomaly:
    events = cluster_view.events(pod.ref, "FailedScheduling")
    message = _ASIDES.sub("", condition.message or next((each.message for each in events), ""))
    asked = {name: sum(each.requests.get(name, 0) for each in pod.containers if not each.init) for name in _SIZES}
    claims = {ObjectRef("persistentvolumeclaim", claim, pod.ref.namespace) for claim in pod.claims}
    unbound = next((each for each in cluster_view.cluster.volumes if each.ref in claims and not each.bound), None)
    room = cluster_view.cluster.room
    short = [
        name
        for name in _SIZES
        if (f"Insufficient {name}" in message if message else asked[name] > room.get(name, asked[name]))
    ]
    facts, why = facts_of(condition.model_copy(update={"message": message})), ""
    if unbound:
        stated = cluster_view.events(unbound.ref, "ProvisioningFailed", "FailedBinding")
        why = f"its volume {unbound.ref.name} is not bound{told(stated[0].message if stated else '')}"
        facts |= {"reason": "volume", "object": unbound.ref.name}
    elif short:
        name, size = short[0], _SIZES[short[0]]
        free = f", and the most that any node has left is {size(max(0, room[name]))}" if name in room else ""
        why = f"it asks for {size(asked[name])}{free}" if asked[name] else ""
        facts |= {"reason": name, "limit": size(asked[name]) if asked[name] else ""}
    summary = (
        f"{pod.ref.name} cannot be scheduled{why and f': {why}'}{message and f'. The scheduler says {quote(message)}'}"
    )
    return ObjectAnomaly(FindingType.UNSCHEDULABLE, summary, pod.origin, condition.since, facts)


def _blocked(cluster_view: ClusterView, pod: Pod, container: Container) -> ObjectAnomaly | None:
    ended, waiting = container.last_exit, container.waiting
    if container.is_looping and ended and ended.reason in ("StartError", "ContainerCannotRun"):
        waiting = Condition(reason=ended.reason, message=ended.message)
    if waiting is None or waiting.reason in _STARTING:
        return None
    since = waiting.since or (pod.unready and pod.unready.since) or pod.created
    facts = {"container": container.name, "image": container.image}
    if not _PULL.search(waiting.reason):
        summary = (
            f"In {pod.ref.name}, the container {container.name} cannot start ({waiting.reason}){told(waiting.message)}"
        )
        return ObjectAnomaly(FindingType.CANNOT_START, summary, pod.origin, since, facts | facts_of(waiting))
    # While it backs off, only the event keeps what the registry said.
    failed = [each for each in cluster_view.events(pod.ref, "Failed") if each.message.startswith("Failed to pull")]
    event = next((each for each in failed if container.image in each.message), None)
    message = event.message if event else waiting.message
    said = waiting.model_copy(update={"message": _PULL_WRAPPING.sub("", message)})
    summary = f"{pod.ref.name} cannot pull {container.image or 'its image'} ({waiting.reason}){told(said.message)}"
    return ObjectAnomaly(
        FindingType.IMAGE_PULL, summary, (event or pod).origin, since, facts | facts_of(said), message or None
    )


def _held_up(cluster_view: ClusterView, pod: Pod, settled: bool) -> ObjectAnomaly | None:
    if pod.unready is None or pod.failure:
        return None
    since = pod.unready.since
    for event in cluster_view.events(pod.ref, *_OBSTACLES):
        if any(each.waiting for each in pod.containers) and (settled or event.count >= _REPEATS):
            facts = facts_of(Condition(reason=event.reason, message=event.message))
            return ObjectAnomaly(
                FindingType.CANNOT_START,
                f"{pod.ref.name} cannot start: {quote(event.message)}",
                event.origin,
                since,
                facts,
            )
    if not settled:
        return None
    for event in cluster_view.events(pod.ref, "Unhealthy"):
        facts = facts_of(Condition(reason=event.message.split()[0].lower(), message=event.message))
        summary = f"{pod.ref.name} is not ready: {quote(event.message)} ({wording.counted(event.count, 'time')})"
        return ObjectAnomaly(
            FindingType.FAILING_PROBE, summary, event.origin, since, facts | {"container": event.container}
        )
    lasting = f" for {wording.duration((cluster_view.fired_at - since).total_seconds())}" if since else ""
    summary = f"{pod.ref.name} has not been ready{lasting} ({pod.unready.reason}){told(pod.unready.message)}"
    return ObjectAnomaly(FindingType.NOT_READY, summary, pod.origin, since, facts_of(pod.unready))
