"""Patches on the durable queue. They have processes of their own, so no test suite can hold up a report."""

import hashlib
import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

from connectors.git.repository import GitError
from connectors.github.events import Run
from investigator.domain import wording
from investigator.domain.fix import Fix, Repair, Task
from investigator.notify.notices import Notices
from investigator.observe.metrics import Metrics
from investigator.settings import Settings
from investigator.source.repositories import projects_in
from investigator.store import incidents, repairs
from investigator.store.database import Database
from investigator.worker.durable import Durable, Interrupted, Kind
from investigator.worker.job import Failure, Mending
from investigator.worker.pool import LOOK_SECONDS, Pool
from investigator.worker.warden import Warden

_log = logging.getLogger(__name__)

_REPAIRS = Kind("repairs", "repair", "find_patch")
_PULL_REQUESTS = Kind("pull_requests", "pull_request", "open_pull_request")  # Apart, since a person is waiting.
_POLL_SECONDS, _IDLE_POLL_SECONDS = 1, 60
_RETRY_SECONDS = 5

Approval = tuple[Literal["accepted", "repeated", "refused"], str]


def pool_for_repairs(settings: Settings, warden: Warden) -> Pool:
    """A command that began just before the limit may still run to its own."""
    return Pool(2, warden, on_demand=True, seconds=settings.fix.seconds + settings.fix.sandbox.seconds + LOOK_SECONDS)


class Repairs:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        durable: Durable,
        pool: Pool,
        metrics: Metrics,
        wake: Callable[[], None],
    ) -> None:
        self._database, self._settings, self._durable = database, settings, durable
        self._pool, self._metrics, self._wake = pool, metrics, wake
        for kind in (_REPAIRS, _PULL_REQUESTS):
            durable.register(kind, self._take_turn, 1, _POLL_SECONDS if settings.repositories else _IDLE_POLL_SECONDS)

    def start(self) -> None:
        """A first fetch takes longer than a report may wait."""
        if any(each.url for each in self._settings.repositories.values()):
            threading.Thread(target=self._fetch_all, daemon=True).start()

    def follow_report(self, incident_id: str, number: int) -> None:
        """From the step of a look, once its report is stored. One fault gets one repair, however many looks find it."""

        def begin() -> None:
            with self._database.reading() as connection:
                report = incidents.get_report(connection, incident_id, number)
            code = report.code if report and report.verdict == "root_cause" else None
            own = code and self._settings.repositories.get(code.repository)
            if code and own and (code.suspect or own.reproduce or (code.place and self._settings.model)):
                self._begin(
                    f"{incident_id} {code.service} {code.commit}", code.repository, Task(code=code), incident_id
                )

        if self._settings.repositories and self._settings.fix.automatic:
            self._durable.patiently(begin)

    def follow_run(self, run: Run) -> str | None:
        """The repair's id, or None if the settings have no test command for its repository."""
        name = run.repository.full_name.lower()
        tested = (each for each in projects_in(self._settings) if each.own.test)
        project = next((each for each in tested if (each.on_github or "").lower() == name), None)
        return self._begin(f"{name} {run.id} {run.run_attempt}", project.name, Task(run=run)) if project else None

    def approve(self, repair_id: str, by: str) -> Approval | None:
        """None if there is no such repair. The approval and its work are stored in one transaction."""
        with self._database.writing() as connection:
            if (repair := repairs.get_repair(connection, repair_id)) is None:
                return None
            if repair.state in ("opening", "opened"):
                return "repeated", f"{repair.approved_by or 'A setting'} has approved it already."
            if not repair.awaits_approval:
                return "refused", "There is no patch to open."
            if self._settings.shadow or self._settings.github is None:
                return (
                    "refused",
                    "Nothing is posted in shadow mode." if self._settings.shadow else "Set github.token first.",
                )
            repairs.advance(connection, repair, state="opening", approved_by=by, error=None)
            self._durable.enqueue(connection, _PULL_REQUESTS, repair.id, repair.turn + 1)
        self._durable.wake(_PULL_REQUESTS)
        return "accepted", "The draft pull request is being opened."

    def _begin(self, key: str, repository: str, task: Task, incident_id: str | None = None) -> str:
        id = f"fix-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
        repair = Repair(id=id, created_at=datetime.now(UTC), repository=repository, incident_id=incident_id, task=task)
        with self._database.writing() as connection:
            if (known := repairs.get_repair(connection, id)) is None:
                repairs.add(connection, repair)
                self._durable.enqueue(connection, _REPAIRS, id, repair.turn)
            elif known.state == "done" and known.error and not known.approved_by:  # What failed gets another try.
                repairs.advance(connection, known, state="working", error=None)
                self._durable.enqueue(connection, _REPAIRS, id, known.turn + 1)
        self._durable.wake(_REPAIRS)
        return id

    def _take_turn(self, repair_id: str, turn: int) -> None:
        while isinstance(result := self._pool.run(Mending(repair_id, turn, self._settings, None)), Failure):
            if self._durable.stopping.wait(_RETRY_SECONDS * result.passing):
                raise Interrupted
            if not result.passing:
                self._give_up(repair_id, turn, result)
                break
        else:
            self._metrics.look(result)
        self._wake()

    def _give_up(self, repair_id: str, turn: int, failure: Failure) -> None:
        def record() -> None:
            with self._database.reading() as connection:
                repair = repairs.get_repair(connection, repair_id)
            if repair and repair.turn == turn:
                reason = failure.refusal or "the service failed; see its log"
                end_turn(self._database, self._settings, repair, repair.fix, reason)

        told = failure.refusal or failure.traceback or failure.reason
        _log.error("Repair %s failed: %s", repair_id, self._settings.masker.text(told))
        self._durable.patiently(record)

    def _fetch_all(self) -> None:
        for project in projects_in(self._settings):
            try:
                project.refresh(project.open())
            except GitError as error:
                _log.warning(
                    "The repository %s was not fetched: %s", project.name, self._settings.masker.text(str(error))
                )


def end_turn(database: Database, settings: Settings, repair: Repair, fix: Fix | None, error: str | None) -> None:
    state, error = (
        "opened" if fix and fix.pull_request else "done",
        error and wording.one_line(settings.masker.text(error), 500),
    )
    with database.writing() as connection:
        if moved := repairs.advance(connection, repair, state=state, fix=fix, error=error):
            Notices(connection, settings).repair_moved(moved)
