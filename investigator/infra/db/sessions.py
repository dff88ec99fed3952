"""Who is signed in to the pages."""

from datetime import datetime

import sqlalchemy as sa

from investigator.infra.db.schema import sessions


def start_session(connection: sa.Connection, session_id: str, expires_at: datetime) -> None:
    connection.execute(sa.insert(sessions).values(id=session_id, expires_at=expires_at))


def is_active(connection: sa.Connection, session_id: str, now: datetime) -> bool:
    return bool(
        connection.scalar(sa.select(sa.exists().where(sessions.c.id == session_id, sessions.c.expires_at > now)))
    )


def end_session(connection: sa.Connection, session_id: str) -> None:
    connection.execute(sa.delete(sessions).where(sessions.c.id == session_id))


def end_all_sessions(connection: sa.Connection) -> None:
    connection.execute(sa.delete(sessions))
