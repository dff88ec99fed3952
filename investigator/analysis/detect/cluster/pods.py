"""Why one pod does not serve."""

import re
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from connectors.core.telemetry.cluster_objects import Condition, Container, ObjectRef, Pod
from investigator.analysis.detect.cluster.crashes import crash_of
from investigator.analysis.detect.cluster.view import RECENT, ClusterView, ObjectAnomaly, colon_quote, facts_of, quote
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


class Outage(NamedTuple):
    """What a workload's unready pods cost. A rollout or a scale-up costs nothing, since other pods serve meanwhile."""

    no_endpoints: bool = False
    callers_fail: bool = False


def anomaly_of(view: ClusterView, pod: Pod, alerted: bool, of_a_job: bool, outage: Outage) -> ObjectAnomaly | None:
    """`alerted` spares it the time to settle, since the alert has waited already. So does an outage."""
    if view.is_down(pod.node) and not of_a_job and (alerted or pod.has_run or any(outage)):
        # The status of its containers is out of date.
        since = view.nodes[pod.node].conditions["Ready"].since
        found: ObjectAnomaly | None = ObjectAnomaly(
            FindingType.NOT_READY, f"{pod.ref.name} is on {pod.node}, which is not ready", pod.origin, since
        )
    elif pod.ending:
        return None
    else:
        settled = bool(pod.unready and (pod.unready.since is None or view.fired_at - pod.unready.since >= SETTLING))
        of_containers = (
            _blocked(view, pod, container) or crash_of(view, pod, container, of_a_job) for container in pod.containers
        )
        found = (
            _evicted(view, pod, of_a_job)
            or (
                _unscheduled(view, pod, pod.unscheduled)
                if pod.unscheduled and (alerted or settled or any(outage))
                else None
            )
            or min(
                filter(None, of_containers), key=lambda anomaly: anomaly.check != FindingType.OOM_KILLED, default=None
            )
            or _stuck(view, pod, settled, outage)
        )
    return found and replace(found, facts={"pod": pod.ref.name, "node": pod.node} | found.facts)


def _evicted(view: ClusterView, pod: Pod, of_a_job: bool) -> ObjectAnomaly | None:
    """An evicted pod stays listed for days."""
    failure = pod.failure
    if not failure or failure.reason != "Evicted":
        return None
    if not of_a_job and (failure.since is None or failure.since < view.fired_at - 2 * RECENT):
        return None
    summary = f"{pod.ref.name} was evicted{colon_quote(failure.message)}"
    return ObjectAnomaly(FindingType.EVICTED, summary, pod.origin, failure.since, facts_of(failure))


def _unscheduled(view: ClusterView, pod: Pod, condition: Condition) -> ObjectAnomaly:
    events = view.events(pod.ref, "FailedScheduling")
    message = _ASIDES.sub("", condition.message or next((event.message for event in events), ""))
    requests = [container.requests for container in pod.containers if not container.init]
    asked = {name: sum(request.get(name, 0) for request in requests) for name in _SIZES}
    claims = {ObjectRef("persistentvolumeclaim", claim, pod.ref.namespace) for claim in pod.claims}
    unbound = next((volume for volume in view.cluster.volumes if volume.ref in claims and not volume.bound), None)
    room = view.cluster.room
    short = [
        name
        for name in _SIZES
        if (f"Insufficient {name}" in message if message else asked[name] > room.get(name, asked[name]))
    ]
    facts, why = facts_of(condition.model_copy(update={"message": message})), ""
    if unbound:
        stated = view.events(unbound.ref, "ProvisioningFailed", "FailedBinding")
        why = f"its volume {unbound.ref.name} is not bound{colon_quote(stated[0].message if stated else '')}"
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


def _blocked(view: ClusterView, pod: Pod, container: Container) -> ObjectAnomaly | None:
    ended, waiting = container.last_exit, container.waiting
    if container.is_looping and ended and ended.reason in ("StartError", "ContainerCannotRun"):
        waiting = Condition(reason=ended.reason, message=ended.message)
    if waiting is None or waiting.reason in _STARTING:
        return None
    since = waiting.since or (pod.unready and pod.unready.since) or pod.created
    facts = {"container": container.name, "image": container.image}
    if not _PULL.search(waiting.reason):
        who = f"In {pod.ref.name}, the container {container.name}"
        summary = f"{who} cannot start ({waiting.reason}){colon_quote(waiting.message)}"
        return ObjectAnomaly(FindingType.CANNOT_START, summary, pod.origin, since, facts | facts_of(waiting))
    # While it backs off, only the event keeps what the registry said.
    failed = [event for event in view.events(pod.ref, "Failed") if event.message.startswith("Failed to pull")]
    event = next((event for event in failed if container.image in event.message), None)
    message = event.message if event else waiting.message
    stated = waiting.model_copy(update={"message": _PULL_WRAPPING.sub("", message)})
    summary = (
        f"{pod.ref.name} cannot pull {container.image or 'its image'} ({waiting.reason}){colon_quote(stated.message)}"
    )
    return ObjectAnomaly(
        FindingType.IMAGE_PULL, summary, (event or pod).origin, since, facts | facts_of(stated), message or None
    )


def _stuck(view: ClusterView, pod: Pod, settled: bool, outage: Outage) -> ObjectAnomaly | None:
    """A pod that is only starting counts once there is no other to serve, and callers fail."""
    if pod.unready is None or pod.failure:
        return None
    since, settled = pod.unready.since, settled or all(outage)
    for event in view.events(pod.ref, *_OBSTACLES):
        if any(container.waiting for container in pod.containers) and (settled or event.count >= _REPEATS):
            summary = f"{pod.ref.name} cannot start: {quote(event.message)}"
            return ObjectAnomaly(FindingType.CANNOT_START, summary, event.origin, since, facts_of(event))
    for event in view.events(pod.ref, "Unhealthy"):
        # A slow start fails its startup probe by design, and a readiness probe until it listens.
        is_starting = event.message.startswith("Startup") or "connection refused" in event.message
        if not (settled or (any(outage) and event.count >= _REPEATS and not is_starting)):
            continue
        facts = facts_of(event) | {"reason": event.message.split()[0].lower(), "container": event.container}
        summary = f"{pod.ref.name} is not ready: {quote(event.message)} ({wording.counted(event.count, 'time')})"
        return ObjectAnomaly(FindingType.FAILING_PROBE, summary, event.origin, since, facts)
    if not settled:
        return None
    lasting = f" for {wording.duration((view.fired_at - since).total_seconds())}" if since else ""
    summary = f"{pod.ref.name} has not been ready{lasting} ({pod.unready.reason}){colon_quote(pod.unready.message)}"
    return ObjectAnomaly(FindingType.NOT_READY, summary, pod.origin, since, facts_of(pod.unready))
