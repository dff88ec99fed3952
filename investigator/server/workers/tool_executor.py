"""The tools, on stored recordings. They run in a process of their own, where they cannot slow the webhook."""

import logging
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from connectors.core.errors import InputError
from investigator.domain import wording
from investigator.domain.settings import Settings
from investigator.infra.db import incidents, revisions
from investigator.infra.db.database import Database
from investigator.server.jobs.models import JobFailure, ToolJob
from investigator.server.limiter.limiter import BackendLimiter
from investigator.server.workers.pool import WorkerPool

if TYPE_CHECKING:
    from investigator.engine.tools.reply import ToolReply

_log = logging.getLogger(__name__)

_MOST_WAITING = 8  # Each holds one of the threads that also serve the pages.
_SECONDS = 120


class Unavailable(Exception):
    """Nothing was wrong with the request."""


class ToolExecutor:
    def __init__(self, database: Database, settings: Settings, limiter: BackendLimiter) -> None:
        self._database, self._settings = database, settings
        self.pool = WorkerPool(1, limiter, on_demand=True, seconds=_SECONDS)
        self._slots = threading.Semaphore(_MOST_WAITING)

    def latest_revision(self, incident_id: str) -> tuple[str, int]:
        """Of the incident that now holds this one's alerts. Raises InputError."""
        with self._database.reading() as connection:
            is_known = incident_id.isprintable() and incidents.get_summary(connection, incident_id)
            survivor = incidents.survivor_of(connection, incident_id) if is_known else None
            number = revisions.latest_report(connection, survivor) if survivor else None
        if survivor is None or number is None:
            name = wording.one_line(incident_id, 80)
            raise InputError(f"incident {name} has no report yet" if survivor else f"there is no incident {name}")
        return survivor, number

    def use(self, incident_id: str, number: int, tool: str, at: str, arguments: Mapping[str, object]) -> "ToolReply":
        """Raises InputError or Unavailable."""
        if not self._slots.acquire(blocking=False):
            raise Unavailable("too many tools are in use at once; try again in a moment")
        try:
            result = self.pool.run(ToolJob(incident_id, number, self._settings, tool, at, arguments))
        finally:
            self._slots.release()
        if not isinstance(result, JobFailure):
            return result
        if result.refusal:
            raise InputError(result.refusal)
        told = self._settings.masker.text(result.traceback or result.reason)
        _log.error("Incident %s: the tool %s failed: %s", incident_id, tool, told)
        raise Unavailable("the tool failed; see the service's log")
