"""Incidents, their alerts and revisions, and the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "incidents",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("closed_at", sa.DateTime),
        sa.Column("merged_into", sa.String, sa.ForeignKey("incidents.id")),
        sa.Column("looks_requested", sa.Integer, nullable=False),
        sa.Column("looks_started", sa.Integer, nullable=False),
        sa.Column("announced", sa.Text),
    )
    op.create_table(
        "alerts",
        sa.Column("fingerprint", sa.String, primary_key=True),
        sa.Column("starts_at", sa.DateTime, primary_key=True),
        sa.Column("incident_id", sa.String, sa.ForeignKey("incidents.id"), nullable=False, index=True),
        sa.Column("subject_key", sa.String),
        sa.Column("rule_key", sa.String, nullable=False),
        sa.Column("resolved_at", sa.DateTime),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("ix_alerts_subject", "subject_key", "starts_at"),
        sa.Index("ix_alerts_rule", "rule_key", "starts_at"),
    )
    op.create_table(
        "revisions",
        sa.Column("incident_id", sa.String, sa.ForeignKey("incidents.id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("verdict", sa.String),
        sa.Column("error", sa.Text),
        sa.Column("report", sa.Text),
        sa.Column("recording", sa.LargeBinary),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("incident_id", sa.String, sa.ForeignKey("incidents.id"), nullable=False),
        sa.Column("channel", sa.String, nullable=False),
        sa.Column("payload", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", sa.DateTime, index=True),
        sa.Column("sent_at", sa.DateTime),
        sa.Column("error", sa.Text),
    )
