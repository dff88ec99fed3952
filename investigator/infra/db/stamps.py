"""An incident's ETag: a cheap sign of whether it has changed, for pages that poll."""

import hashlib

import sqlalchemy as sa

from investigator.infra.db.schema import (
    alerts,
    feedback,
    fix_jobs,
    incidents,
    investigation_requests,
    revisions,
    rollback_events,
)

_id = sa.bindparam("id", type_=sa.String)
_PARTS = (
    sa.select(sa.func.count()).where(alerts.c.incident_id == _id),
    sa.select(sa.func.count(alerts.c.resolved_at)).where(alerts.c.incident_id == _id),
    sa.select(sa.func.count()).where(revisions.c.incident_id == _id),
    sa.select(sa.func.count(revisions.c.consulted_at)).where(revisions.c.incident_id == _id),
    sa.select(sa.func.coalesce(sa.func.sum(fix_jobs.c.turn + 1), 0)).where(fix_jobs.c.incident_id == _id),
    # Of all incidents, since feedback on another one shows here too.
    *(sa.select(sa.func.max(table.c.id)) for table in (feedback, investigation_requests, rollback_events)),
)
_STAMP = sa.select(incidents, *(part.scalar_subquery() for part in _PARTS)).where(incidents.c.id == _id)


def stamp_of(connection: sa.Connection, incident_id: str) -> str:
    return hashlib.sha256(repr(connection.execute(_STAMP, {"id": incident_id}).first()).encode()).hexdigest()[:24]
