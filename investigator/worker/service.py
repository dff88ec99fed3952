"""The service behind the routes: its parts, and the order in which they start and stop."""

import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from connectors.core.changes import Change
from investigator.notify.carriers import carriers
from investigator.notify.courier import Courier, drop_unsent
from investigator.observe.metrics import Metrics
from investigator.settings import Settings
from investigator.store import agenda, changes, notes
from investigator.store.database import Database
from investigator.worker.backends import backends_of
from investigator.worker.counsel import Counsel, pool_for
from investigator.worker.durable import Durable
from investigator.worker.lookout import Lookout
from investigator.worker.pool import Pool
from investigator.worker.pulse import Pulse
from investigator.worker.reading_room import ReadingRoom
from investigator.worker.reception import Reception
from investigator.worker.remedies import Remedies
from investigator.worker.repairs import Repairs, pool_for_repairs
from investigator.worker.responses import Responses
from investigator.worker.upkeep import Upkeep
from investigator.worker.warden import Warden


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
        ways_out, backends = list(carriers(self.database, settings)), backends_of(settings).values()
        self.metrics = Metrics([each.name for each in backends], [each.name for each in ways_out])
        self._warden, self._durable = Warden(backends, self.metrics), Durable(self.database)
        self._couriers = [Courier(self.database, each, self.metrics) for each in ways_out]
        self.pulse = Pulse(self.database, self._durable, self.metrics, settings.takeover_seconds)
        self.reception = Reception(self.database, settings, self.metrics, self._wake)
        self.responses = Responses(self.database, settings, self._wake)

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
            seconds = 0 if self.pulse.trouble else self.settings.drain_seconds  # Nothing could be stored.
            end = time.monotonic() + seconds
            for routine in self._routines:
                routine.stop()
            self._durable.close(seconds)
            for courier in self._couriers:
                courier.finish(end - time.monotonic())

    def _start(self, started: ExitStack) -> None:
        """What it pushes runs last to first."""
        database, settings, durable, metrics = self.database, self.settings, self._durable, self.metrics
        started.callback(database.close)
        for courier in self._couriers:
            started.callback(courier.stop)
        started.callback(self.pulse.leave)
        started.callback(self.pulse.heart.stop)
        started.callback(durable.close, 0)
        pool = Pool(settings.workers, self._warden)
        started.callback(pool.close)
        self.reading_room = ReadingRoom(database, settings, self._warden)
        started.callback(self.reading_room.pool.close)
        counsel_pool = pool_for(settings.model, self._warden)
        started.callback(counsel_pool.close)
        repair_pool = pool_for_repairs(settings, self._warden)
        started.callback(repair_pool.close)
        started.callback(durable.stopping.set)
        if settings.shadow:
            drop_unsent(database)
        with database.writing() as connection:
            self.secret = notes.shared_secret(connection)
        self.pulse.beat()
        self.pulse.heart.start()
        durable.open()
        self.remedies = Remedies(database, settings, durable)
        self.counsel = Counsel(database, settings, self._stand_in, durable, counsel_pool, metrics, self._wake)
        self.repairs = Repairs(database, settings, durable, repair_pool, metrics, self._wake)
        self._lookout = Lookout(database, settings, self._stand_in, durable, pool, metrics, self._after_look)
        durable.launch(lambda: self.pulse.trouble is not None)
        self.remedies.start()
        self.repairs.start()
        upkeep = Upkeep(database, settings, durable, pool, self._warden, metrics)
        self._routines = (self._lookout.routine, self.pulse.takeover, upkeep.retention, upkeep.gauges)
        for routine in self._routines:
            routine.start()
        for courier in self._couriers:
            courier.start()

    def accept_change(self, change: Change, timed: bool) -> bool:
        """Whether it is new. `timed` is false where its time is only that of its arrival."""
        with self.database.writing() as connection:
            if (not timed and changes.is_retry(connection, change)) or not changes.add_change(connection, change):
                return False
            for incident_id in changes.incidents_after(connection, change):
                agenda.wish(connection, incident_id, datetime.now(UTC))
        return True

    def _wake(self) -> None:
        self._lookout.routine.wake()
        for courier in self._couriers:
            courier.wake()

    def _after_look(self, incident_id: str, number: int) -> None:
        self.remedies.follow_report(incident_id)
        self._wake()
        self.counsel.follow_report(incident_id, number)
        self.repairs.follow_report(incident_id, number)
