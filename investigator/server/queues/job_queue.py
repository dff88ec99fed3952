"""The base of the queues whose tasks run in worker processes."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from tenacity import wait_incrementing

from investigator.domain.settings import Settings
from investigator.infra.db.database import Database
from investigator.infra.db.outages import Interrupted, outlasting_outages
from investigator.infra.observability.metrics import ServiceMetrics
from investigator.infra.observability.stats import InvestigationStats
from investigator.server.jobs.models import InvestigationJob, JobFailure
from investigator.server.queues.task_queue import TaskQueue
from investigator.server.workers.pool import WorkerPool

# Ever more seldom: on a disk with room for small writes only, each try asks the sources again.
_IN_AN_OUTAGE = wait_incrementing(start=1, increment=1, max=30)
POLL_SECONDS, IDLE_POLL_SECONDS = 1, 60  # The second is for a queue that the settings give no work.


@dataclass
class JobQueue:
    database: Database
    settings: Settings
    stand_in: Path | None
    task_queue: TaskQueue
    metrics: ServiceMetrics
    wake: Callable[[], None]
    pool: WorkerPool

    def _run_job(self, job: InvestigationJob) -> InvestigationStats | JobFailure:
        """It waits out an outage of the database, so a failure is the job's own. Raises Interrupted."""
        return outlasting_outages(self._attempt, _IN_AN_OUTAGE, stopping=self.task_queue.stopping)(job)

    def _attempt(self, job: InvestigationJob) -> InvestigationStats | JobFailure:
        if not isinstance(result := self.pool.run(job), JobFailure):
            self.metrics.job_done(result)
            return result
        if self.task_queue.stopping.is_set():
            raise Interrupted
        if not (result.stuck or result.refusal):  # The caller knows what those two mean.
            job.log(logging.ERROR, f"failed: {result.traceback or result.reason}")
        if result.is_outage:
            raise sa.exc.TimeoutError(result.reason)
        return result
