"""The revisions of a workload, in one form for every kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from connectors.core.telemetry.queries import Window
from connectors.kubernetes.difference import TemplateDiff
from connectors.kubernetes.objects import Controller, ControllerRevision, Deployment, EventObject, ReplicaSet
from connectors.kubernetes.renumbering import numbers_held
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
        return [each for _, each in sorted(self.revisions.items()) if each.when.time in window]

    def before(self, revision: WorkloadRevision) -> WorkloadRevision | None:
        return self.revisions.get(revision.number - 1)

    def as_kept(self, revision: WorkloadRevision) -> WorkloadRevision:
        """The latest one with its template. A rollback takes the annotations along to that."""
        return self.revisions.get(revision.kept_as, revision)

    def difference(self, revision: WorkloadRevision) -> TemplateDiff:
        previous = self.before(revision)
        return TemplateDiff(previous.template if previous else None, revision.template)

    def restored_by(self, revision: WorkloadRevision) -> int | None:
        same = (each.number for each in self.revisions.values() if each.kept_as == revision.kept_as)
        return max((number for number in same if number < revision.number), default=None)


def of_replica_sets(
    deployment: Deployment, replica_sets: Sequence[ReplicaSet], events: Sequence[EventObject]
) -> RevisionHistory:
    by_number = {number: each for each in replica_sets for number in each.revisions}
    times = rollout_times(deployment, by_number, events)
    revisions = {
        number: WorkloadRevision(
            number=number,
            kept_as=each.revision,
            when=times[number],
            raw_template=each.plain_template,
            # These are overwritten when the ReplicaSet is reused.
            annotations=each.metadata.annotations if number == each.revision else {},
            is_reuse=number != each.revisions[0],
        )
        for number, each in by_number.items()
    }
    return RevisionHistory(deployment, revisions)


def of_controller_revisions(workload: Controller, kept: Sequence[ControllerRevision]) -> RevisionHistory:
    revisions = {
        number: WorkloadRevision(
            number=number,
            kept_as=held.by.revision,
            when=held.when,
            raw_template=held.by.template,
            # These stay as they were when it was made.
            annotations={} if held.is_reuse else held.by.metadata.annotations,
            is_reuse=held.is_reuse,
        )
        for number, held in numbers_held(workload, kept).items()
    }
    return RevisionHistory(workload, revisions)
