"""The look that a closing look may carry on from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from connectors.core.errors import SourceError
from connectors.core.telemetry.changes import ChangeSource
from investigator.analysis.gather.changes import looked_back_on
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
        """An alert that came or left, a change that was posted late, or a person's wish for a fresh look."""
        seen = {(each.fingerprint, each.starts_at) for each in self.recording.alerts}
        times = {each.time for each in self.recording.telemetry.changes}
        with suppress(SourceError):
            if any(each.time not in times for each in posted.changes(looked_back_on(self.manifest.problem))):
                return True
        asked = any(each.time > self.manifest.clock for each in requests)
        return asked or seen != {(each.fingerprint, each.starts_at) for each in alerts}

    def knows_less_than(self, fresh: Report) -> bool:
        own, other = ((each.lead.confidence if each.lead else 0, bool(each.evidence)) for each in (self.report, fresh))
        return own < other


def earlier_look(
    connection: sa.Connection, look: InvestigationJob, requests: Sequence[InvestigationRequest]
) -> EarlierRevision | None:
    """The latest one, unless a person has given other hints since."""
    report = incidents.get_report(connection, look.incident_id)
    packed = incidents.get_recording(connection, look.incident_id)
    if report is None or packed is None:
        return None
    recording = Recording.of_packed(packed, look.settings.masker)
    if (manifest := recording.manifest) is None:
        return None
    hints = [Hints(), *(each.hints for each in requests)]
    then = hints[sum(each.time <= manifest.clock for each in requests)]
    return EarlierRevision(report, recording, manifest) if then == hints[-1] else None
