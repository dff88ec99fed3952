"""When each incident's next look is due, what its fault reaches, and which replicas are alive."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    # Each may be null or has a default, so a replica of the release before can go on writing during an upgrade.
    op.add_column("incidents", sa.Column("urgency", sa.Integer, nullable=False, server_default="1"))
    for name in ("heard_at", "resting_until", "look_due_at", "recheck_at", "looking_since"):
        op.add_column("incidents", sa.Column(name, sa.DateTime))
    for name in ("look_due_at", "recheck_at", "looking_since"):
        given = sa.text(f"{name} IS NOT NULL")
        op.create_index(f"ix_incidents_{name}", "incidents", [name], sqlite_where=given, postgresql_where=given)
    op.create_index("ix_incidents_closed_at", "incidents", ["closed_at"])
    op.create_index("ix_incidents_merged_into", "incidents", ["merged_into"])
    op.add_column("alerts", sa.Column("split_at", sa.DateTime))
    op.create_index("ix_alerts_incident", "alerts", ["incident_id", "starts_at"])
    op.drop_index("ix_alerts_incident_id", "alerts")
    op.create_table(
        "footprints",
        sa.Column("incident_id", sa.String, sa.ForeignKey("incidents.id"), primary_key=True),
        sa.Column("saved_at", sa.DateTime, nullable=False, index=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "replicas", sa.Column("id", sa.String, primary_key=True), sa.Column("beats", sa.BigInteger, nullable=False)
    )
    # These were stored when nothing was ever deleted.
    op.execute(
        "INSERT INTO notes (name, value) SELECT 'kept up to', CAST(coalesce(max(number), 0) AS TEXT) FROM incidents"
    )
