"""The database: incidents, alerts, revisions, changes, rollbacks and the outbox."""
