"""Which ControllerRevision held each number, and from when.

Going back to a template gives its ControllerRevision the next number, and keeps no note of the old one. That write is
the last to it, and so dates the rollback. The old number is left as a gap, and creation times show who held it.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from connectors.kubernetes.history import RevisionHistory, WorkloadRevision
from connectors.kubernetes.objects import Controller, ControllerRevision
from connectors.kubernetes.timing import RolloutTime

_ADOPTED_WITHIN = timedelta(seconds=10)
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


def of_controller_revisions(workload: Controller, kept: Sequence[ControllerRevision]) -> RevisionHistory:
    by_number = {revision.revision: revision for revision in kept}
    held: dict[int, WorkloadRevision] = {}
    for revision in sorted(kept, key=lambda item: item.revision):
        held[revision.revision] = _use(revision, revision.revision, *_latest_use(workload, revision, [*held.values()]))
    reused = sorted((by_number[number] for number, use in held.items() if use.is_reuse), key=_created)
    unplaced, last, since = list(reused), 0, _LONG_AGO
    for number, after in sorted(held.items()):
        gap = range(last + 1, number)
        older = [item for item in reused if item.revision >= number and _created(item) <= after.when.time]
        made = [item for item in older if item in unplaced and since <= _created(item)]
        if made and len(made) == len(gap):
            for old, item in zip(gap, made, strict=True):
                held[old] = _use(item, old, RolloutTime(_created(item)), False)
            unplaced = [item for item in unplaced if item not in made]
        elif last and len(gap) == len(older) == 1:  # It was gone back to more than once.
            held[gap[0]] = _use(older[0], gap[0], RolloutTime(since, known=False), True)
        last, since = number, after.when.time
    return RevisionHistory(workload, held)


def _use(revision: ControllerRevision, number: int, when: RolloutTime, is_reuse: bool) -> WorkloadRevision:
    annotations = {} if is_reuse else revision.metadata.annotations  # These stay as they were when it was made.
    return WorkloadRevision(number, revision.revision, when, revision.template, annotations, is_reuse)


def _latest_use(
    workload: Controller, revision: ControllerRevision, lower: Sequence[WorkloadRevision]
) -> tuple[RolloutTime, bool]:
    """When it took the number that it has now, and whether that was a going back."""
    created, written = _created(revision), revision.metadata.last_write or _created(revision)
    # A workload that is made again over its orphans writes to each of them.
    born = workload.metadata.creation_timestamp
    adopted = created < born and written <= born + _ADOPTED_WITHIN
    any_gap_below = len(lower) < revision.revision - 1
    if any_gap_below and written > created and not adopted:
        return RolloutTime(written), True
    if lower and created < lower[-1].when.time:
        return RolloutTime(lower[-1].when.time, known=False), True
    return RolloutTime(created), False


def _created(revision: ControllerRevision) -> datetime:
    return revision.metadata.creation_timestamp
