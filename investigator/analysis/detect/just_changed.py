"""Whether a change shortly before an anomaly tells which end of a call to suspect."""

from datetime import timedelta

from connectors.core.telemetry.identity import Identity
from investigator.analysis.detect.view import TelemetryView
from investigator.domain.finding import Finding

_RECENT_CHANGE = timedelta(minutes=5)


def just_changed(view: TelemetryView, service: Identity, anomaly: Finding) -> bool:
    own = (change for change in view.telemetry.changes if change.service == service.name)
    return any(anomaly.onset and timedelta() <= anomaly.onset - change.time <= _RECENT_CHANGE for change in own)
