"""What must hold for a rollback to be offered, and again for it to be carried out."""

import hashlib

import sqlalchemy as sa

from investigator.domain.report import Action, Report
from investigator.domain.rollback import Rollback
from investigator.domain.settings import Settings
from investigator.infra.db import incidents
from investigator.remediation.rollback.place import wrong_place

IN_SHADOW = "the service was in shadow mode"


def suggested(connection: sa.Connection, incident_id: str) -> dict[str, Action]:
    """The rollbacks in the incident's latest report, by the id of their request."""
    return _rollbacks_in(incidents.get_report(connection, incident_id), incident_id)


def _rollbacks_in(report: Report | None, incident_id: str) -> dict[str, Action]:
    actions = [action for action in report.actions if action.type == "rollback"] if report else []
    return {_request_id(incident_id, action): action for action in actions}


def obstacle(connection: sa.Connection, rollback: Rollback, settings: Settings) -> str | None:
    allowed = settings.rollback
    if incidents.is_merged(connection, rollback.incident_id):
        return "the incident was merged into another, whose own report decides"
    report = incidents.get_report(connection, rollback.incident_id)
    action = _rollbacks_in(report, rollback.incident_id).get(rollback.id)
    if report is None or action is None:
        return "the latest report no longer suggests it"
    if settings.shadow:
        return IN_SHADOW
    if not allowed.enabled:
        return "carrying out rollbacks is off (rollback.enabled)"
    alerts = incidents.alerts_of(connection, rollback.incident_id)
    if reason := wrong_place(action, report.causes, alerts, settings.kubernetes.cluster if settings.kubernetes else ""):
        return reason
    if action.target is None:
        return "it is not a Kubernetes rollout that the service may undo; follow the report's advice"
    if (workload := f"{action.target.namespace}/{action.target.deployment}") not in allowed.workloads:
        return f"{workload} is not in rollback.workloads"
    if not (action.confidence or 0) >= allowed.min_confidence:
        return f"its confidence of {action.confidence or 0:g} is below {allowed.min_confidence:g}"
    return None


def _request_id(incident_id: str, action: Action) -> str:
    target = action.target
    what = (target.uid, target.from_revision, target.to_revision) if target else (action.service, action.to_version)
    return "rb-" + hashlib.sha256(repr((incident_id, what)).encode()).hexdigest()[:16]
