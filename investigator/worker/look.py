"""One look at an incident, from its stored alerts to its stored report. This runs in a worker process."""

from contextlib import closing
from datetime import UTC, datetime

from connectors.core.tables import Telemetry
from investigator.api import investigate_alerts
from investigator.domain.alert import Alert
from investigator.domain.manifest import Manifest
from investigator.domain.policy import Policy, Priors
from investigator.domain.report import Report
from investigator.gather.define import define
from investigator.gather.recording import Recording
from investigator.report.monitoring import monitoring_report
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
        if all(alert.is_monitoring_fault for alert in alerts):
            deliver(*_of_the_monitoring(name, alerts, look.settings.investigation))
        else:
            investigate_alerts(name, alerts, look.settings, deliver, look.stand_in, posted=PostedChanges(database))


def _of_the_monitoring(name: str, alerts: list[Alert], policy: Policy) -> tuple[Report, Recording]:
    """No source is asked: it may be the very one that is struggling."""
    now = datetime.now(UTC)
    problem, report = define(alerts, now), monitoring_report(name, alerts)
    manifest = Manifest(
        clock=now, problem=problem, settings=policy, priors=Priors(), queries=(), gaps=tuple(report.gaps)
    )
    return report, Recording(alerts, Telemetry(), manifest)
