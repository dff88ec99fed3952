"""Exhibits, feedback, hints and Slack threads. Each incident's latest cause becomes searchable."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_WORTH_NAMING = 0.15


def _incident(primary_key: bool = False, index: bool = False) -> sa.Column[str]:
    link = sa.ForeignKey("incidents.id")
    return sa.Column("incident_id", sa.String, link, nullable=False, primary_key=primary_key, index=index)


def upgrade() -> None:
    with op.batch_alter_table("outbox") as outbox:
        outbox.alter_column("incident_id", nullable=True)
    op.create_index("ix_outbox_incident_id", "outbox", ["incident_id"])
    conclusions = op.create_table(
        "conclusions",
        _incident(primary_key=True),
        sa.Column("service", sa.Text, index=True),
        sa.Column("blamed", sa.Text),
        sa.Column("cause", sa.Text),
        sa.Column("words", sa.Text),
        sa.Column("signature", sa.Text),
    )
    op.create_table(
        "exhibits",
        _incident(primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "feedback",
        sa.Column("id", sa.Integer, primary_key=True),
        _incident(index=True),
        sa.Column("rating", sa.String, nullable=False),
        sa.Column("blamed", sa.Text, nullable=False),
        sa.Column("words", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "look_requests",
        sa.Column("id", sa.Integer, primary_key=True),
        _incident(index=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "threads",
        _incident(primary_key=True),
        sa.Column("channel", sa.String, nullable=False),
        sa.Column("ts", sa.String),
        sa.Column("shown", sa.String),
        sa.Column("held", sa.Text),
        sa.Column("digested_at", sa.DateTime),
    )
    op.create_table(
        "receipts",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("time", sa.DateTime, nullable=False, index=True),
    )
    op.create_table(
        "notes", sa.Column("name", sa.String, primary_key=True), sa.Column("value", sa.Text, nullable=False)
    )
    _fill(conclusions)


def _fill(conclusions: sa.Table) -> None:
    connection = op.get_bind()
    latest = sa.text("SELECT incident_id, max(number) FROM revisions WHERE error IS NULL GROUP BY incident_id")
    one = sa.text("SELECT report FROM revisions WHERE incident_id = :id AND number = :number")
    for incident_id, number in connection.execute(latest).all():
        report = json.loads(connection.scalar(one, {"id": incident_id, "number": number}) or "{}")
        for cause in report.get("causes", [])[:1]:
            if cause["confidence"] >= _WORTH_NAMING:
                kept = {name: cause[name] for name in ("service", "kind", "confidence", "summary")}
                words = " ".join(cause[name] for name in ("service", "kind", "summary")).replace("\0", "")
                row = {"blamed": cause["service"].replace("\0", "")[:253], "cause": json.dumps(kept), "words": words}
                connection.execute(sa.insert(conclusions).values(incident_id=incident_id, **row))
