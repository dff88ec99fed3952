"""Patches for incidents and for failed runs."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "repairs",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False, index=True),
        sa.Column("repository", sa.Text, nullable=False),
        sa.Column("incident_id", sa.String, sa.ForeignKey("incidents.id"), index=True),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("turn", sa.Integer, nullable=False),
        sa.Column("fix", sa.Text),
        sa.Column("approved_by", sa.Text),
        sa.Column("error", sa.Text),
    )
