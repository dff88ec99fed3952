"""Running a queued task's job in a worker process."""

import logging
import threading
from dataclasses import dataclass

import sqlalchemy as sa
from tenacity import wait_incrementing

from investigator.infra.db.outages import Interrupted, outlasting_outages
from investigator.infra.observability.metrics import ServiceMetrics
from investigator.infra.observability.stats import InvestigationStats
from investigator.server.jobs.models import InvestigationJob, JobFailure
from investigator.server.workers.pool import WorkerPool

# Ever more seldom: on a disk with room for small writes only, each try asks the sources again.
_IN_AN_OUTAGE = wait_incrementing(start=1, increment=1, max=30)


@dataclass(frozen=True)
class JobRunner:
    pool: WorkerPool
    metrics: ServiceMetrics
    stopping: threading.Event

    def run(self, job: InvestigationJob) -> InvestigationStats | JobFailure:
        """It waits out an outage of the database, so a failure is the job's own. Raises Interrupted."""
        return outlasting_outages(self._attempt, _IN_AN_OUTAGE, stopping=self.stopping)(job)

    def _attempt(self, job: InvestigationJob) -> InvestigationStats | JobFailure:
        if not isinstance(result := self.pool.run(job), JobFailure):
            self.metrics.job_done(result)
            return result
        if self.stopping.is_set():
            raise Interrupted
        if not (result.stuck or result.refusal):  # The caller knows what those two mean.
            job.log(logging.ERROR, f"failed: {result.traceback or result.reason}")
        if result.is_outage:
            raise sa.exc.TimeoutError(result.reason)
        return result
