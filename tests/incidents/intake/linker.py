"""Deliveries linked in a real database, at a time of the test's choosing."""

import json

from connectors.core.masking import Masker
from investigator.incidents.intake.linking import keyed, link
from investigator.incidents.intake.webhook import parse_delivery
from investigator.infra.db import incidents
from tests.incidents.intake.bodies import group, minute


class AlertLinker:
    def __init__(self, database):
        self.database = database

    def deliver(self, *alerts, key="{}:{}", now=0):
        delivery = parse_delivery(json.dumps(group(*alerts, key=key)).encode(), Masker())
        with self.database.writing() as connection:
            return link(connection, keyed(delivery), minute(now))

    def open(self, *alerts, **options):
        """The id of the one incident that the alerts belong to."""
        (incident_id,) = self.deliver(*alerts, **options).incidents
        return incident_id

    def get(self, incident_id):
        with self.database.reading() as connection:
            return incidents.get_incident(connection, incident_id)

    def listed(self):
        with self.database.reading() as connection:
            return [incident.id for incident in incidents.list_incidents(connection, None)]
