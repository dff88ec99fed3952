"""What the service stores of a model's work, on both databases."""

from datetime import UTC, datetime, timedelta

import pytest

from investigator.domain.links import Links
from investigator.domain.settings.retention import RetentionSettings
from investigator.infra.db import model_calls, questions
from investigator.infra.observability.traces import InvestigationTrace
from investigator.render.html.incident import incident_page
from investigator.render.postmortem.draft import load_template, to_postmortem
from investigator.server.jobs.enrichment import run_enrichment
from investigator.server.jobs.models import EnrichmentJob
from investigator.server.queues.maintenance import sweep
from tests.engine.agents.enriching import CACHE_MISS
from tests.support.harness import ServiceHarness
from tests.support.model import FakeModel
from tests.support.shop import alert_body


@pytest.fixture
def model():
    with FakeModel(propose=CACHE_MISS) as model:
        yield model


def test_a_finding_is_put_to_the_model_once_unless_a_person_asks_again(database, model, cold_cache):
    harness = ServiceHarness(database, model=model.settings())
    incident = harness.deliver(*alert_body()["alerts"])

    def calls_after(number):
        run_enrichment(EnrichmentJob(incident, number, harness.settings, cold_cache), database, InvestigationTrace())
        return len(model.requests)

    harness.investigate(incident, cold_cache)
    assert [calls_after(1), calls_after(1)] == [4, 4]  # The second is a repeat after a crash.
    draft = to_postmortem(harness.case(incident), load_template(None), Links())
    assert "From the language model scripted-1" in draft and "“billing rebuilds its tax table" in draft

    later = harness.investigate(incident, cold_cache)
    assert calls_after(2) == 4 and later.report.model is None
    assert "billing rebuilds its tax table" in incident_page(later)

    totals = []
    for number in range(3, 7):
        harness.again(incident)
        harness.investigate(incident, cold_cache)
        totals.append(calls_after(number))
    assert totals == [8, 12, 15, 15]


def test_a_commands_calls_are_kept_for_a_day_and_an_incidents_for_longer(database):
    harness, now = ServiceHarness(database), datetime.now(UTC)
    incident = harness.deliver(*alert_body()["alerts"])
    with database.writing() as connection:
        questions.add_question(connection, incident, "U0ANA", "Why?", now)
        for account in (incident, "command 1"):
            model_calls.reserve(connection, account, "report", 100, 1, now)

    def left_after(days):
        sweep(database, RetentionSettings(), now + timedelta(days=days))
        with database.reading() as connection:
            return model_calls.spent_since(connection, now - timedelta(days=1)).calls

    assert [left_after(0.9), left_after(1.1)] == [2, 1]
