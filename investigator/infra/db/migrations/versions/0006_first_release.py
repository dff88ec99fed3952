"""The schema of the first release."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = None

_REFUSAL = "the audit trail is append-only"
_SCHEDULE = ("look_due_at", "recheck_at", "looking_since")


def _required(name: str, kind: type[sa.types.TypeEngine[Any]] = sa.Text, index: bool = False) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, index=index)


def _key(name: str = "id", kind: type[sa.types.TypeEngine[Any]] = sa.Integer) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True)


def _incident(primary_key: bool = False, index: bool = False, nullable: bool = False) -> sa.Column[str]:
    link = sa.ForeignKey("incidents.id")
    return sa.Column("incident_id", sa.String, link, nullable=nullable, primary_key=primary_key, index=index)


def upgrade() -> None:
    _incidents_and_alerts()
    _results()
    _notifications()
    _remediation()
    op.create_table("changes", _key("digest", sa.String), _required("time", sa.DateTime, index=True), _required("body"))
    op.create_table("notes", _key("name", sa.String), _required("value"))
    op.create_table("replicas", _key("id", sa.String), _required("beats", sa.BigInteger))
    op.create_table(
        "model_calls",
        _key(),
        _required("time", sa.DateTime, index=True),
        _required("account", sa.String, index=True),
        _required("purpose", sa.String),
        _required("tokens", sa.Integer),
        _required("seconds", sa.Float),
    )


def _incidents_and_alerts() -> None:
    op.create_table(
        "incidents",
        _key("number"),
        sa.Column("id", sa.String, nullable=False, unique=True),
        _required("title"),
        _required("started_at", sa.DateTime),
        sa.Column("closed_at", sa.DateTime, index=True),
        sa.Column("merged_into", sa.String, sa.ForeignKey("incidents.id"), index=True),
        _required("looks_requested", sa.Integer),
        _required("looks_started", sa.Integer),
        sa.Column("announced", sa.Text),
        sa.Column("urgency", sa.Integer, nullable=False, server_default="1"),
        *(sa.Column(name, sa.DateTime) for name in ("heard_at", "resting_until", *_SCHEDULE)),
    )
    for name in _SCHEDULE:
        given = sa.text(f"{name} IS NOT NULL")
        op.create_index(f"ix_incidents_{name}", "incidents", [name], sqlite_where=given, postgresql_where=given)
    op.create_table(
        "alerts",
        _key("fingerprint", sa.String),
        _key("starts_at", sa.DateTime),
        _incident(),
        sa.Column("subject_key", sa.String),
        _required("rule_key", sa.String),
        sa.Column("resolved_at", sa.DateTime),
        _required("body"),
        sa.Column("split_at", sa.DateTime),
        sa.Index("ix_alerts_subject", "subject_key", "starts_at"),
        sa.Index("ix_alerts_rule", "rule_key", "starts_at"),
        sa.Index("ix_alerts_incident", "incident_id", "starts_at"),
    )
    op.create_table("look_requests", _key(), _incident(index=True), _required("body"))


def _results() -> None:
    op.create_table(
        "revisions",
        _incident(primary_key=True),
        _key("number"),
        _required("created_at", sa.DateTime),
        sa.Column("verdict", sa.String),
        sa.Column("error", sa.Text),
        sa.Column("report", sa.Text),
        sa.Column("recording", sa.LargeBinary),
        sa.Column("consulted_at", sa.DateTime),
    )
    op.create_table(
        "conclusions",
        _incident(primary_key=True),
        sa.Column("service", sa.Text, index=True),
        *(sa.Column(name, sa.Text) for name in ("blamed", "cause", "words", "signature")),
    )
    op.create_table("exhibits", _incident(primary_key=True), _key("number"), _required("body"))
    op.create_table(
        "footprints", _incident(primary_key=True), _required("saved_at", sa.DateTime, index=True), _required("body")
    )
    op.create_table(
        "feedback",
        _key(),
        _incident(index=True),
        _required("rating", sa.String),
        *map(_required, ("blamed", "words", "body")),
    )


def _notifications() -> None:
    op.create_table(
        "outbox",
        _key(),
        _incident(index=True, nullable=True),
        _required("channel", sa.String),
        _required("payload"),
        _required("created_at", sa.DateTime),
        _required("attempts", sa.Integer),
        sa.Column("due_at", sa.DateTime, index=True),
        sa.Column("sent_at", sa.DateTime),
        sa.Column("error", sa.Text),
    )
    op.create_table(
        "threads",
        _incident(primary_key=True),
        _required("channel", sa.String),
        sa.Column("ts", sa.String),
        sa.Column("shown", sa.String),
        sa.Column("held", sa.Text),
        sa.Column("digested_at", sa.DateTime),
    )
    op.create_table("receipts", _key("digest", sa.String), _required("time", sa.DateTime, index=True))
    op.create_table(
        "questions",
        _incident(primary_key=True),
        _key("number"),
        _required("time", sa.DateTime),
        _required("asked_by"),
        _required("text"),
        sa.Column("answered_at", sa.DateTime),
    )


def _remediation() -> None:
    op.create_table(
        "repairs",
        _key("id", sa.String),
        _required("created_at", sa.DateTime, index=True),
        _required("repository"),
        _incident(index=True, nullable=True),
        _required("task"),
        _required("state", sa.String),
        _required("turn", sa.Integer),
        *(sa.Column(name, sa.Text) for name in ("fix", "approved_by", "error")),
    )
    op.create_table(
        "rollbacks",
        _key("id", sa.String),
        _incident(index=True),
        _required("action"),
        _required("state", sa.String),
        sa.Column("reason", sa.Text),
        _required("created_at", sa.DateTime),
        sa.Column("deadline", sa.DateTime),
        sa.Column("decided_by", sa.Text),
        sa.Column("rolled_back_at", sa.DateTime),
        sa.Column("recovery", sa.String),
        _required("turn", sa.Integer),
    )
    op.create_table(
        "rollback_events",
        _key(),
        sa.Column("rollback_id", sa.String, sa.ForeignKey("rollbacks.id"), nullable=False, index=True),
        _required("time", sa.DateTime),
        _required("who"),
        _required("what", sa.String),
        _required("outcome", sa.String),
        sa.Column("detail", sa.Text),
    )
    if op.get_bind().dialect.name == "sqlite":
        for verb in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER rollback_events_no_{verb} BEFORE {verb} ON rollback_events "
                f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
            )
    else:
        op.execute(
            "CREATE FUNCTION rollback_events_refuse() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN RAISE EXCEPTION '{_REFUSAL}'; END $$"
        )
        op.execute(
            "CREATE TRIGGER rollback_events_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON rollback_events "
            "EXECUTE FUNCTION rollback_events_refuse()"
        )
