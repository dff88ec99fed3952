import json

import pytest
import sqlalchemy as sa

from investigator.domain.report import Action
from investigator.domain.settings import Settings
from investigator.engine.api import investigate
from investigator.incidents.notify.writer import OutboxWriter
from investigator.infra.db.schema import outbox
from tests.incidents.intake.bodies import firing
from tests.incidents.intake.linker import AlertLinker
from tests.support.shop import Shop, during


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    billing = investigate(Shop([during("billing", error="KeyError")]).write(tmp_path_factory.mktemp("shop")))
    assert billing.verdict == "root_cause"
    return {
        "billing": billing,
        "stock": billing.model_copy(update={"causes": [billing.causes[0].model_copy(update={"service": "stock"})]}),
        "undo": billing.model_copy(
            update={"actions": [Action(type="rollback", service="billing", description="Undo")]}
        ),
        "unsure": billing.model_copy(update={"verdict": "inconclusive"}),
    }


@pytest.fixture
def announce(database, reports):
    def announce(incident, result):
        """The text of the message that the result brings, if it brings one."""
        with database.writing() as connection:
            last = connection.scalar(sa.select(sa.func.max(outbox.c.id))) or 0
            notices = OutboxWriter(connection, Settings(slack={"webhook_url": "http://127.0.0.1:1/never-sent"}))
            if result == "failure":
                notices.failed(incident)
            else:
                notices.reported(incident, reports[result])
            payload = connection.scalar(sa.select(outbox.c.payload).where(outbox.c.id > last))
        return payload and json.loads(payload)["text"]

    return announce


@pytest.mark.parametrize(
    ("results", "told"),
    [
        (["billing", "billing", "unsure", "failure", "billing"], [True, False, False, False, False]),
        (["unsure", "unsure", "billing", "stock"], [True, False, True, True]),
        (["billing", "undo", "undo", "billing", "undo", "stock"], [True, True, False, False, False, True]),
        (["undo", "billing", "unsure", "undo"], [True, False, False, False]),
        (["failure", "failure", "unsure"], [True, False, True]),
    ],
)
def test_only_news_is_posted_and_later_news_as_an_update(database, announce, results, told):
    incident = AlertLinker(database).open(firing("Errors", "cart"))
    texts = [announce(incident, result) for result in results]
    assert [text is not None for text in texts] == told
    assert ["Update: " in text for text in texts if text] == [False] + [True] * (sum(told) - 1)


@pytest.mark.parametrize("result", ["billing", "failure"])
def test_an_investigation_that_ends_after_its_incident_was_merged_says_nothing(database, announce, result):
    linker = AlertLinker(database)
    _, merged = linker.open(firing("Errors", "cart")), linker.open(firing("Slow", "stock"))
    linker.deliver(firing("Errors", "stock"))
    assert announce(merged, result) is None


def test_a_cause_told_before_a_merge_is_not_told_again(database, announce):
    linker = AlertLinker(database)
    kept, merged = linker.open(firing("Errors", "cart")), linker.open(firing("Slow", "stock"))
    assert announce(kept, "unsure") and announce(merged, "billing")
    linker.deliver(firing("Errors", "stock"))
    assert announce(kept, "billing") is None
    assert announce(kept, "stock")
