"""What earlier releases stored still opens, whole."""

import json
from contextlib import closing

import sqlalchemy as sa

from investigator import investigate
from investigator.domain.incident import IncidentFilter
from investigator.domain.links import Links
from investigator.infra.db import incidents, schema
from investigator.infra.db.database import Database
from investigator.render.html.incident import incident_page
from investigator.render.postmortem.draft import load_template, to_postmortem
from tests.incidents.intake.bodies import minute
from tests.infra.db.released import with_an_incident
from tests.support.harness import ServiceHarness
from tests.support.slack import FakeSlack


def as_released(database, report, revision):
    stored = report.model_dump(mode="json")
    for cause in stored["causes"]:
        del cause["from_feedback"]
    for part, added in (("hypotheses", "by_model"), ("evidence", "bookmark")):
        for each in stored[part]:
            del each[added]
    del stored["model"]
    with database.writing() as connection:
        incident = with_an_incident(connection, revision, "gateway")
        revisions = sa.insert(schema.revisions).values(incident_id=incident, created_at=minute(1))
        connection.execute(
            revisions.values(number=1, verdict="root_cause", report=json.dumps(stored), recording=b"zip")
        )
        connection.execute(revisions.values(number=2, error="out of memory"))
        message = {"channel": "slack", "payload": json.dumps({"text": "unsent", "blocks": []}), "attempts": 0}
        connection.execute(
            sa.insert(schema.outbox).values(**message, incident_id=incident, created_at=minute(1), due_at=minute(1))
        )
    return incident


def test_its_incidents_are_listed_shown_and_drafted_and_its_messages_sent(database_url, broken_billing):
    report = investigate(broken_billing)
    with closing(Database(database_url)) as database, FakeSlack() as slack:
        incident = as_released(database, report, "0002")
        database.migrate()
        harness = ServiceHarness(database, slack={"webhook_url": slack.webhook_url})
        harness.send()
        harness.review(incident, fix="Added the rate")
        case = harness.case(incident)
        with database.reading() as connection:
            (listed,) = incidents.list_incidents(connection, None, search=IncidentFilter(q="KeyError"))
            assert incidents.get_recording(connection, incident) == b"zip"
    assert (case.report, listed.cause.service, [each["text"] for each in slack.messages]) == (
        report,
        "billing",
        ["unsent"],
    )
    assert "Root cause: billing (code)" in incident_page(case)
    assert "Added the rate" in to_postmortem(case, load_template(None), Links())
