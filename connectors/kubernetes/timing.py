"""When each revision of a Deployment was rolled out.

Kubernetes records that only for a new ReplicaSet, as its creation. For a reused one, each trace that the rollout left
is no earlier than the rollout, and scaling moves only some of them, so the earliest is taken.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from connectors.kubernetes.objects import DESIRED_REPLICAS, Deployment, EventObject, ReplicaSet

# The wording differs between versions of Kubernetes.
_STARTED = re.compile(r"Scaled up replica set (\S+) (?:from 0 to \d+|to \d+(?: from 0)?)$")
_NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class RolloutTime:
    time: datetime
    known: bool = True  # If not, this is the earliest that it can have been.


def rollout_times(
    deployment: Deployment, revisions: Mapping[int, ReplicaSet], events: Sequence[EventObject]
) -> dict[int, RolloutTime]:
    starts = [(found[1], time) for event in events if (found := _STARTED.search(event.message)) for time in event.times]
    times: dict[int, RolloutTime] = {}
    before = _NEVER
    for number in sorted(revisions, reverse=True):
        replica_set = revisions[number]
        if number == replica_set.revisions[0]:
            times[number] = RolloutTime(replica_set.metadata.creation_timestamp)
        else:
            name = replica_set.metadata.name
            created = [other.metadata.creation_timestamp for earlier, other in revisions.items() if earlier < number]
            after = max(created + [time for other, time in starts if other != name and time < before])
            traces = [_retired(revisions.get(number - 1)), *(time for started, time in starts if started == name)]
            if number == max(revisions):
                writes = (write.time for write in deployment.metadata.managed_fields if write.time and write.rolls_out)
                traces += [max(writes, default=None), replica_set.metadata.last_write]
            fitting = [time for time in traces if time and after < time < before]
            times[number] = RolloutTime(min(fitting, default=after), known=bool(fitting))
        if times[number].known:
            before = times[number].time
    return times


def _retired(previous: ReplicaSet | None) -> datetime | None:
    """The rollout ended by emptying the previous ReplicaSet, which nothing writes to afterwards."""
    if previous is None or previous.replicas or previous.metadata.annotations.get(DESIRED_REPLICAS) == "0":
        return None
    return previous.metadata.last_write
