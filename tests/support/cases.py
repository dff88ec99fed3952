"""Reports as people are shown them."""

from investigator.domain.alert import Alert
from investigator.domain.case import Case
from investigator.domain.links import Links
from investigator.render.slack.message_text import MessageText
from investigator.render.slack.report import to_slack


def case_of(report, incident_id="incident-1"):
    alert = Alert(labels={"alertname": "Errors"}, starts_at=report.fired_at)
    return Case.of_recording(report, [alert], None).model_copy(update={"id": incident_id})


def for_a_webhook(report, incident_id="incident-1", is_update=False):
    return to_slack(case_of(report, incident_id), MessageText(Links()), is_update)
