"""Reading incidents."""

import json
import re
from collections.abc import Iterator
from typing import Any, cast

import sqlalchemy as sa

from investigator.domain.alert import Alert
from investigator.domain.incident import Incident, IncidentFilter, IncidentSummary, Revision
from investigator.domain.report import Report
from investigator.domain.visuals import Visuals
from investigator.infra.db.schema import alerts, conclusions, feedback, incidents, revisions, visuals

_latest_verdict = (
    sa.select(revisions.c.verdict)
    .where(revisions.c.incident_id == incidents.c.id, revisions.c.verdict.is_not(None))
    .order_by(revisions.c.number.desc())
    .limit(1)
    .scalar_subquery()
)
_latest_rating = (
    sa.select(sa.case((feedback.c.blamed == sa.func.coalesce(conclusions.c.blamed, ""), feedback.c.rating)))
    .where(feedback.c.incident_id == incidents.c.id)
    .order_by(feedback.c.id.desc())
    .limit(1)
    .scalar_subquery()
)
_summaries = sa.select(
    incidents,
    sa.case((incidents.c.closed_at.is_(None), "open"), else_="closed").label("status"),
    _latest_verdict.label("verdict"),
    _latest_rating.label("rating"),
    conclusions.c.cause,
).outerjoin(conclusions)
_MOST_WORDS = 8


def list_incidents(
    connection: sa.Connection, limit: int | None, before: str | None = None, search: IncidentFilter | None = None
) -> list[IncidentSummary]:
    """Newest first, without those merged into another. `before` is the id at which the previous page ended."""
    query = _summaries.where(incidents.c.merged_into.is_(None)).order_by(incidents.c.number.desc()).limit(limit)
    if before:
        last = connection.scalar(sa.select(incidents.c.number).where(incidents.c.id == before))
        query = query.where(incidents.c.number < (last or 0))
    rows = connection.execute(query.where(*_matching(search or IncidentFilter()))).mappings()
    return [IncidentSummary.model_validate(dict(row)) for row in rows]


def _matching(search: IncidentFilter) -> Iterator[sa.ColumnElement[bool]]:
    if search.status:
        yield incidents.c.closed_at.is_(None) if search.status == "open" else incidents.c.closed_at.is_not(None)
    if search.verdict:
        yield _latest_verdict == search.verdict
    if search.rating:
        yield _latest_rating.is_(None) if search.rating == "none" else _latest_rating == search.rating
    for word in search.q.split()[:_MOST_WORDS]:
        in_json = json.dumps(word, ensure_ascii=False)[1:-1]
        if label := re.fullmatch(r"(\w+)=(.+)", in_json):
            has_label = _contains(alerts.c.body, f'"{label[1]}":"{label[2]}"')
            yield sa.exists().where(alerts.c.incident_id == incidents.c.id, has_label)
        else:
            said = sa.exists().where(feedback.c.incident_id == incidents.c.id, _contains(feedback.c.words, word))
            named = _contains(incidents.c.id, word) | _contains(incidents.c.title, word)
            yield named | _contains(conclusions.c.words, word) | said


def _contains(column: sa.ColumnElement[str], text: str) -> sa.ColumnElement[bool]:
    return column.icontains(text, autoescape=True)


def get_summary(connection: sa.Connection, incident_id: str) -> IncidentSummary | None:
    row = connection.execute(_summaries.where(incidents.c.id == incident_id)).mappings().first()
    return IncidentSummary.model_validate(dict(row)) if row else None


def get_incident(connection: sa.Connection, incident_id: str) -> Incident | None:
    if (summary := get_summary(connection, incident_id)) is None:
        return None
    recorded = (sa.func.coalesce(sa.func.length(revisions.c.recording), 0) > 0).label("has_recording")
    stored = sa.select(*revisions.c["number", "created_at", "verdict", "error"], recorded).order_by(revisions.c.number)
    return Incident(
        **dict(summary),
        alerts=alerts_of(connection, incident_id),
        report=get_report(connection, incident_id),
        revisions=[
            Revision.model_validate(dict(row))
            for row in connection.execute(stored.where(revisions.c.incident_id == incident_id)).mappings()
        ],
    )


def count_open(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(incidents.c.closed_at.is_(None))) or 0


def is_merged(connection: sa.Connection, incident_id: str) -> bool:
    return survivor_of(connection, incident_id) != incident_id


def survivor_of(connection: sa.Connection, incident_id: str) -> str:
    """The incident that now holds this one's alerts."""
    return connection.scalar(sa.select(incidents.c.merged_into).where(incidents.c.id == incident_id)) or incident_id


def alerts_of(connection: sa.Connection, incident_id: str) -> list[Alert]:
    query = sa.select(alerts.c.body).where(alerts.c.incident_id == incident_id)
    bodies = connection.scalars(query.order_by(alerts.c.starts_at, alerts.c.fingerprint))
    return [Alert.model_validate_json(body).for_readers() for body in bodies]


def get_report(connection: sa.Connection, incident_id: str, revision: int | None = None) -> Report | None:
    return cast(Report | None, connection.scalar(_revision("report", incident_id, revision)))


def get_visuals(connection: sa.Connection, incident_id: str, revision: int) -> Visuals | None:
    query = sa.select(visuals.c.body).where(visuals.c.incident_id == incident_id, visuals.c.number == revision)
    return cast(Visuals | None, connection.scalar(query))


def get_recording(connection: sa.Connection, incident_id: str, revision: int | None = None) -> bytes | None:
    packed = connection.scalar(_revision("recording", incident_id, revision))
    return bytes(packed) if packed else None


def _revision(column: str, incident_id: str, number: int | None) -> sa.Select[Any]:
    """The given revision, or else the latest that has a report."""
    query = sa.select(revisions.c[column]).where(revisions.c.incident_id == incident_id, revisions.c.error.is_(None))
    if number is not None:
        query = query.where(revisions.c.number == number)
    return query.order_by(revisions.c.number.desc()).limit(1)


def belongs_to(table: sa.Table, incident_id: str) -> sa.ColumnElement[bool]:
    """Its own rows, and those of the incidents that were merged into it."""
    merged = sa.select(incidents.c.id).where(incidents.c.merged_into == incident_id)
    return (table.c.incident_id == incident_id) | table.c.incident_id.in_(merged)
