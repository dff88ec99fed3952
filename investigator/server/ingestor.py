"""Storing deliveries. Those that arrive together share one transaction, and so one wait for the disk."""

import logging
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime

import sqlalchemy as sa

from investigator.domain.incident import Urgency
from investigator.domain.settings import Settings
from investigator.incidents.intake.linking import Keyed, Linked, link
from investigator.incidents.notify.writer import OutboxWriter
from investigator.infra.db import schedule
from investigator.infra.db.database import OUTAGES, Database
from investigator.infra.observability.metrics import ServiceMetrics

_log = logging.getLogger(__name__)

_BATCH_ALERTS = 200  # The write lock is held for the whole batch.
_MOST_UNSTORED = 500  # Deliveries in memory, while the database is slow.
_ROOM_FOR_CRITICAL = 2


class Overloaded(Exception):
    """Nothing of the delivery was stored."""


def admit(
    connection: sa.Connection, alerts: Keyed, settings: Settings, now: datetime, will_retry: bool = True
) -> Linked:
    """All that a delivery changes: its alerts, the looks that they call for, and the letters. Raises Overloaded."""
    rules, linked = settings.alerts, link(connection, alerts, now, settings.alerts.ignore)
    urgencies = {key: min(rules.urgency(each.labels) for each in new) for key, new in linked.grown.items()}
    # A delivery that opens no incident is always taken. It brings one look for each incident at most.
    if linked.opened and will_retry:
        room = _ROOM_FOR_CRITICAL if Urgency.CRITICAL in urgencies.values() else 1
        if schedule.waiting(connection) >= room * rules.max_waiting:
            raise Overloaded(f"{rules.max_waiting} incidents wait for a look (alerts.max_waiting)")
    for incident_id, urgency in (dict.fromkeys(linked.closed, Urgency.MINOR) | urgencies).items():
        schedule.wish(connection, incident_id, now, urgency)
    OutboxWriter(connection, settings, now).alerts_changed(linked)
    return linked


@dataclass(frozen=True)
class _Arrival:
    alerts: Keyed
    will_retry: bool
    stored: Future[list[str]] = field(default_factory=Future)


class AlertIngestor:
    def __init__(
        self, database: Database, settings: Settings, metrics: ServiceMetrics, wake: Callable[[], None]
    ) -> None:
        self._database, self._settings, self._metrics, self._wake = database, settings, metrics, wake
        self._arrivals: queue.SimpleQueue[_Arrival] = queue.SimpleQueue()
        threading.Thread(target=self._run, name="reception", daemon=True).start()

    def take(self, alerts: Keyed, will_retry: bool = True) -> Future[list[str]]:
        """The ids of its incidents, once it is stored. A sender that will not retry is never told to."""
        arrival = _Arrival(alerts, will_retry)
        arrival.stored.set_running_or_notify_cancel()  # A sender that hangs up does not take it back.
        if will_retry and self._arrivals.qsize() >= _MOST_UNSTORED:
            arrival.stored.set_exception(Overloaded(f"{_MOST_UNSTORED} deliveries wait for the database"))
        else:
            self._arrivals.put(arrival)
        return arrival.stored

    def _run(self) -> None:
        while True:
            batch = [self._arrivals.get()]
            while not self._arrivals.empty() and sum(len(each.alerts) for each in batch) < _BATCH_ALERTS:
                batch.append(self._arrivals.get())
            self._store(batch)

    def _store(self, batch: Sequence[_Arrival]) -> None:
        try:
            with self._database.writing() as connection:
                now = datetime.now(UTC)
                results = [admit(connection, each.alerts, self._settings, now, each.will_retry) for each in batch]
        except Exception as error:
            for each in batch:
                if len(batch) == 1 or isinstance(error, OUTAGES):
                    each.stored.set_exception(error)
                else:  # One that is refused must not cost the others.
                    self._store([each])
            return
        for each, linked in zip(batch, results, strict=True):
            each.stored.set_result(linked.incidents)
        repeats, ignored = sum(each.repeats for each in results), sum(each.ignored for each in results)
        changed = sum(len(each.alerts) for each in batch) - repeats - ignored
        self._metrics.alerts(changed=changed, repeated=repeats, ignored=ignored)
        self._metrics.incidents(
            opened=sum(len(each.opened) for each in results), merged=sum(len(each.merged) for each in results)
        )
        if any(each.opened or each.closed or each.merged for each in results):  # The rest can wait for a poll.
            self._wake()
