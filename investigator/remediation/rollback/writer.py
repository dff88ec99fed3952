"""Changing a request. The new state, its audit entry and its message are stored together or not at all."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from investigator.domain import wording
from investigator.domain.rollback import SERVICE, AuditEvent, Recovery, Rollback, State
from investigator.domain.settings import Settings
from investigator.incidents.notify.writer import OutboxWriter
from investigator.infra.db import rollbacks


@dataclass(frozen=True)
class RollbackWriter:
    connection: sa.Connection  # From `Database.writing`, so that what was read still holds.
    settings: Settings
    now: datetime = field(default_factory=lambda: datetime.now(UTC))

    def get(self, rollback_id: str) -> Rollback:
        rollback = rollbacks.get_rollback(self.connection, rollback_id)
        assert rollback is not None
        return rollback

    def after(self, seconds: float) -> datetime:
        return self.now + timedelta(seconds=seconds)

    def is_late(self, rollback: Rollback) -> bool:
        return rollback.deadline is not None and self.now >= rollback.deadline

    def move(
        self,
        rollback: Rollback,
        what: str,
        state: State,
        reason: str | None = None,
        *,
        deadline: datetime | None = None,
        recovery: Recovery | None = None,
        who: str = SERVICE,
    ) -> Rollback:
        update = {"state": state, "reason": self.fit(reason), "deadline": deadline, "recovery": recovery}
        moved = rollback.model_copy(update=update)
        rollbacks.save(self.connection, moved)
        self.record(moved, who, what, recovery if recovery and recovery != "checking" else state, reason)
        OutboxWriter(self.connection, self.settings, self.now).rollback_changed(moved)
        return moved

    def record(self, rollback: Rollback, who: str, what: str, outcome: str, detail: str | None) -> None:
        event = AuditEvent(time=self.now, who=who, what=what, outcome=outcome, detail=self.fit(detail))
        rollbacks.add_event(self.connection, rollback.id, event)

    def fit(self, text: str | None) -> str | None:
        """Notes and the errors of sources are untrusted text."""
        return wording.one_line(self.settings.masker.text(text), 2000) if text else None
