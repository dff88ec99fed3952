"""The changes that deploy pipelines posted."""

import hashlib
from datetime import timedelta

import sqlalchemy as sa

from connectors.core.errors import SourceError
from connectors.core.telemetry.changes import Change
from connectors.core.telemetry.queries import Window
from investigator.domain.change_verdict import LOOKBACK
from investigator.infra.db.database import Database
from investigator.infra.db.schema import changes, incidents

_MOST_CHANGES = 10_000
_RETRY_WITHIN = timedelta(minutes=5)
_MOST_INCIDENTS = 20  # Incidents whose alerts never resolve pile up, and one change must not reinvestigate all.


class PostedChanges:
    name = "changes"

    def __init__(self, database: Database) -> None:
        self._database = database

    def changes(self, window: Window) -> list[Change]:
        """Oldest first. Raises SourceError."""
        try:
            return self._database.read(_within, window)
        except (sa.exc.DBAPIError, sa.exc.TimeoutError):
            raise SourceError("the database of posted changes did not answer", retry=True, down=True) from None


def add_change(connection: sa.Connection, change: Change) -> bool:
    """Whether it is new."""
    body = change.model_dump_json(exclude_defaults=True)  # So that a field added later leaves the digest alone.
    digest = hashlib.sha256(body.encode()).hexdigest()
    if connection.scalar(sa.select(sa.exists().where(changes.c.digest == digest))):
        return False
    connection.execute(sa.insert(changes).values(digest=digest, time=change.time, body=body))
    return True


def is_retry(connection: sa.Connection, change: Change) -> bool:
    """For a change that came with no time: whether the service's last change, moments ago, was the same one."""
    recent = _within(connection, Window(start=change.time - _RETRY_WITHIN, end=change.time))
    last = next((earlier for earlier in reversed(recent) if earlier.subject == change.subject), None)
    return last is not None and last.model_copy(update={"time": change.time}) == change


def incidents_after(connection: sa.Connection, change: Change) -> list[str]:
    """The open incidents that the change may have brought about, newest first."""
    after = incidents.c.started_at.between(change.time, change.time + LOOKBACK)
    query = sa.select(incidents.c.id).where(incidents.c.closed_at.is_(None), after)
    return list(connection.scalars(query.order_by(incidents.c.number.desc()).limit(_MOST_INCIDENTS)))


def _within(connection: sa.Connection, window: Window) -> list[Change]:
    query = sa.select(changes.c.body).where(changes.c.time.between(window.start, window.end))
    newest = connection.scalars(query.order_by(changes.c.time.desc(), changes.c.digest).limit(_MOST_CHANGES)).all()
    return [Change.model_validate_json(body) for body in reversed(newest)]
