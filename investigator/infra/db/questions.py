"""What people asked about an incident in its thread."""

from datetime import datetime
from typing import cast

import sqlalchemy as sa

from investigator.infra.db.schema import questions


def add_question(connection: sa.Connection, incident_id: str, by: str, text: str, now: datetime) -> int:
    latest = sa.select(sa.func.max(questions.c.number)).where(questions.c.incident_id == incident_id)
    number = int(connection.scalar(latest) or 0) + 1
    connection.execute(
        sa.insert(questions).values(incident_id=incident_id, number=number, time=now, asked_by=by, text=text)
    )
    return number


def unanswered(connection: sa.Connection, incident_id: str, number: int) -> str | None:
    return cast(str | None, connection.scalar(sa.select(questions.c.text).where(*_open(incident_id, number))))


def mark_answered(connection: sa.Connection, incident_id: str, number: int, now: datetime) -> bool:
    """False if it was already."""
    update = sa.update(questions).where(*_open(incident_id, number))
    return connection.execute(update.values(answered_at=now)).rowcount == 1


def _open(incident_id: str, number: int) -> tuple[sa.ColumnElement[bool], ...]:
    return questions.c.incident_id == incident_id, questions.c.number == number, questions.c.answered_at.is_(None)
