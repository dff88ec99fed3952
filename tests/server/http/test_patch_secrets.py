"""A diff quotes the repository, which a reader of reports may not see."""

from datetime import UTC, datetime

import pytest
from fastapi.testclient import TestClient

from investigator.domain.fix import Attempt, Fix, FixJob, FixSubject
from investigator.incidents.history.cases import load_case
from investigator.infra.db import fixes
from tests.incidents.intake.bodies import firing
from tests.support.behind import Behind
from tests.support.harness import ServiceHarness

SECRET = "Zq81xv-Lm42"
DIFF = f'--- a/db.py\n+++ b/db.py\n@@ -1,2 +1,2 @@\n password = "{SECRET}"\n-port = 1\n+port = 5432\n'


@pytest.fixture
def service(database):
    incident = ServiceHarness(database).deliver(firing("Errors", "payment"))
    attempt = Attempt(by="revert", hypothesis="H1", patch=DIFF, checks=[])
    fix = Fix(outcome="escalated", reason="", base="a" * 40, patch=DIFF, attempts=[attempt])
    fix_job = FixJob(id="fix-1", created_at=datetime.now(UTC), repository="shop", task=FixSubject(), fix=fix)
    with database.writing() as connection:
        fixes.add(connection, fix_job.model_copy(update={"incident_id": incident}))
    return Behind(database, token="all", read_token="read"), incident


def get(service, path, token):
    return TestClient(service[0].app).get(path, headers={"Authorization": f"Bearer {token}"})


@pytest.mark.parametrize("path", ["/api/fixes", "/api/fixes/fix-1", "/fixes/fix-1"])
def test_a_diff_is_masked_where_it_is_shown(service, path):
    shown = get(service, path, "read").text
    assert "port = 5432" in shown and SECRET not in shown


def test_and_in_its_incident(service, database):
    with database.reading() as connection:
        shown = load_case(connection, service[1], service[0].settings.masker, None).model_dump_json()
    assert "port = 5432" in shown and SECRET not in shown


def test_only_the_full_token_downloads_it_whole(service):
    assert get(service, "/fixes/fix-1/patch", "read").status_code == 403
    assert get(service, "/fixes/fix-1/patch", "all").text == DIFF
