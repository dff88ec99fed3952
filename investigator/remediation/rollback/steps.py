"""The side effects of a request. Each may be repeated, or run by two replicas at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from connectors.core.errors import SourceError
from connectors.core.telemetry.queries import Window
from connectors.kubernetes.target import RollbackTarget, StaleTarget
from investigator.analysis.gather.rule_sources import rule_sources
from investigator.domain.rollback import SERVICE, Rollback
from investigator.domain.settings import Settings
from investigator.infra.db import incidents, rollbacks
from investigator.infra.db.database import Database
from investigator.remediation.rollback.conditions import obstacle
from investigator.remediation.rollback.decisions import expire_if_late
from investigator.remediation.rollback.recovery import check_symptom
from investigator.remediation.rollback.writer import RollbackWriter

_UNSURE = "An attempt may have gone through, so see `kubectl rollout history`"


@dataclass(frozen=True)
class RollbackSteps:
    database: Database
    settings: Settings
    roll_back: Callable[[RollbackTarget, str], object]  # Acts once for a request id. Raises StaleTarget or SourceError.

    def get(self, rollback_id: str) -> Rollback:
        with self.database.reading() as connection:
            return RollbackWriter(connection, self.settings).get(rollback_id)

    def expire(self, rollback_id: str) -> None:
        with self._changing(rollback_id) as (writer, rollback):
            expire_if_late(writer, rollback)

    def act(self, rollback_id: str) -> None:
        with self._changing(rollback_id) as (writer, rollback):
            cleared = _cleared(writer, rollback)
        if cleared.state != "acting" or cleared.action.target is None:
            return
        error: StaleTarget | SourceError | None = None
        try:
            self.roll_back(cleared.action.target, rollback_id)
        except (StaleTarget, SourceError) as raised:
            error = raised
        with self._changing(rollback_id) as (writer, rollback):
            if error is None and rollback.state != "rolled_back":
                done = rollback.model_copy(update={"rolled_back_at": writer.now})
                deadline = writer.after(self.settings.rollback.recover_within_seconds)
                writer.move(done, "roll_back", "rolled_back", deadline=deadline, recovery="checking")
            elif error and rollback.state == "acting":
                _not_done(writer, rollback, error)

    def check(self, rollback_id: str) -> None:
        rollback = self.get(rollback_id)
        if rollback.rolled_back_at is None or rollback.recovery != "checking":
            return
        with self.database.reading() as connection:
            alerts = incidents.alerts_of(connection, incidents.survivor_of(connection, rollback.incident_id))
        now = datetime.now(UTC)
        quiet = Window(start=now - timedelta(seconds=self.settings.rollback.quiet_seconds), end=now)
        with rule_sources(self.settings) as sources:
            cluster = self.settings.kubernetes.cluster if self.settings.kubernetes else ""
            seen = check_symptom(alerts, sources, rollback.rolled_back_at, quiet, cluster)
        with self._changing(rollback_id) as (writer, rollback):
            if rollback.recovery != "checking":
                return
            if seen.recovery == "recovered" or writer.is_late(rollback):
                writer.move(rollback, "check", "rolled_back", seen.reason, recovery=seen.recovery)
            else:
                rollbacks.save(writer.connection, rollback.model_copy(update={"reason": writer.fit(seen.reason)}))

    @contextmanager
    def _changing(self, rollback_id: str) -> Iterator[tuple[RollbackWriter, Rollback]]:
        with self.database.writing() as connection:
            writer = RollbackWriter(connection, self.settings)
            yield writer, writer.get(rollback_id)


def _cleared(writer: RollbackWriter, rollback: Rollback) -> Rollback:
    """Before each attempt. The intent is stored first, so that a crash leaves a trace of it."""
    if rollback.state not in ("approved", "acting"):
        return rollback
    reason = obstacle(writer.connection, rollback, writer.settings)
    late = "the approval could not be acted on in time" if writer.is_late(rollback) else None
    if rollback.state == "acting":
        if not (reason or late):
            return rollback
        told = ". ".join(filter(None, (reason or late, rollback.reason, _UNSURE)))
        return writer.move(rollback, "roll_back", "failed", told)
    if late:
        return writer.move(rollback, "expire", "expired", late)
    if reason:
        return writer.move(rollback, "roll_back", "void", reason)
    return writer.move(rollback, "roll_back", "acting", deadline=rollback.deadline)


def _not_done(writer: RollbackWriter, rollback: Rollback, error: StaleTarget | SourceError) -> None:
    if isinstance(error, StaleTarget):
        writer.move(rollback, "roll_back", "void", str(error))
    elif (reason := writer.fit(f"Kubernetes {error}")) != rollback.reason:
        rollbacks.save(writer.connection, rollback.model_copy(update={"reason": reason}))
        writer.record(rollback, SERVICE, "roll_back", "retrying", reason)
