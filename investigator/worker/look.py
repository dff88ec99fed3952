"""One look at an incident, from its stored alerts to its stored report. This runs in a worker process."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from investigator.api import carry_on, investigate_alerts
from investigator.domain.alert import Alert, ended_at
from investigator.domain.guidance import Guidance, Hints
from investigator.domain.report import Report
from investigator.gather.recording import Recording
from investigator.memory.learning import leanings_for
from investigator.notify.notices import Notices
from investigator.store import incidents, looks
from investigator.store.changes import PostedChanges
from investigator.store.database import Database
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
        packed = recording.pack()
        with database.writing() as connection:
            if not looks.has_revision(connection, incident_id, number):
                looks.add_revision(connection, incident_id, number, report, packed)
                if looks.latest_report(connection, incident_id) == number:
                    Notices(connection, look.settings).reported(incident_id, report)


def _investigate(look: Look, alerts: Sequence[Alert], database: Database) -> _Result:
    """After a resolution, what was seen while the alerts fired stands, unless a fresh look knows more."""
    with database.reading() as connection:
        requests = looks.requests_of(connection, look.incident_id)
        leanings = leanings_for(connection, look.incident_id, alerts, datetime.now(UTC))
        earlier = None if look.stand_in or not ended_at(alerts) else _while_firing(connection, look, alerts)
    guidance = Guidance(hints=requests[-1].hints if requests else Hints(), leanings=tuple(leanings))
    name = f"/api/incidents/{look.incident_id}/recording?revision={look.number}"
    results: list[_Result] = []

    def keep(report: Report, recording: Recording) -> None:
        results.append((report, recording))

    posted = PostedChanges(database)
    if earlier is None or earlier[0].verdict != "root_cause":
        fresh = investigate_alerts(
            name, alerts, look.settings, keep, look.stand_in, posted=posted, guidance=guidance, illustrated=True
        )
        if earlier is None or _knowledge(fresh) > _knowledge(earlier[0]):
            return results[-1]
    carry_on(name, alerts, earlier[1], look.settings, keep, posted)
    return results[-1]


def _knowledge(report: Report) -> tuple[float, bool]:
    return report.lead.confidence if report.lead else 0, bool(report.evidence)


def _while_firing(connection: sa.Connection, look: Look, alerts: Sequence[Alert]) -> _Result | None:
    """The latest look, if it saw all of these alerts, and no one has asked for a fresh one since."""
    number = looks.latest_report(connection, look.incident_id)
    report = incidents.get_report(connection, look.incident_id, number)
    packed = incidents.get_recording(connection, look.incident_id, number)
    if report is None or packed is None or all(each.is_monitoring_fault for each in alerts):
        return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "recording.zip").write_bytes(packed)
        recording = Recording.open(Path(folder, "recording.zip"), look.settings.masker)
    seen = {(each.fingerprint, each.starts_at) for each in recording.alerts}
    if recording.manifest is None or any((each.fingerprint, each.starts_at) not in seen for each in alerts):
        return None
    asked = (each.time > recording.manifest.clock for each in looks.requests_of(connection, look.incident_id))
    return None if any(asked) else (report, recording)
