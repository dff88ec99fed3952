"""One look at an incident, from its stored alerts to its stored report. This runs in a worker process."""

from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime

from investigator.api import carry_on, investigate_alerts
from investigator.domain.alert import Alert, ended_at
from investigator.domain.guidance import Guidance, Hints
from investigator.domain.report import Report
from investigator.gather.recording import Recording
from investigator.memory.learning import leanings_for
from investigator.memory.runbook_fit import runbook_for
from investigator.notify.notices import Notices
from investigator.store import incidents, looks
from investigator.store.changes import PostedChanges
from investigator.store.database import Database
from investigator.worker.earlier import earlier_look
from investigator.worker.job import Look

_Result = tuple[Report, Recording]


def take_look(look: Look) -> None:
    """Safe to repeat after a crash: nothing leaves until the revision is stored, and that happens once."""
    incident_id, number = look.incident_id, look.number
    with closing(Database(look.settings.database)) as database:
        with database.writing() as connection:
            looks.start_look(connection, incident_id, number)
            alerts = incidents.alerts_of(connection, incident_id)
            if not alerts or looks.has_revision(connection, incident_id, number):
                return  # Merged into another incident, or done before a crash.
        report, recording = _investigate(look, alerts, database)
        packed, settings = recording.pack(), look.settings
        for_the_webhook = settings.runbooks if settings.slack and settings.slack.webhook_url else None
        runbook = runbook_for(report, alerts, for_the_webhook) if for_the_webhook else None
        with database.writing() as connection:
            if not looks.has_revision(connection, incident_id, number):
                looks.add_revision(connection, incident_id, number, report, packed)
                if looks.latest_report(connection, incident_id) == number:
                    Notices(connection, settings).reported(incident_id, report, runbook)


def _investigate(look: Look, alerts: Sequence[Alert], database: Database) -> _Result:
    """After a resolution, what was seen while the alerts fired stands, unless a fresh look knows more."""
    with database.reading() as connection:
        requests = looks.requests_of(connection, look.incident_id)
        leanings = leanings_for(connection, look.incident_id, alerts, datetime.now(UTC))
        guidance = Guidance(hints=requests[-1].hints if requests else Hints(), leanings=tuple(leanings))
        is_closing = ended_at(alerts) and not look.stand_in and not all(each.is_monitoring_fault for each in alerts)
        earlier = earlier_look(connection, look, requests) if is_closing else None
    name = f"/api/incidents/{look.incident_id}/recording?revision={look.number}"
    results: list[_Result] = []

    def keep(report: Report, recording: Recording) -> None:
        results.append((report, recording))

    posted = PostedChanges(database)
    is_outdated = earlier is None or earlier.missed_something(alerts, requests, posted)
    if earlier is None or is_outdated or earlier.report.verdict != "root_cause":
        fresh = investigate_alerts(
            name, alerts, look.settings, keep, look.stand_in, posted=posted, guidance=guidance, illustrated=True
        )
        if earlier is None or (is_outdated and fresh.verdict == "root_cause") or earlier.knows_less_than(fresh):
            return results[-1]
    carry_on(name, alerts, earlier.recording, look.settings, keep, posted)
    return results[-1]
