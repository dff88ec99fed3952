"""Feedback. Each entry is kept, and an incident's latest one counts."""

from collections.abc import Collection

import sqlalchemy as sa

from investigator.domain.feedback import StoredFeedback
from investigator.infra.db.conclusions import name_key
from investigator.infra.db.schema import feedback, incidents


def add_review(connection: sa.Connection, review: StoredFeedback) -> None:
    words = " ".join((str(review.service or ""), review.cause, review.fix))
    row = {"incident_id": review.incident_id, "rating": review.rating, "words": words}
    row["blamed"] = name_key(review.claim.service.name) if review.claim.service else ""
    connection.execute(sa.insert(feedback).values(**row, body=review))


def reviews_of(connection: sa.Connection, incident_id: str) -> list[StoredFeedback]:
    """Oldest first."""
    query = sa.select(feedback.c.body).where(feedback.c.incident_id == incident_id).order_by(feedback.c.id)
    return list(connection.scalars(query))


def latest_reviews(
    connection: sa.Connection, limit: int | None, of: Collection[str] | None = None
) -> list[StoredFeedback]:
    """One for each incident that was not merged into another, newest first."""
    latest = sa.select(sa.func.max(feedback.c.id)).group_by(feedback.c.incident_id)
    latest = latest if of is None else latest.where(feedback.c.incident_id.in_(of))
    query = sa.select(feedback.c.body).join(incidents).where(incidents.c.merged_into.is_(None))
    query = query.where(feedback.c.id.in_(latest.correlate(None))).order_by(feedback.c.id.desc()).limit(limit)
    return list(connection.scalars(query))


def newest(connection: sa.Connection) -> int:
    """It grows with each entry."""
    return connection.scalar(sa.select(sa.func.max(feedback.c.id))) or 0


def carry_over(connection: sa.Connection, merged: Collection[str], into: str) -> None:
    """What people wrote of a merged incident is now said of the one that took its alerts."""
    for entry in connection.execute(sa.select(feedback).where(feedback.c.incident_id.in_(merged))).all():
        body = entry.body.model_copy(update={"incident_id": into, "revision": None})
        connection.execute(sa.update(feedback).where(feedback.c.id == entry.id).values(incident_id=into, body=body))
