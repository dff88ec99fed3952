"""The groups of alerts, for notifications that were truncated."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("alerts", sa.Column("group_key", sa.String))
    op.add_column("alerts", sa.Column("truncated_group", sa.String))
    given = sa.text("truncated_group IS NOT NULL")
    op.create_index("ix_alerts_truncated", "alerts", ["truncated_group"], sqlite_where=given, postgresql_where=given)
