"""A real report on its way to Slack."""

import json

import pytest

from connectors.slack.settings import SlackSettings
from connectors.slack.webhook import send_to_webhook
from investigator import investigate
from tests.support.cases import for_a_webhook
from tests.support.shop import Shop, during
from tests.support.slack import FakeSlack
from tests.support.stand_in import Reply


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    shop = Shop([during("billing", error="KeyError")], signals=("traces",))
    return investigate(shop.write(tmp_path_factory.mktemp("shop")))


def posted(report, *refusals):
    with FakeSlack() as slack:
        slack.scripted = list(refusals)
        send_to_webhook(SlackSettings(webhook_url=slack.webhook_url), for_a_webhook(report, "incident-1"))
    (message,) = slack.messages
    return message


BAD_LINKS = {
    "relative": "/graph?g0.expr=up",
    "no host": "http://:9090/graph",
    "no URL": "http://[oops",
    "markup": "https://p.example/a|b>",
    "too long once escaped": "https://p.example/?" + "a&" * 700,
}


@pytest.mark.parametrize("name", BAD_LINKS)
def test_a_bad_link_is_dropped_and_the_blocks_still_post(report, name):
    evidence = [piece.model_copy(update={"link": BAD_LINKS[name]}) for piece in report.evidence]
    blocks = json.dumps(posted(report.model_copy(update={"evidence": evidence})).get("blocks"))
    assert "*E1*" in blocks
    assert "<" not in blocks


@pytest.mark.parametrize("refusal", [Reply(400, "invalid_blocks"), Reply(413)], ids=["400", "413"])
def test_a_refused_report_falls_back_to_short_plain_text_that_names_the_cause(report, refusal):
    message = posted(report, refusal)
    assert not message.get("blocks")
    assert len(message["text"]) < 1000
    assert "billing has a fault" in message["text"]
    assert "incident-1" in message["text"]
