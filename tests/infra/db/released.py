"""A database as an earlier release left it."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from investigator.domain.alert import Alert
from investigator.infra import db
from investigator.infra.db import links, schema
from tests.incidents.intake.bodies import firing


def with_an_incident(connection, revision, service, **columns):
    """Returns the incident's id."""
    config, alert = Config(), Alert.model_validate(firing("Errors", service))
    config.set_main_option("script_location", str(Path(db.__file__).with_name("migrations")))
    config.attributes["connection"] = connection
    command.upgrade(config, revision)
    row = {"id": "20260301-0a1b2c3d", "title": alert.title, "started_at": alert.starts_at}
    connection.execute(sa.insert(schema.incidents).values(row | {"looks_requested": 2, "looks_started": 2} | columns))
    keys = links.AlertKeys.of(alert, "")
    stored = {"fingerprint": alert.fingerprint, "starts_at": alert.starts_at, "body": alert.model_dump_json()}
    linked = {"incident_id": row["id"], "subject_key": keys.subject, "rule_key": keys.rule}
    connection.execute(sa.insert(schema.alerts).values(stored | linked))
    return row["id"]
