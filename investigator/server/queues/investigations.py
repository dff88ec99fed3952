"""Investigations on the durable queue: dispatching those that are due, and seeing each to its revision."""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from investigator.domain import wording
from investigator.domain.settings import Settings
from investigator.domain.time_limit import is_hopeless
from investigator.incidents.notify.writer import OutboxWriter
from investigator.infra.db import revisions, schedule
from investigator.infra.db.database import Database
from investigator.infra.observability.metrics import ServiceMetrics
from investigator.infra.observability.stats import InvestigationStats
from investigator.server.jobs.models import InvestigationJob, JobFailure
from investigator.server.queues.periodic import PeriodicTask
from investigator.server.queues.task_queue import Interrupted, TaskQueue, TaskType
from investigator.server.workers.pool import WorkerPool

_log = logging.getLogger(__name__)

_INVESTIGATIONS = TaskType("looks", "look", "take_look")
_POLL_SECONDS = 0.25
_AFTER_DISPATCH_SECONDS = 0.03
_ATTEMPTS = 3
_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1, 30


class InvestigationDispatcher:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        stand_in: Path | None,
        task_queue: TaskQueue,
        pool: WorkerPool,
        metrics: ServiceMetrics,
        after_investigation: Callable[[str, int], None],
    ) -> None:
        self._database, self._settings, self._stand_in = database, settings, stand_in
        self._task_queue, self._pool, self._metrics, self._after_investigation = (
            task_queue,
            pool,
            metrics,
            after_investigation,
        )
        self.task = PeriodicTask("dispatcher", self._dispatch)
        task_queue.register(_INVESTIGATIONS, self._investigate, settings.workers, poll_seconds=1)

    def _dispatch(self) -> float:
        """Only as many as this replica has room for, so that an urgent one never waits behind a line of others."""
        if not (idle := self._pool.idle):
            return _POLL_SECONDS
        with self._database.reading() as connection:
            unclaimed = schedule.unclaimed(connection)
            due = idle > unclaimed and schedule.due(connection, datetime.now(UTC), 1)
        if due:
            with self._database.writing() as connection:
                now = datetime.now(UTC)
                for incident_id in schedule.due(connection, now, max(0, idle - schedule.unclaimed(connection))):
                    self._task_queue.enqueue(
                        connection, _INVESTIGATIONS, incident_id, schedule.dispatch(connection, incident_id, now)
                    )
        if due or unclaimed:
            self._task_queue.wake(_INVESTIGATIONS)
        return _AFTER_DISPATCH_SECONDS if due else _POLL_SECONDS

    def _investigate(self, incident_id: str, number: int) -> None:
        """Ends only with a revision stored, or with the service."""
        job, attempts, outages = InvestigationJob(incident_id, number, self._settings, self._stand_in), 0, 0
        about = {"incident": incident_id, "look": number}
        while isinstance(result := self._pool.run(job), JobFailure):
            if self._task_queue.stopping.is_set():
                raise Interrupted
            if result.stuck and not is_hopeless(job.stuck):
                _log.warning(
                    "Incident %s: investigation %d starts over: %s", incident_id, number, result.reason, extra=about
                )
                job = replace(job, stuck=(*job.stuck, result.stuck))
                continue
            attempts, outages = attempts + (not result.is_outage), outages + result.is_outage
            told = self._settings.masker.text(result.traceback or result.reason)
            _log.error("Incident %s: investigation %d failed: %s", incident_id, number, told, extra=about)
            if attempts >= _ATTEMPTS or result.stuck:
                self._give_up(job, result)
                break
            # Ever more seldom: on a disk with room for small writes only, each try asks the sources again.
            if self._task_queue.stopping.wait(
                min(outages, _LONGEST_RETRY_SECONDS) if result.is_outage else _RETRY_SECONDS
            ):
                raise Interrupted
        else:
            self._record_stats(job, result)
        self._after_investigation(incident_id, number)
        self._task_queue.patiently(lambda: self._finish(job))
        self.task.wake()

    def _record_stats(self, job: InvestigationJob, stats: InvestigationStats) -> None:
        self._metrics.job_done(stats)
        if stats.verdict:
            told = {"verdict": stats.verdict, "seconds": round(stats.seconds, 3), "trace_id": stats.trace_id}
            about = {"incident": job.incident_id, "look": job.number, **told}
            _log.info("Incident %s: investigation %d is done", job.incident_id, job.number, extra=about)

    def _give_up(self, job: InvestigationJob, failure: JobFailure) -> None:
        reason = wording.one_line(self._settings.masker.text(failure.reason), 500).encode(errors="replace").decode()

        def store() -> None:
            with self._database.writing() as connection:
                if not revisions.has_revision(connection, job.incident_id, job.number):
                    revisions.add_failed_revision(connection, job.incident_id, job.number, reason)
                    OutboxWriter(connection, self._settings).failed(job.incident_id)

        self._task_queue.patiently(store)
        self._metrics.investigation_failed()

    def _finish(self, job: InvestigationJob) -> None:
        with self._database.writing() as connection:
            schedule.finished(connection, job.incident_id)
