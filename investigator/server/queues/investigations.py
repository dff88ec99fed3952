"""Investigations on the durable queue: dispatching those that are due, and seeing each to its revision."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import sqlalchemy as sa

from investigator.domain import wording
from investigator.domain.time_limit import is_hopeless
from investigator.incidents.notify.writer import OutboxWriter
from investigator.infra.db import revisions, schedule
from investigator.infra.db.outages import Interrupted
from investigator.infra.observability.stats import InvestigationStats
from investigator.infra.periodic import PeriodicTask
from investigator.server.jobs.models import InvestigationJob, JobFailure
from investigator.server.queues.job_queue import JobQueue
from investigator.server.queues.task_queue import TaskType

_INVESTIGATIONS = TaskType("looks", "look", "take_look")
_POLL_SECONDS = 0.25
_AFTER_DISPATCH_SECONDS = 0.03
_ATTEMPTS = 3
_RETRY_SECONDS = 1


@dataclass
class InvestigationDispatcher(JobQueue):
    after_investigation: Callable[[str, int], None]

    def register(self) -> None:
        self.task = PeriodicTask("dispatcher", self._dispatch)
        self.task_queue.register(_INVESTIGATIONS, self._investigate, self.settings.workers, poll_seconds=1)

    def _dispatch(self) -> float:
        """Only as many as this replica has room for, so that an urgent one never waits behind a line of others."""
        if not (idle := self.pool.idle):
            return _POLL_SECONDS
        with self.database.reading() as connection:
            unclaimed = schedule.unclaimed(connection)
            due = idle > unclaimed and schedule.due(connection, datetime.now(UTC), 1)
        if due:
            with self.database.writing() as connection:
                now = datetime.now(UTC)
                for incident_id in schedule.due(connection, now, max(0, idle - schedule.unclaimed(connection))):
                    number = schedule.dispatch(connection, incident_id, now)
                    self.task_queue.enqueue(connection, _INVESTIGATIONS, incident_id, number)
        if due or unclaimed:
            self.task_queue.wake(_INVESTIGATIONS)
        return _AFTER_DISPATCH_SECONDS if due else _POLL_SECONDS

    def _investigate(self, incident_id: str, number: int) -> None:
        """Ends only with a revision stored, or with the service."""
        job = InvestigationJob(incident_id, number, self.settings, self.stand_in)
        if isinstance(result := self._run_with_retries(job), JobFailure):
            self._give_up(job, result)
        elif result.verdict:
            seconds = round(result.seconds, 3)
            job.log(logging.INFO, "is done", verdict=result.verdict, seconds=seconds, trace_id=result.trace_id)
        self.after_investigation(incident_id, number)
        self.task_queue.write(lambda connection: schedule.finished(connection, incident_id))
        self.task.wake()

    def _run_with_retries(self, job: InvestigationJob) -> InvestigationStats | JobFailure:
        attempts = 0
        while isinstance(result := self._run_job(job), JobFailure):
            if result.stuck and not is_hopeless(job.stuck):
                job.log(logging.WARNING, f"starts over: {result.reason}")
                job = replace(job, stuck=(*job.stuck, result.stuck))
            elif (attempts := attempts + 1) >= _ATTEMPTS or result.stuck:
                break
            elif self.task_queue.stopping.wait(_RETRY_SECONDS):
                raise Interrupted
        return result

    def _give_up(self, job: InvestigationJob, failure: JobFailure) -> None:
        reason = wording.one_line(self.settings.masker.text(failure.reason), 500)

        def store(connection: sa.Connection) -> None:
            if not revisions.has_revision(connection, job.incident_id, job.number):
                revisions.add_failed_revision(connection, job.incident_id, job.number, reason)
                OutboxWriter(connection, self.settings).failed(job.incident_id)

        job.log(logging.ERROR, f"is given up: {reason}")
        self.task_queue.write(store)
        self.metrics.investigations.add(1, "failed")
