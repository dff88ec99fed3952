"""Recording feedback, against the report that the person saw."""

from datetime import datetime

import sqlalchemy as sa

from connectors.core.errors import BadField
from connectors.core.masking import Masker
from investigator.domain.feedback import Claim, Feedback, StoredFeedback
from investigator.domain.guidance import is_meant
from investigator.domain.report import Report
from investigator.incidents.history.learning import alerting_in
from investigator.infra.db import feedback, incidents, revisions

CORRECTIONS = ("service", "kind", "false_alarm")


def record(
    connection: sa.Connection, incident_id: str, given: Feedback, masker: Masker, now: datetime, seen: int | None
) -> StoredFeedback:
    """`seen` is how many entries there were when the person's form was filled in. Raises BadField."""
    revision = given.revision or revisions.latest_report(connection, incident_id)
    report = incidents.get_report(connection, incident_id, revision)
    if report is None and given.revision:
        raise BadField("revision", "the incident has no such report")
    claim = unaided = _claim_of(report)
    if (first := revisions.latest_unaided(connection, incident_id, revision or 0)) != revision:
        unaided = _claim_of(incidents.get_report(connection, incident_id, first) if first else None)
    _check(given, claim)
    fields = dict(given) | {"cause": masker.text(given.cause), "fix": masker.text(given.fix), "revision": revision}
    entries = feedback.reviews_of(connection, incident_id)
    shown = dict(entries[seen - 1]) if seen and seen <= len(entries) else {"cause": "", "fix": ""}
    # A form sends every box. One that was left alone must not undo what someone wrote meanwhile.
    untouched = {name for name in ("cause", "fix") if seen is not None and getattr(given, name) == shown[name]}
    for earlier in entries[-1:]:
        corrects = given.rating == "right" or given.model_fields_set.intersection(CORRECTIONS)
        kept = {"cause", "fix", *(() if corrects else CORRECTIONS)} - (given.model_fields_set - untouched)
        fields |= {name: getattr(earlier, name) for name in kept}
    alerting = alerting_in(incidents.alerts_of(connection, incident_id))
    review = StoredFeedback(
        **fields, incident_id=incident_id, time=now, claim=claim, unaided=unaided, alerting=alerting
    )
    feedback.add_review(connection, review)
    return review


def _claim_of(report: Report | None) -> Claim:
    if report and (lead := report.lead):
        return Claim(verdict=report.verdict, service=lead.identity, kind=lead.kind, confidence=lead.confidence)
    return Claim(verdict=report.verdict if report else "inconclusive")  # The cause is worth keeping with no report.


def _check(given: Feedback, claim: Claim) -> None:
    """It becomes a label, so it has to mean one thing."""
    if given.false_alarm and (given.service or given.kind):
        raise BadField("false_alarm", "a false alarm has no service or kind at fault; clear those, or this")
    if given.rating != "right":
        return
    if claim.service and given.false_alarm:
        raise BadField("false_alarm", f"the report blamed {claim.service.name}, so it was not right")
    if claim.service and given.service and not is_meant(given.service, claim.service):
        raise BadField("service", f"the report blamed {claim.service.name}, so it was not right; or clear this")
    if claim.verdict == "no_anomaly" and given.service:
        raise BadField("service", "the report found nothing wrong, so it was not right; or clear this")
