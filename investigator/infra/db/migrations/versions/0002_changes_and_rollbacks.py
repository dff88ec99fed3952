"""Posted changes, rollback requests and their audit trail."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_REFUSAL = "the audit trail is append-only"


def upgrade() -> None:
    op.create_table(
        "changes",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("time", sa.DateTime, nullable=False, index=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "rollbacks",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("incident_id", sa.String, sa.ForeignKey("incidents.id"), nullable=False, index=True),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("deadline", sa.DateTime),
        sa.Column("decided_by", sa.Text),
        sa.Column("rolled_back_at", sa.DateTime),
        sa.Column("recovery", sa.String),
        sa.Column("turn", sa.Integer, nullable=False),
    )
    op.create_table(
        "rollback_events",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("rollback_id", sa.String, sa.ForeignKey("rollbacks.id"), nullable=False, index=True),
        sa.Column("time", sa.DateTime, nullable=False),
        sa.Column("who", sa.Text, nullable=False),
        sa.Column("what", sa.String, nullable=False),
        sa.Column("outcome", sa.String, nullable=False),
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
