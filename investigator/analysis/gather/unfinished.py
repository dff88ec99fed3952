"""The recording of an investigation that could keep nothing: its alerts, and what was stuck."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from connectors.core.errors import InputError
from connectors.core.masking import Masker
from connectors.core.telemetry.tables import Telemetry
from connectors.recording.files import RecordingFolder
from investigator.analysis.gather.alert_file import read_alerts
from investigator.analysis.gather.define import define
from investigator.analysis.gather.recording import Recording
from investigator.domain.alert import Alert
from investigator.domain.manifest import Manifest
from investigator.domain.policy import Policy, Priors


def alerts_only(alerts: Sequence[Alert], policy: Policy) -> Recording:
    now = datetime.now(UTC)
    problem = define(alerts, now).model_copy(update={"rest": None})
    manifest = Manifest(clock=now, problem=problem, settings=policy, priors=Priors(), queries=(), playbooks=())
    return Recording(list(alerts), Telemetry(), manifest)


def alerts_in(path: Path, masker: Masker) -> list[Alert]:
    """Without reading the recording's telemetry. Raises InputError."""
    if (file := RecordingFolder.at(path).find("alert.json")) is None:
        raise InputError.at(path, None, "it has no alert.json, so it is not a recording")
    return [alert.masked(masker) for alert in read_alerts(file)]
