"""The revisions of a workload, in one form for every kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from connectors.core.telemetry.queries import Window
from connectors.kubernetes.difference import TemplateDiff
from connectors.kubernetes.objects import Controller, Deployment, EventObject, ReplicaSet
from connectors.kubernetes.template import PodTemplate
from connectors.kubernetes.timing import RolloutTime, rollout_times


@dataclass(frozen=True)
class WorkloadRevision:
    number: int
    kept_as: int  # Going back to a template moves it to a new number, and kubectl knows it only by that.
    when: RolloutTime
    raw_template: dict[str, Any]
    annotations: Mapping[str, str]  # The workload's at that time, if they are still known.
    is_reuse: bool

    @cached_property
    def template(self) -> PodTemplate:
        return PodTemplate.model_validate(self.raw_template)


@dataclass(frozen=True)
class RevisionHistory:
    workload: Controller
    revisions: Mapping[int, WorkloadRevision]

    @cached_property
    def template(self) -> PodTemplate:
        return PodTemplate.model_validate(self.workload.template)

    @property
    def service(self) -> str:
        return self.template.service_name or self.workload.metadata.name

    def within(self, window: Window) -> list[WorkloadRevision]:
        return [revision for _, revision in sorted(self.revisions.items()) if revision.when.time in window]

    def before(self, revision: WorkloadRevision) -> WorkloadRevision | None:
        return self.revisions.get(revision.number - 1)

    def as_kept(self, revision: WorkloadRevision) -> WorkloadRevision:
        """The latest one with its template. A rollback takes the annotations along to that."""
        return self.revisions.get(revision.kept_as, revision)

    def difference(self, revision: WorkloadRevision) -> TemplateDiff:
        previous = self.before(revision)
        return TemplateDiff(previous.template if previous else None, revision.template)

    def restored_by(self, revision: WorkloadRevision) -> int | None:
        same = (other.number for other in self.revisions.values() if other.kept_as == revision.kept_as)
        return max((number for number in same if number < revision.number), default=None)


def of_replica_sets(
    deployment: Deployment, replica_sets: Sequence[ReplicaSet], events: Sequence[EventObject]
) -> RevisionHistory:
    by_number = {number: replica_set for replica_set in replica_sets for number in replica_set.revisions}
    times = rollout_times(deployment, by_number, events)
    revisions = {
        number: WorkloadRevision(
            number=number,
            kept_as=replica_set.revision,
            when=times[number],
            raw_template=replica_set.plain_template,
            # These are overwritten when the ReplicaSet is reused.
            annotations=replica_set.metadata.annotations if number == replica_set.revision else {},
            is_reuse=number != replica_set.revisions[0],
        )
        for number, replica_set in by_number.items()
    }
    return RevisionHistory(deployment, revisions)
