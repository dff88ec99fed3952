"""`investigator postmortem`."""

import re
from pathlib import Path

from connectors.core.errors import InputError
from investigator.cli.cases import stored, supervised_case
from investigator.domain.case import Case
from investigator.domain.settings import Settings
from investigator.incidents.history.cases import load_case
from investigator.infra.db import incidents
from investigator.render.postmortem.draft import load_template, to_postmortem


def print_draft(settings: Settings, recording: str | None, incident_id: str | None, file: Path | None) -> None:
    template = load_template(file or settings.postmortem.template)
    if recording and re.fullmatch(r"\d{8}-[0-9a-f]{8}", recording) and not Path(recording).exists():
        raise InputError(f"{recording}: no such folder; for a stored incident, use --incident {recording}")
    case = _stored_case(settings, incident_id or "") if recording is None else supervised_case(recording, settings)
    print(to_postmortem(case, template, settings.links), end="")


def _stored_case(settings: Settings, incident_id: str) -> Case:
    case = None
    with stored(settings) as connection:
        if incident_id.isprintable():  # Else the driver would refuse it.
            case = load_case(
                connection, incidents.survivor_of(connection, incident_id), settings.masker, settings.runbooks
            )
    if case is None or case.report is None:
        raise InputError(f"incident {incident_id} has no report yet" if case else f"there is no incident {incident_id}")
    return case
