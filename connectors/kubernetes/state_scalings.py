"""When workloads were scaled to zero, from their events. The workload itself keeps no such time."""

import re
from collections.abc import Iterable, Sequence
from datetime import timedelta

from connectors.core.grouping import group_by
from connectors.core.telemetry.cluster import Cluster
from connectors.core.telemetry.cluster_objects import ObjectRef, ScaleToZero, WarningEvent
from connectors.kubernetes.state_resources import WireEvent

SCALING_REASONS = {"deployment": "ScalingReplicaSet", "statefulset": "SuccessfulDelete"}
# The wording differs between versions of Kubernetes.
_EMPTIED = re.compile(r"Scaled down replica set \S+ (?:from (\d+) to 0|to 0(?: from (\d+))?)$")
_DELETED = re.compile(r"delete Pod \S+-(\d+) in StatefulSet", re.IGNORECASE)
_ONE_SCALING = timedelta(minutes=5)  # A StatefulSet's pods end one after another.


def scalings_of(idle: Iterable[ObjectRef], listed: Iterable[WireEvent]) -> Cluster:
    """A rollout leaves the same events. But these workloads want no pods now, so their last ones are the scaling's."""
    events = sorted((event for item in listed for event in item.to_domain().events), key=lambda event: event.last)
    by_workload = group_by(events, lambda event: event.ref)
    found = ((_of_deployment if ref.kind == "deployment" else _of_stateful_set)(by_workload[ref]) for ref in idle)
    return Cluster(scalings=tuple(filter(None, found)))


def _of_deployment(events: Sequence[WarningEvent]) -> ScaleToZero | None:
    for event in reversed(events):
        if found := _EMPTIED.search(event.message):
            replicas = int(found[1] or found[2] or 0) or None
            return ScaleToZero(ref=event.ref, origin=event.origin, time=event.last, replicas=replicas)
    return None


def _of_stateful_set(events: Sequence[WarningEvent]) -> ScaleToZero | None:
    latest = (event for event in events if events[-1].last - event.last <= _ONE_SCALING)
    ordinals = {int(found[1]) for event in latest if (found := _DELETED.search(event.message))}
    if not ordinals:
        return None
    last = events[-1]
    return ScaleToZero(ref=last.ref, origin=last.origin, time=last.last, replicas=len(ordinals))
