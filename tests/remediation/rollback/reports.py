"""Stored reports that suggest a rollback."""

from connectors.kubernetes.target import RollbackTarget
from investigator.domain.report import Action, Report, Summary
from investigator.infra.db import revisions
from tests.incidents.intake.bodies import minute

TARGET = RollbackTarget(namespace="shop", deployment="billing", uid="uid-1", from_revision=2, to_revision=1)


def suggestion(target=TARGET, **changes):
    fields = {"service": "billing", "to_version": "1.4.1", "confidence": 0.9, "description": "Roll billing back."}
    return Action(type="rollback", target=target, **fields | changes)


def report_with(*actions):
    summary = Summary(**dict.fromkeys(Summary.model_fields, "..."))
    empty = {name: [] for name in ("causes", "chain", "hypotheses", "evidence", "probes", "gaps")}
    return Report(
        recording="",
        verdict="inconclusive",
        title="Errors",
        fired_at=minute(0),
        summary=summary,
        actions=actions,
        **empty,
    )


def store_report(connection, incident_id, *actions):
    number = revisions.latest_revision(connection, incident_id) + 1
    revisions.add_revision(connection, incident_id, number, report_with(*actions), b"zip")
