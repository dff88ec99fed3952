"""Looks on the durable queue: handing out those that are due, and seeing each to its revision."""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from investigator.domain import wording
from investigator.domain.time_limit import is_hopeless
from investigator.notify.notices import Notices
from investigator.observe.account import Account
from investigator.observe.metrics import Metrics
from investigator.settings import Settings
from investigator.store import agenda, looks
from investigator.store.database import Database
from investigator.worker.durable import Durable, Interrupted, Kind
from investigator.worker.job import Failure, Look
from investigator.worker.pool import Pool
from investigator.worker.routine import Routine

_log = logging.getLogger(__name__)

_LOOKS = Kind("looks", "look", "take_look")
_POLL_SECONDS = 0.25
_HAND_OVER_SECONDS = 0.03
_ATTEMPTS = 3
_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1, 30


class Lookout:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        stand_in: Path | None,
        durable: Durable,
        pool: Pool,
        metrics: Metrics,
        after_look: Callable[[str, int], None],
    ) -> None:
        self._database, self._settings, self._stand_in = database, settings, stand_in
        self._durable, self._pool, self._metrics, self._after_look = durable, pool, metrics, after_look
        self.routine = Routine("dispatcher", self._hand_out)
        durable.register(_LOOKS, self._take_look, settings.workers, poll_seconds=1)

    def _hand_out(self) -> float:
        """Only as many as this replica has room for, so that an urgent one never waits behind a line of others."""
        if not (idle := self._pool.idle):
            return _POLL_SECONDS
        with self._database.reading() as connection:
            unclaimed = agenda.unclaimed(connection)
            due = idle > unclaimed and agenda.due(connection, datetime.now(UTC), 1)
        if due:
            with self._database.writing() as connection:
                now = datetime.now(UTC)
                for incident_id in agenda.due(connection, now, max(0, idle - agenda.unclaimed(connection))):
                    self._durable.enqueue(
                        connection, _LOOKS, incident_id, agenda.hand_out(connection, incident_id, now)
                    )
        if due or unclaimed:
            self._durable.wake(_LOOKS)
        return _HAND_OVER_SECONDS if due else _POLL_SECONDS

    def _take_look(self, incident_id: str, number: int) -> None:
        """Ends only with a revision stored, or with the service."""
        look, attempts, outages = Look(incident_id, number, self._settings, self._stand_in), 0, 0
        about = {"incident": incident_id, "look": number}
        while isinstance(result := self._pool.run(look), Failure):
            if self._durable.stopping.is_set():
                raise Interrupted
            if result.stuck and not is_hopeless(look.stuck):
                _log.warning("Incident %s: look %d starts over: %s", incident_id, number, result.reason, extra=about)
                look = replace(look, stuck=(*look.stuck, result.stuck))
                continue
            attempts, outages = attempts + (not result.passing), outages + result.passing
            told = self._settings.masker.text(result.traceback or result.reason)
            _log.error("Incident %s: look %d failed: %s", incident_id, number, told, extra=about)
            if attempts >= _ATTEMPTS or result.stuck:
                self._give_up(look, result)
                break
            # Ever more seldom: on a disk with room for small writes only, each try asks the sources again.
            if self._durable.stopping.wait(min(outages, _LONGEST_RETRY_SECONDS) if result.passing else _RETRY_SECONDS):
                raise Interrupted
        else:
            self._tell_of(look, result)
        self._after_look(incident_id, number)
        self._durable.patiently(lambda: self._finish(look))
        self.routine.wake()

    def _tell_of(self, look: Look, account: Account) -> None:
        self._metrics.look(account)
        if account.verdict:
            told = {"verdict": account.verdict, "seconds": round(account.seconds, 3), "trace_id": account.trace_id}
            about = {"incident": look.incident_id, "look": look.number, **told}
            _log.info("Incident %s: look %d is done", look.incident_id, look.number, extra=about)

    def _give_up(self, look: Look, failure: Failure) -> None:
        reason = wording.one_line(self._settings.masker.text(failure.reason), 500).encode(errors="replace").decode()

        def store() -> None:
            with self._database.writing() as connection:
                if not looks.has_revision(connection, look.incident_id, look.number):
                    looks.add_failed_revision(connection, look.incident_id, look.number, reason)
                    Notices(connection, self._settings).failed(look.incident_id)

        self._durable.patiently(store)
        self._metrics.look_failed()

    def _finish(self, look: Look) -> None:
        with self._database.writing() as connection:
            agenda.finished(connection, look.incident_id)
