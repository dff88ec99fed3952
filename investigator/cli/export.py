"""`investigator export`."""

import sys
from pathlib import Path

import sqlalchemy as sa

from connectors.core.errors import InputError
from investigator.analysis.evaluate.labels import FromFeedback, write_labels
from investigator.analysis.gather.recording import unpack
from investigator.cli.cases import stored
from investigator.domain import wording
from investigator.domain.feedback import StoredFeedback
from investigator.domain.settings import Settings
from investigator.infra.db import feedback, revisions
from investigator.infra.db.incidents import get_recording, list_incidents


def export_recordings(settings: Settings, folder: Path, incident_id: str | None, revision: int | None) -> None:
    """Prints each folder that it writes. One that is there from an earlier export is left alone."""
    with stored(settings) as connection:
        ids = [incident_id] if incident_id else [incident.id for incident in list_incidents(connection, None)]
        for stored_id in ids:
            possible = stored_id.isprintable() and (revision or 0) < 2**31  # Else the driver would refuse them.
            packed = get_recording(connection, stored_id, revision) if possible else None
            target = folder / (f"{stored_id}-{revision}" if revision else stored_id)
            if packed is None and incident_id:
                which = f"revision {revision} of incident {stored_id}" if revision else f"incident {stored_id}"
                raise InputError(f"there is no recording of {which}")
            if packed is None or (target.exists() and not incident_id):
                print(
                    f"Skipped {stored_id}: {'already exported' if packed else 'no recording yet, or no longer'}",
                    file=sys.stderr,
                )
                continue
            unpack(packed, target)
            print(target)
        if not revision:
            _write_labels(
                connection, folder, feedback.latest_reviews(connection, None, [incident_id] if incident_id else None)
            )
    if not ids:
        print("There are no incidents yet.", file=sys.stderr)


def _write_labels(connection: sa.Connection, folder: Path, reviews: list[StoredFeedback]) -> None:
    labels = []
    for review in reviews:
        service = review.true_service
        if not (service or review.was_healthy):
            print(f"No label for {review.incident_id}: no one said where the fault was", file=sys.stderr)
        elif name := _unaided(connection, folder, review.incident_id):
            labels.append(
                FromFeedback(review.incident_id, name, service.name if service else "", review.true_kind or "")
            )
    if file := write_labels(folder, labels, [review.incident_id for review in reviews]):
        print(f"{file} has {wording.counted(len(labels), 'label')} from feedback.", file=sys.stderr)


def _unaided(connection: sa.Connection, folder: Path, incident_id: str) -> str | None:
    """The folder of its latest revision without a hint, since a hint would give the answer away."""
    latest = revisions.latest_report(connection, incident_id) or 0
    if (number := revisions.latest_unaided(connection, incident_id, latest)) is None:
        return None
    name = incident_id if number == latest else f"{incident_id}-{number}"
    if not (folder / name).exists():
        if (packed := get_recording(connection, incident_id, number)) is None:
            print(f"No label for {incident_id}: retention has deleted its recording", file=sys.stderr)
            return None
        unpack(packed, folder / name)
        print(folder / name)
    return name
