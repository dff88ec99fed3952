"""Sign-ins to the pages, and the groups of alerts, for notifications that were truncated."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("expires_at", sa.DateTime, nullable=False, index=True),
    )
    op.add_column("alerts", sa.Column("group_key", sa.String))
    op.add_column("alerts", sa.Column("truncated_group", sa.String))
    given = sa.text("truncated_group IS NOT NULL")
    op.create_index("ix_alerts_truncated", "alerts", ["truncated_group"], sqlite_where=given, postgresql_where=given)
