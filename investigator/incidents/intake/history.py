"""Past alerts, grouped into incidents by their labels, as the service does before any investigation."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from urllib.parse import quote

from investigator.domain.alert import Alert, Delivery
from investigator.incidents.intake.linking import keyed, link
from investigator.infra.db import incidents
from investigator.infra.db.database import Database


def incidents_of(alerts: Sequence[Alert]) -> list[list[Alert]]:
    """Each incident's alerts, in the order of their starts. The user's own database is left alone."""
    events: list[tuple[datetime, Alert]] = []
    for alert in alerts:
        events.append((alert.starts_at, alert.model_copy(update={"status": "firing", "ends_at": None})))
        if alert.ends_at:
            events.append((alert.ends_at, alert))
    with tempfile.TemporaryDirectory() as folder, closing(Database(f"sqlite:///{quote(folder)}/past.db")) as database:
        database.migrate()
        with database.writing() as connection:
            for now, alert in sorted(events, key=lambda event: event[0]):
                # Alertmanager's own grouping is not in the series. Most group by namespace.
                group = repr((alert.labels.get("cluster"), alert.labels.get("namespace")))
                link(connection, keyed(Delivery(group_key=group, alerts=[alert])), now)
            found = [
                incidents.alerts_of(connection, incident.id) for incident in incidents.list_incidents(connection, None)
            ]
    return sorted(found, key=lambda linked: linked[0].starts_at)
