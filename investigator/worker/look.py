"""One look at an incident, from its stored alerts to its stored report. This runs in a worker process."""

from contextlib import closing

from investigator.api import investigate_alerts
from investigator.domain.report import Report
from investigator.gather.recording import Recording
from investigator.store import incidents, looks
from investigator.store.changes import PostedChanges
from investigator.store.database import Database
from investigator.worker.announce import announce_report
from investigator.worker.job import Look


def take_look(look: Look) -> None:
    """Safe to repeat after a crash: nothing leaves until the revision is stored, and that happens once."""
    incident_id, number = look.incident_id, look.number
    with closing(Database(look.settings.database)) as database:
        with database.writing() as connection:
            looks.start_look(connection, incident_id, number)
            alerts = incidents.alerts_of(connection, incident_id)
            if not alerts or looks.has_revision(connection, incident_id, number):
                return  # Merged into another incident, or done before a crash.

        def deliver(report: Report, recording: Recording) -> None:
            packed = recording.pack()
            with database.writing() as connection:
                if not looks.has_revision(connection, incident_id, number):
                    looks.add_revision(connection, incident_id, number, report, packed)
                    if look.settings.posts_to and looks.latest_revision(connection, incident_id) == number:
                        announce_report(connection, incident_id, report)

        name = f"/api/incidents/{incident_id}/recording?revision={number}"
        investigate_alerts(name, alerts, look.settings, deliver, look.stand_in, posted=PostedChanges(database))
