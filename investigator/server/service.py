"""The service behind the routes: its parts, and the order in which they start and stop."""

import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from connectors.core.telemetry.changes import Change
from investigator.domain.settings import Settings
from investigator.incidents.notify.notifiers import notifiers
from investigator.incidents.notify.relay import OutboxRelay, drop_unsent
from investigator.infra.db import changes, notes, schedule
from investigator.infra.db.database import Database
from investigator.infra.observability.metrics import ServiceMetrics
from investigator.server.incident_actions import IncidentActions
from investigator.server.ingestor import AlertIngestor
from investigator.server.limiter.limiter import BackendLimiter
from investigator.server.limiter.protocol import backends_of
from investigator.server.queues.enrichment import EnrichmentQueue, pool_for
from investigator.server.queues.fixes import FixQueue, pool_for_repairs
from investigator.server.queues.heartbeat import Heartbeat
from investigator.server.queues.investigations import InvestigationDispatcher
from investigator.server.queues.maintenance import Maintenance
from investigator.server.queues.rollbacks import RollbackQueue
from investigator.server.queues.task_queue import TaskQueue
from investigator.server.workers.pool import WorkerPool
from investigator.server.workers.tool_executor import ToolExecutor


class Service:
    def __init__(self, settings: Settings, stand_in: Path | None = None) -> None:
        self.database = Database(settings.database)
        self.database.migrate()
        try:
            with self.database.writing() as connection:
                settings = settings.with_masking_key(notes.masking_key(connection))
        except sa.exc.DBAPIError as error:
            raise self.database.unusable(error) from None
        self.settings, self._stand_in = settings, stand_in
        ways_out, backends = list(notifiers(self.database, settings)), backends_of(settings).values()
        self.metrics = ServiceMetrics([each.name for each in backends], [each.name for each in ways_out])
        self._limiter, self._task_queue = BackendLimiter(backends, self.metrics), TaskQueue(self.database)
        self._couriers = [OutboxRelay(self.database, each, self.metrics) for each in ways_out]
        self.heartbeat = Heartbeat(self.database, self._task_queue, self.metrics, settings.takeover_seconds)
        self.ingestor = AlertIngestor(self.database, settings, self.metrics, self._wake)
        self.responses = IncidentActions(self.database, settings, self._wake)

    def __enter__(self) -> Self:
        """Raises InputError."""
        try:
            with ExitStack() as started:
                self._start(started)
                self._started = started.pop_all()
        except sa.exc.DBAPIError as error:
            raise self.database.unusable(error) from None
        return self

    def __exit__(self, *_: object) -> None:
        """A second signal cuts the draining short, and the rest still stops."""
        with self._started:
            seconds = 0 if self.heartbeat.trouble else self.settings.drain_seconds  # Nothing could be stored.
            end = time.monotonic() + seconds
            for routine in self._routines:
                routine.stop()
            self._task_queue.close(seconds)
            for relay in self._couriers:
                relay.finish(end - time.monotonic())

    def _start(self, started: ExitStack) -> None:
        """What it pushes runs last to first."""
        database, settings, task_queue, metrics = self.database, self.settings, self._task_queue, self.metrics
        started.callback(database.close)
        for relay in self._couriers:
            started.callback(relay.stop)
        started.callback(self.heartbeat.leave)
        started.callback(self.heartbeat.heart.stop)
        started.callback(task_queue.close, 0)
        pool = WorkerPool(settings.workers, self._limiter)
        started.callback(pool.close)
        self.tool_executor = ToolExecutor(database, settings, self._limiter)
        started.callback(self.tool_executor.pool.close)
        enrichment_pool = pool_for(settings.model, self._limiter)
        started.callback(enrichment_pool.close)
        repair_pool = pool_for_repairs(settings, self._limiter)
        started.callback(repair_pool.close)
        started.callback(task_queue.stopping.set)
        if settings.shadow:
            drop_unsent(database)
        with database.writing() as connection:
            self.secret = notes.shared_secret(connection)
        self.heartbeat.beat()
        self.heartbeat.heart.start()
        task_queue.open()
        self.rollback_queue = RollbackQueue(database, settings, task_queue)
        self.enrichment_queue = EnrichmentQueue(
            database, settings, self._stand_in, task_queue, enrichment_pool, metrics, self._wake
        )
        self.repairs = FixQueue(database, settings, task_queue, repair_pool, metrics, self._wake)
        self._dispatcher = InvestigationDispatcher(
            database, settings, self._stand_in, task_queue, pool, metrics, self._after_look
        )
        task_queue.launch(lambda: self.heartbeat.trouble is not None)
        self.rollback_queue.start()
        self.repairs.start()
        maintenance = Maintenance(database, settings, task_queue, pool, self._limiter, metrics)
        self._routines = (self._dispatcher.routine, self.heartbeat.takeover, maintenance.retention, maintenance.gauges)
        for routine in self._routines:
            routine.start()
        for relay in self._couriers:
            relay.start()

    def accept_change(self, change: Change, timed: bool) -> bool:
        """Whether it is new. `timed` is false where its time is only that of its arrival."""
        with self.database.writing() as connection:
            if (not timed and changes.is_retry(connection, change)) or not changes.add_change(connection, change):
                return False
            for incident_id in changes.incidents_after(connection, change):
                schedule.wish(connection, incident_id, datetime.now(UTC))
        return True

    def _wake(self) -> None:
        self._dispatcher.routine.wake()
        for relay in self._couriers:
            relay.wake()

    def _after_look(self, incident_id: str, number: int) -> None:
        self.rollback_queue.follow_report(incident_id)
        self._wake()
        self.enrichment_queue.follow_report(incident_id, number)
        self.repairs.follow_report(incident_id, number)
