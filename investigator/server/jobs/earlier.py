"""The revision that the investigation of a resolved incident may extend."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from connectors.core.errors import SourceError
from connectors.core.telemetry.change_source import ChangeSource
from investigator.analysis.gather.changes import lookback_window
from investigator.analysis.gather.recording import Recording
from investigator.domain.alert import Alert
from investigator.domain.case import InvestigationRequest
from investigator.domain.guidance import Hints
from investigator.domain.manifest import Manifest
from investigator.domain.report import Report
from investigator.infra.db import incidents
from investigator.server.jobs.models import InvestigationJob


@dataclass(frozen=True)
class EarlierRevision:
    report: Report
    recording: Recording
    manifest: Manifest

    def missed_something(
        self, alerts: Sequence[Alert], requests: Sequence[InvestigationRequest], posted: ChangeSource
    ) -> bool:
        """An alert that came or left, a change that was posted late, or a person's request to start afresh."""
        seen = {(alert.fingerprint, alert.starts_at) for alert in self.recording.alerts}
        times = {change.time for change in self.recording.telemetry.changes}
        with suppress(SourceError):
            if any(change.time not in times for change in posted.changes(lookback_window(self.manifest.problem))):
                return True
        asked = any(request.time > self.manifest.clock for request in requests)
        return asked or seen != {(alert.fingerprint, alert.starts_at) for alert in alerts}

    def knows_less_than(self, fresh: Report) -> bool:
        return _knowledge(self.report) < _knowledge(fresh)


def _knowledge(report: Report) -> tuple[float, bool]:
    return report.lead.confidence if report.lead else 0, bool(report.evidence)


def earlier_revision(
    connection: sa.Connection, job: InvestigationJob, requests: Sequence[InvestigationRequest]
) -> EarlierRevision | None:
    """The latest one, unless a person has given other hints since."""
    report = incidents.get_report(connection, job.incident_id)
    packed = incidents.get_recording(connection, job.incident_id)
    if report is None or packed is None:
        return None
    recording = Recording.of_packed(packed, job.settings.masker)
    if (manifest := recording.manifest) is None:
        return None
    hints = [Hints(), *(request.hints for request in requests)]
    then = hints[sum(request.time <= manifest.clock for request in requests)]
    return EarlierRevision(report, recording, manifest) if then == hints[-1] else None
