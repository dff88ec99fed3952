"""The stand-in refuses the blocks that Slack does. One that is too kind would let the app's tests pass wrongly."""

import json

import pytest
from slack_sdk import WebhookClient

from tests.support.slack import refusal
from tests.support.slack.calls import (
    actions,
    button,
    choice,
    dialog,
    error,
    field,
    modal,
    mrkdwn,
    open_view,
    option,
    plain,
    section,
    text_input,
)

pytestmark = pytest.mark.filterwarnings("ignore:The top-level `text` argument is missing")


DIVIDER = {"type": "divider"}
BLOCK_LIMITS = {
    "blocks": (50, lambda n: [DIVIDER] * n),
    "block_id": (255, lambda n: [section(block_id="x" * n)]),
    "header": (150, lambda n: [{"type": "header", "text": plain(n)}]),
    "section text": (3000, lambda n: [section("é" * n)]),
    "fields": (10, lambda n: [section(fields=[mrkdwn(1)] * n)]),
    "field text": (2000, lambda n: [section(fields=[mrkdwn(n)])]),
    "accessory": (75, lambda n: [section(accessory=button(n))]),
    "context elements": (10, lambda n: [{"type": "context", "elements": [mrkdwn(1)] * n}]),
    "context text": (3000, lambda n: [{"type": "context", "elements": [mrkdwn(n)]}]),
    "markdown": (12_000, lambda n: [{"type": "markdown", "text": "x" * n}]),
    "all markdown": (12_000, lambda n: [{"type": "markdown", "text": "x" * m} for m in (n - 1, 1)]),
    "actions": (25, lambda n: [actions(*[button()] * n)]),
    "button text": (75, lambda n: [actions(button(n))]),
    "button value": (2000, lambda n: [actions(button(value="x" * n))]),
    "button url": (3000, lambda n: [actions(button(url="https://a.example/".ljust(n, "x")))]),
    "action_id": (255, lambda n: [actions(button(action_id="x" * n))]),
    "dialog title": (100, lambda n: [dialog(title=n)]),
    "dialog text": (300, lambda n: [dialog(text=n)]),
    "dialog confirm": (30, lambda n: [dialog(confirm=n)]),
    "dialog deny": (30, lambda n: [dialog(deny=n)]),
    "overflow": (5, lambda n: [actions(choice("overflow", n))]),
    "select": (100, lambda n: [actions(choice("static_select", n))]),
    "radio buttons": (10, lambda n: [actions(choice("radio_buttons", n))]),
    "checkboxes": (10, lambda n: [actions(choice("checkboxes", n))]),
    "option text": (75, lambda n: [actions(choice("static_select", options=[option(1, n)]))]),
    "option value": (150, lambda n: [actions(choice("static_select", options=[option("x" * n)]))]),
    "label": (2000, lambda n: [field(label=plain(n))]),
    "hint": (2000, lambda n: [field(hint=plain(n))]),
    "placeholder": (150, lambda n: [field(text_input(placeholder=plain(n)))]),
    "max_length": (3000, lambda n: [field(text_input(max_length=n))]),
    "initial_value": (10, lambda n: [field(text_input(max_length=10, initial_value="x" * n))]),
}
MODAL_LIMITS = {
    "title": (24, lambda n: modal(title=plain(n))),
    "submit": (24, lambda n: modal(submit=plain(n))),
    "close": (24, lambda n: modal(close=plain(n))),
    "private_metadata": (3000, lambda n: modal(private_metadata="x" * n)),
    "callback_id": (255, lambda n: modal(callback_id="x" * n)),
    "blocks": (100, lambda n: modal(*[DIVIDER] * n)),
    "section text": (3000, lambda n: modal(section(n))),
}
MALFORMED = {
    "unknown type": [{"type": "paragraph"}],
    "unknown key": [section(colour="red")],
    "null": [section(accessory=None)],
    "not an object": ["divider"],
    "empty text": [section("")],
    "empty section": [{"type": "section"}],
    "no elements": [actions()],
    "mrkdwn header": [{"type": "header", "text": mrkdwn(1)}],
    "mrkdwn button": [actions(button(text=mrkdwn(1)))],
    "verbatim plain text": [section() | {"text": plain(1) | {"verbatim": True}}],
    "relative url": [actions(button(url="/graph"))],
    "url without a host": [actions(button(url="http://:9090/graph"))],
    "style": [actions(button(style="default"))],
    "empty value": [actions(button(value=""))],
    "action_id twice": [actions(button(action_id="a"), button(action_id="a"))],
    "block_id twice": [section(block_id="a"), section(block_id="a")],
    "initial option": [field(choice("static_select", initial_option=option(0, "another label")))],
    "initial options": [field(choice("checkboxes", initial_options=[option(7)]))],
    "button as input": [field(button())],
    "optional": [field(optional="yes")],
}


@pytest.mark.parametrize("name", BLOCK_LIMITS)
def test_a_block_limit_passes_and_one_more_fails(name):
    limit, blocks = BLOCK_LIMITS[name]
    assert [refusal({"blocks": blocks(n)}) for n in (limit, limit + 1)] == [None, "invalid_blocks"]


@pytest.mark.parametrize("name", MALFORMED)
def test_malformed_blocks_are_refused(name):
    assert refusal({"blocks": MALFORMED[name]}) == "invalid_blocks"


@pytest.mark.parametrize("name", MODAL_LIMITS)
def test_a_modal_limit_passes_and_one_more_fails(slack, web, name):
    limit, view = MODAL_LIMITS[name]
    assert [error(open_view, slack, web, view(n)) for n in (limit, limit + 1)] == [None, "invalid_arguments"]


def test_a_modal_with_an_input_needs_submit(slack, web):
    view = {"type": "modal", "title": plain(1)}
    assert error(open_view, slack, web, view | {"blocks": [section()]}) is None
    assert error(open_view, slack, web, view | {"blocks": [field()]}) == "invalid_arguments"


def test_the_webhook_and_the_api_refuse_the_same_messages(slack, web):
    room = 13_000 - len(json.dumps([section(3000)] * 4 + [section("")]))
    messages = [{"text": "x" * n} for n in (0, 40_000, 40_001)]
    messages += [{"blocks": [section(3000)] * 4 + [section(n)]} for n in (room, room + 1)] + [{"blocks": [actions()]}]
    codes = ["no_text", None, "msg_too_long", None, "msg_blocks_too_long", "invalid_blocks"]
    assert [error(web.chat_postMessage, channel="incidents", **message) for message in messages] == codes
    replies = [WebhookClient(slack.webhook_url).send_dict(message) for message in messages]
    assert [(reply.status_code, reply.body) for reply in replies] == [(400, c) if c else (200, "ok") for c in codes]
    assert slack.refused == [code for code in codes if code] * 2
    assert slack.messages == [messages[1], messages[3]]
