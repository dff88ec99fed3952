"""A model's enrichment of a revision. It is appended once, and nothing that the revision said changes."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from investigator.domain.report import Report
from investigator.infra.db.schema import revisions


@dataclass(frozen=True)
class EnrichedRevision:
    number: int
    time: datetime
    report: Report


def latest_enriched(connection: sa.Connection, incident_id: str, up_to: int) -> EnrichedRevision | None:
    query = sa.select(*revisions.c["number", "consulted_at", "report"]).order_by(revisions.c.number.desc()).limit(1)
    query = query.where(revisions.c.incident_id == incident_id, revisions.c.number <= up_to)
    row = connection.execute(query.where(revisions.c.consulted_at.is_not(None))).first()
    return EnrichedRevision(*row) if row else None


def append(connection: sa.Connection, incident_id: str, enriched: EnrichedRevision, recording: bytes) -> bool:
    """False if another replica was first, or retention has taken the recording meanwhile."""
    update = sa.update(revisions).where(revisions.c.incident_id == incident_id, revisions.c.number == enriched.number)
    update = update.where(revisions.c.consulted_at.is_(None), revisions.c.recording.is_not(None))
    added = {"consulted_at": enriched.time, "report": enriched.report, "recording": recording}
    return connection.execute(update.values(added)).rowcount == 1
