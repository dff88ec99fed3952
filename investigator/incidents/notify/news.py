"""When a result is news. No one is told the same thing twice."""

from typing import Literal

import sqlalchemy as sa

from investigator.domain.report import Report
from investigator.infra.db import incidents, revisions

News = Literal["first", "update"]

_FAILED = "failed"
_ROLLBACK = "\nroll back "  # What was announced is stored as its finding, and then one of these for each rollback.


def take_as_news(connection: sa.Connection, incident_id: str, report: Report) -> News | None:
    """The first report always is, and a later one only if it names a new cause or a new rollback."""
    if incidents.is_merged(connection, incident_id):
        return None  # The incident that took its alerts is about to be investigated.
    before = revisions.announced(connection, incident_id)
    finding: str = report.verdict
    if report.verdict == "root_cause":
        cause = report.causes[0]
        finding = f"{cause.kind} in {cause.cluster or ''}/{cause.namespace or ''}/{cause.service}"
    told, *told_rollbacks = (before or _FAILED).split(_ROLLBACK)
    merged = [
        announcement.split(_ROLLBACK) for announcement in revisions.announced_before_merging(connection, incident_id)
    ]
    rollbacks = {f"{action.service} to {action.to_version}" for action in report.actions if action.type == "rollback"}
    is_news = told == _FAILED or (report.verdict == "root_cause" and finding != told)
    if (is_news and all(finding != parts[0] for parts in merged)) or rollbacks.difference(told_rollbacks, *merged):
        announced = _ROLLBACK.join([finding, *sorted(rollbacks.union(told_rollbacks))])
        revisions.mark_announced(connection, incident_id, announced)
        return "first" if before is None else "update"
    return None


def take_failure_as_news(connection: sa.Connection, incident_id: str) -> bool:
    """Only while people have been told nothing."""
    if incidents.is_merged(connection, incident_id) or revisions.announced(connection, incident_id) is not None:
        return False
    revisions.mark_announced(connection, incident_id, _FAILED)
    return True
