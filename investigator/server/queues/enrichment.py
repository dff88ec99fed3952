"""The model's work on the durable queue. It has processes of its own, so no model can hold up a report."""

from datetime import UTC, datetime

import sqlalchemy as sa

from connectors.model.settings import ModelSettings
from investigator.domain import wording
from investigator.incidents.notify.writer import OutboxWriter
from investigator.infra.db import questions
from investigator.server.jobs.models import EnrichmentJob, JobFailure, QuestionJob
from investigator.server.limiter.limiter import BackendLimiter
from investigator.server.queues.job_queue import IDLE_POLL_SECONDS, POLL_SECONDS, JobQueue
from investigator.server.queues.task_queue import TaskType
from investigator.server.workers.pool import JOB_SECONDS, WorkerPool

_ENRICHMENTS = TaskType("consultations", "consultation", "consult")
_QUESTIONS = TaskType("questions", "question", "answer")  # Apart, since a person is waiting.
_NO_MODEL = "no language model is set up; see model.base_url in the settings"


def enrichment_pool_for(model: ModelSettings | None, limiter: BackendLimiter) -> WorkerPool:
    """One process more than the enrichments need, for questions."""
    at_once, seconds = (model.max_concurrency, model.per_incident.seconds) if model else (1, 0)
    return WorkerPool(at_once + 1, limiter, on_demand=True, seconds=JOB_SECONDS + seconds)


class EnrichmentQueue(JobQueue):
    def register(self) -> None:
        """With no model too, so that work which was queued under other settings comes to an end."""
        model = self.settings.model
        at_once, poll_seconds = (model.max_concurrency, POLL_SECONDS) if model else (1, IDLE_POLL_SECONDS)
        self.task_queue.register(_ENRICHMENTS, self._enrich, at_once, poll_seconds)
        self.task_queue.register(_QUESTIONS, self._answer, 1, poll_seconds)

    def follow_report(self, incident_id: str, number: int) -> None:
        """Once an investigation's report is stored."""
        if self.settings.model:
            name = f"{incident_id}/model"
            self.task_queue.write(lambda connection: self.task_queue.enqueue(connection, _ENRICHMENTS, name, number))
            self.task_queue.wake(_ENRICHMENTS)

    def ask(self, incident_id: str, by: str, text: str) -> None:
        """The answer goes to the incident's thread."""
        with self.database.writing() as connection:
            if self.settings.model is None:
                OutboxWriter(connection, self.settings).not_answered(incident_id, _NO_MODEL)
            else:
                masked = self.settings.masker.text(text)
                number = questions.add_question(connection, incident_id, by, masked, datetime.now(UTC))
                self.task_queue.enqueue(connection, _QUESTIONS, f"{incident_id}/question", number)
        self.task_queue.wake(_QUESTIONS)
        self.wake()

    def _enrich(self, name: str, number: int) -> None:
        """A failure is not retried, which would spend more calls on the same fault."""
        self._run_job(EnrichmentJob(name.partition("/")[0], number, self.settings, self.stand_in))
        self.wake()

    def _answer(self, name: str, number: int) -> None:
        incident_id = name.partition("/")[0]
        result = self._run_job(QuestionJob(incident_id, number, self.settings, self.stand_in))
        if isinstance(result, JobFailure):

            def explain(connection: sa.Connection) -> None:
                if questions.mark_answered(connection, incident_id, number, datetime.now(UTC)):
                    reason = wording.one_line(result.explanation, 300)
                    OutboxWriter(connection, self.settings).not_answered(incident_id, reason)

            self.task_queue.write(explain)
        self.wake()
