"""The service behind the routes: it stores alerts, and has DBOS see each look through, across restarts."""

import logging
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from connectors.core.changes import Change
from investigator.domain import wording
from investigator.domain.alert import Delivery
from investigator.intake.linking import link
from investigator.notify.carriers import carriers
from investigator.notify.courier import Courier, drop_unsent
from investigator.notify.notices import Notices
from investigator.settings import Settings
from investigator.store import changes, looks, notes
from investigator.store.database import Database
from investigator.worker.durable import (
    APPLICATION_VERSION,
    DATABASE_OUTAGES,
    OUTAGE_RETRY_SECONDS,
    Interrupted,
    enqueue_options,
)
from investigator.worker.job import Failure, Look
from investigator.worker.pool import Pool
from investigator.worker.remedies import Remedies
from investigator.worker.responses import Responses

_log = logging.getLogger(__name__)

_QUEUE, _WORKFLOW = "looks", "look"  # Stored with unfinished work, so they cannot change.

_FURTHER_LOOK_DELAY_SECONDS = 10  # Alerts come in bursts, and one look can serve a whole burst.
_ATTEMPTS = 3
_RETRY_SECONDS = 1


class Service:
    """One for each process, as DBOS is."""

    def __init__(self, settings: Settings, stand_in: Path | None = None) -> None:
        self.settings = settings
        self.database = Database(settings.database)
        self.database.migrate()
        self._stand_in = stand_in
        self._stopping = threading.Event()
        self._couriers = [Courier(self.database, each) for each in carriers(self.database, settings)]
        self.remedies = Remedies(self.database, settings, self._stopping)
        self.responses = Responses(self.database, settings, self._request_look, self._wake)

    def __enter__(self) -> Self:
        """Raises InputError."""
        self._pool = Pool(self.settings.workers)
        try:
            if self.settings.shadow:
                drop_unsent(self.database)
            with self.database.writing() as connection:
                self.secret = notes.shared_secret(connection)
            self._start_queue()
        except BaseException as error:
            self.__exit__()
            if isinstance(error, sa.exc.DBAPIError):
                raise self.database.unusable(error) from None
            raise
        for courier in self._couriers:
            courier.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._pool.close()  # First, so that a second signal cannot leave a look holding up the exit.
        DBOS.destroy(destroy_registry=True)
        for courier in self._couriers:
            courier.stop()
        self.database.close()

    def _start_queue(self) -> None:
        serializer = DBOSPortableJSONSerializer()
        DBOS(
            config={
                "name": "incident-investigator",
                "system_database_url": self.database.engine.url.render_as_string(hide_password=False),
                "system_database_engine": self.database.engine,
                "application_version": APPLICATION_VERSION,
                "serializer": serializer,
                "enable_otlp": False,
                "use_listen_notify": False,
                "log_level": "WARNING",
            }
        )

        @DBOS.step(name="take_look")
        def take_look(incident_id: str, number: int) -> None:
            self._take_look(incident_id, number)

        @DBOS.workflow(name=_WORKFLOW)
        def look(incident_id: str, number: int) -> None:
            take_look(incident_id, number)

        # Work that is recovered at the launch may queue more at once.
        self._client = DBOSClient(system_database_engine=self.database.engine, serializer=serializer)
        self.remedies.register(self._client)
        # It logs a traceback and then raises, and the caller explains the error better.
        logging.getLogger("dbos").addFilter(lambda record: record.msg != "DBOS failed to launch:")
        DBOS.launch()
        DBOS.register_queue(_QUEUE, worker_concurrency=self.settings.workers, polling_interval_sec=0.25)
        self.remedies.start()

    def accept(self, delivery: Delivery) -> list[str]:
        """Store the alerts and queue their looks in one transaction. Returns their incidents' ids."""
        with self.database.writing() as connection:
            linked = link(connection, delivery, datetime.now(UTC))
            for incident_id in dict.fromkeys((*linked.grown, *linked.closed)):
                self._request_look(connection, incident_id)
            Notices(connection, self.settings).alerts_changed(linked)
        if linked.changed:
            self._wake()
        return linked.incidents

    def accept_change(self, change: Change, timed: bool) -> bool:
        """Whether it is new. `timed` is false where its time is only that of its arrival."""
        with self.database.writing() as connection:
            if (not timed and changes.is_retry(connection, change)) or not changes.add_change(connection, change):
                return False
            for incident_id in changes.incidents_after(connection, change):
                self._request_look(connection, incident_id)
        return True

    def _wake(self) -> None:
        DBOS.wake_queue(_QUEUE)
        for courier in self._couriers:
            courier.wake()

    def _request_look(self, connection: sa.Connection, incident_id: str, at_once: bool = False) -> None:
        if number := looks.request_look(connection, incident_id):
            delay = _FURTHER_LOOK_DELAY_SECONDS if number > 1 and not at_once else 0
            options = enqueue_options(_QUEUE, _WORKFLOW, f"{incident_id}/{number}", delay)
            self._client.enqueue_in_transaction(connection, options, incident_id, number)

    def _take_look(self, incident_id: str, number: int) -> None:
        """Ends only with a revision stored, or with the service. DBOS would never run a step that raised again."""
        look, attempts = Look(incident_id, number, self.settings, self._stand_in), 0
        while failure := self._pool.run(look):
            if self._stopping.is_set():
                raise Interrupted
            attempts += not failure.passing
            told = self.settings.masker.text(failure.traceback or failure.reason)
            _log.error("Incident %s: look %d failed: %s", incident_id, number, told)
            if attempts >= _ATTEMPTS and self._give_up(look, failure):
                break
            if self._stopping.wait(OUTAGE_RETRY_SECONDS if failure.passing else _RETRY_SECONDS):
                raise Interrupted
        else:
            _log.info("Incident %s: look %d is done", incident_id, number)
        self.remedies.follow_report(incident_id)
        for courier in self._couriers:
            courier.wake()

    def _give_up(self, look: Look, failure: Failure) -> bool:
        """Whether the failure could be stored."""
        reason = wording.one_line(self.settings.masker.text(failure.reason), 500).encode(errors="replace").decode()
        try:
            with self.database.writing() as connection:
                if not looks.has_revision(connection, look.incident_id, look.number):
                    looks.add_failed_revision(connection, look.incident_id, look.number, reason)
                    Notices(connection, self.settings).failed(look.incident_id)
        except DATABASE_OUTAGES:
            return False
        return True
