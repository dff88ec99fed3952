"""Reports as people are shown them."""

from investigator.domain.alert import Alert
from investigator.domain.case import Case
from investigator.report.links import Links
from investigator.report.slack.report import to_slack
from investigator.report.slack.voice import Voice


def case_of(report, incident_id="incident-1"):
    alert = Alert(labels={"alertname": "Errors"}, starts_at=report.fired_at)
    return Case.of_recording(report, [alert], None).model_copy(update={"id": incident_id})


def for_a_webhook(report, incident_id="incident-1", is_update=False):
    return to_slack(case_of(report, incident_id), Voice(Links()), is_update)
