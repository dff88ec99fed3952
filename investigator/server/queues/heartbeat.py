"""This replica's heartbeat, and taking over the work of those that have none."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress

import sqlalchemy as sa

from investigator.domain import wording
from investigator.infra.db import replicas, schema
from investigator.infra.db.database import OUTAGES, Database, error_message
from investigator.infra.observability.metrics import ServiceMetrics
from investigator.infra.periodic import PeriodicTask
from investigator.server.queues.task_queue import TaskQueue

_log = logging.getLogger(__name__)

_LONGEST_BEAT_SECONDS = 2
# Any commit counts, so a heartbeat that only waits behind other writes is no outage.
_STALLED_SECONDS = _LONGEST_BEAT_SECONDS + 3
_MISSING_FILE_SECONDS = 30


class SilenceTracker:
    """A replica is silent once its count has stood still for so long, by this one's own clock."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._seen: dict[str, tuple[int, float]] = {}

    def silent(self, beats: Mapping[str, int], now: float) -> set[str]:
        last = self._seen
        self._seen = {
            name: last[name] if name in last and last[name][0] == count else (count, now)
            for name, count in beats.items()
        }
        return {name for name, (_, since) in self._seen.items() if now - since >= self._seconds}

    def restart(self) -> None:
        """No one could beat while the database was away."""
        self._seen = {}


class Heartbeat:
    def __init__(
        self, database: Database, task_queue: TaskQueue, metrics: ServiceMetrics, takeover_seconds: float
    ) -> None:
        self._database, self._task_queue, self._metrics, self._seconds = database, task_queue, metrics, takeover_seconds
        self._silence, self._alive = SilenceTracker(takeover_seconds), {task_queue.replica}
        self._period, self._requeued_at = min(takeover_seconds / 4, _LONGEST_BEAT_SECONDS), time.monotonic()
        self.outage: str | None = None  # Why the database takes no writes.
        self.needs_restart = False
        self.beating = PeriodicTask("heartbeat", self._beat_periodically)
        self.takeover = PeriodicTask("takeover", self._take_over)  # Apart: DBOS waits out an outage inside its calls.

    @property
    def takes_writes(self) -> bool:
        """A write that waits for a lock, or for a server that hangs, fails late or never."""
        return self.outage is None and time.monotonic() - self._database.last_commit < _STALLED_SECONDS

    def beat(self) -> None:
        with self._database.writing() as connection:
            for table in (schema.alerts, schema.incidents):  # It waits, as a webhook would, while one is locked.
                connection.execute(sa.delete(table).where(sa.false()))
            replicas.beat(connection, self._task_queue.replica)
            beats = replicas.beats(connection)
            replicas.remove(connection, silent := self._silence.silent(beats, time.monotonic()))
        self._alive, self._last_beat = beats.keys() - silent, time.monotonic()

    def leave(self) -> None:
        """The others then take what is left of its work at once."""
        with suppress(*OUTAGES), self._database.writing() as connection:
            replicas.remove(connection, [self._task_queue.replica])

    def _beat_periodically(self) -> float:
        try:
            self.beat()
        except OUTAGES as error:
            if self.outage is None:
                _log.error("The database is not available: %s", error_message(error))
            self.outage = error_message(error)
            self._silence.restart()
            if not self.needs_restart and self._is_gone():
                _log.error("The database was emptied or replaced, so the service starts again")
                self.needs_restart = True
            return self._period / 4
        if self.outage:
            _log.info("The database is back")
        self.outage = None
        self._metrics.set_gauge("replicas", len(self._alive))
        return self._period

    def _is_gone(self) -> bool:
        """Whether it will not come back as it was. A file gets some time, in case it was only moved."""
        if self._database.is_sqlite:
            return self._database.is_lost and time.monotonic() - self._last_beat >= _MISSING_FILE_SECONDS
        with self._database.reading() as connection:
            return not sa.inspect(connection).has_table(schema.replicas.name)

    def _take_over(self) -> float:
        if self.outage:
            return self._period
        # In this order: a replica beats before it takes any work.
        owners = self._task_queue.owners() - {self._task_queue.replica}
        dead = owners - self._database.read(replicas.beats).keys()
        if taken := self._task_queue.take_over(dead):
            _log.warning("Took over %s from %s", wording.counted(taken, "task"), ", ".join(sorted(dead)))
            self._metrics.takeovers.add(taken)
        if time.monotonic() - self._requeued_at >= self._seconds:
            self._requeued_at = time.monotonic()
            if requeued := self._task_queue.requeue_dropped():
                _log.warning("Queued %s again, which an outage had cut short", wording.counted(requeued, "task"))
        return self._period
