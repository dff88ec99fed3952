"""Keeping an incident's requests in step with its latest report, and with the settings."""

from investigator.domain.rollback import Rollback
from investigator.infra.db import incidents, rollbacks
from investigator.remediation.rollback.conditions import IN_SHADOW, obstacle, suggested
from investigator.remediation.rollback.writer import RollbackWriter


def review(writer: RollbackWriter, incident_id: str, new_report: bool = True) -> list[str]:
    """Safe to repeat. Returns the ids of the requests that were opened or withdrawn."""
    actions = suggested(incidents.get_report(writer.connection, incident_id), incident_id)
    known = {rollback.id: rollback for rollback in rollbacks.rollbacks_of(writer.connection, incident_id)}
    new = [
        Rollback(id=key, incident_id=incident_id, action=action, state="not_offered", created_at=writer.now)
        for key, action in actions.items()
        if key not in known
    ]
    changed = []
    for before in [*known.values(), *new]:
        if before.reason == IN_SHADOW and not new_report:
            continue  # Leaving shadow mode must not offer all that it held back.
        if before.state in ("not_offered", "waiting", "withdrawn"):
            latest = before.model_copy(update={"action": actions.get(before.id, before.action)})
            after = _reviewed(writer, latest, warned_anew=latest.action.warning not in (None, before.action.warning))
            if (before.state == "waiting") != (after.state == "waiting"):
                changed.append(before.id)
    return changed


def _has_resolved(writer: RollbackWriter, incident_id: str) -> bool:
    statuses = {alert.status for alert in incidents.alerts_of(writer.connection, incident_id) if not alert.is_manual}
    return statuses == {"resolved"}


def _reviewed(writer: RollbackWriter, rollback: Rollback, warned_anew: bool) -> Rollback:
    reason = obstacle(writer.connection, rollback, writer.settings)
    if reason is None and rollback.state != "waiting" and _has_resolved(writer, rollback.incident_id):
        reason = "the alerts have resolved"  # One that waits already stays, since a flapping fault resolves too.
    if rollback.state == "waiting":
        if reason:
            return writer.move(rollback, "review", "withdrawn", reason)
        if warned_anew:  # Whoever approves must have had the chance to read it.
            return writer.move(
                rollback, "review", "waiting", "a later report warns of more", deadline=rollback.deadline
            )
    elif reason is None:
        deadline = writer.after(writer.settings.rollback.expire_seconds)
        return writer.move(rollback, "review", "waiting", deadline=deadline)
    elif rollback.state == "not_offered" and writer.fit(reason) != rollback.reason:
        return writer.move(rollback, "review", "not_offered", reason)
    rollbacks.save(writer.connection, rollback)
    return rollback
