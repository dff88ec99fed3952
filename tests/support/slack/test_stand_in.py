"""The stand-in, through Slack's own clients: a stand-in that is too kind would let the app's tests pass wrongly."""

import contextlib
import json
import time
from urllib.parse import parse_qsl

import pytest
from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode import SocketModeClient
from websockets.sync.client import connect

from tests.support.slack import FakeSlack, refusal
from tests.support.stand_in import Reply
from tests.support.waiting import eventually

pytestmark = pytest.mark.filterwarnings("ignore:The top-level `text` argument is missing")


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def slack():
    with FakeSlack(clock=Clock()) as slack:
        yield slack


@pytest.fixture
def web(slack):
    return client(slack, slack.bot_token)


def client(slack, token):
    return WebClient(token, base_url=slack.api_url)


def error(method, *arguments, **named):
    try:
        method(*arguments, **named)
    except SlackApiError as failure:
        assert failure.response.status_code == 200
        return failure.response["error"]
    return None


def post(web, text="hello", channel="#incidents", **more):
    return web.chat_postMessage(channel=channel, text=text, **more)


def plain(text):
    return {"type": "plain_text", "text": "x" * text if isinstance(text, int) else text}


def mrkdwn(text, **more):
    return plain(text) | {"type": "mrkdwn"} | more


def section(text="x", **more):
    return {"type": "section", "text": mrkdwn(text)} | more


def actions(*elements):
    return {"type": "actions", "elements": list(elements)}


def button(label="Go", **more):
    return {"type": "button", "text": plain(label)} | more


def dialog(**parts):
    parts = {"title": 1, "text": 1, "confirm": 1, "deny": 1} | parts
    return actions(button(confirm={key: plain(length) for key, length in parts.items()}))


def option(value, label="x"):
    return {"text": plain(label), "value": str(value)}


def choice(kind, count=2, **more):
    return {"type": kind, "options": [option(n) for n in range(count)]} | more


def field(element=None, **more):
    return {"type": "input", "label": plain("x"), "element": element or text_input()} | more


def text_input(**more):
    return {"type": "plain_text_input"} | more


def modal(*blocks, **more):
    return {"type": "modal", "title": plain("x"), "submit": plain("x"), "blocks": list(blocks)} | more


def open_view(slack, web, view):
    return web.views_open(trigger_id=slack.command("/go")["trigger_id"], view=view)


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


def test_tokens_and_scopes_are_checked(slack, web):
    assert web.auth_test().headers["x-oauth-scopes"] == "app_mentions:read,chat:write,chat:write.public,commands"
    codes = [error(post, client(slack, token)) for token in (None, "xoxb-wrong", slack.app_token)]
    assert codes == ["not_authed", "invalid_auth", "not_allowed_token_type"]
    assert error(web.apps_connections_open, app_token=slack.bot_token) == "not_allowed_token_type"
    assert error(web.api_call, "chat.shout") == "unknown_method"
    slack.scopes = ["commands"]
    assert error(post, web) == "missing_scope"


def test_where_the_app_may_post(slack, web):
    public = slack.add_channel("public")
    slack.add_channel("hidden", private=True)
    slack.add_channel("invited", private=True, member=True)
    slack.add_channel("old", archived=True)
    assert {post(web, channel=name)["channel"] for name in ("#public", "public", public)} == {public}
    codes = [error(post, web, channel=name) for name in ("nowhere", "hidden", "invited", "old", "U0ANA")]
    assert codes == ["channel_not_found", "channel_not_found", None, "is_archived", None]
    assert error(web.chat_postEphemeral, channel=public, user="U0ANA", text="psst") == "not_in_channel"
    slack.scopes = ["chat:write"]
    assert [error(post, web, channel=name) for name in ("public", "incidents")] == ["not_in_channel", None]


def test_a_form_body_works_like_json(slack, web):
    form = {"channel": "#incidents", "text": "@here", "link_names": True, "blocks": json.dumps([section("a &amp; b")])}
    web.api_call("chat.postMessage", params=form)
    assert (slack.posts()[0].shown, slack.pings) == ("a & b", ["<!here>"])


def test_replies_and_ephemerals_are_not_top_level(slack, web):
    first = post(web)
    post(web, "reply", thread_ts=first["ts"], reply_broadcast=True)
    web.chat_postEphemeral(channel=first["channel"], user="U0ANA", text="psst")
    (parent,) = slack.posts()
    assert [(reply.text, reply.broadcast) for reply in parent.replies] == [("reply", True)]
    assert slack.ephemerals == [("U0ANA", parent.channel, "psst")]


def test_a_deleted_post_cannot_be_updated_and_a_reply_to_it_lands_in_the_channel(slack, web):
    first = post(web)
    slack.delete(slack.posts()[0])
    assert error(web.chat_update, channel=first["channel"], ts=first["ts"], text="new") == "message_not_found"
    assert "thread_ts" not in post(web, "orphan", thread_ts=first["ts"])["message"]
    assert [post.text for post in slack.posts()] == ["orphan"]


def test_an_update_needs_the_channel_id_and_at_most_4000_bytes(web):
    first = post(web)
    assert error(web.chat_update, channel="#incidents", ts=first["ts"], text="new") == "channel_not_found"
    texts = ("x" * 4000, "x" * 4001, "é" * 2000, "é" * 2001)
    codes = [error(web.chat_update, channel=first["channel"], ts=first["ts"], text=text) for text in texts]
    assert codes == [None, "msg_too_long"] * 2


@pytest.mark.parametrize("blocks", [None, []])
def test_an_update_with_only_text_removes_the_blocks(slack, web, blocks):
    first = post(web, blocks=[section("old")])
    web.chat_update(channel=first["channel"], ts=first["ts"], text="new", blocks=blocks)
    assert slack.posts()[0].versions == [("hello", [section("old")]), ("new", [])]


def test_scripted_replies_and_an_outage_reach_the_api(slack, web):
    slack.scripted = [Reply(200, {"ok": False, "error": "fatal_error"})]
    assert [error(post, web), error(post, web)] == ["fatal_error", None]
    slack.down = True
    assert refused_with(post, web).status_code == WebhookClient(slack.webhook_url).send(text="x").status_code == 503


def refused_with(method, *arguments, **named):
    with pytest.raises(SlackApiError) as failure:
        method(*arguments, **named)
    return failure.value.response


def test_a_channel_takes_a_small_burst_and_then_one_message_a_second(slack, web):
    slack.rate_limited = True
    for _ in range(3):
        post(web)
    response = refused_with(post, web)
    assert (response.status_code, response["error"], response.headers["Retry-After"]) == (429, "ratelimited", "3")
    assert WebhookClient(slack.webhook_url).send(text="x").status_code == 429
    post(web, channel=slack.add_channel("other"))
    for slack.clock.now in range(3, 10):
        post(web)
    assert slack.throttled == 2


def test_fifty_updates_a_minute(slack, web):
    slack.rate_limited = True
    first = post(web)
    update = {"channel": first["channel"], "ts": first["ts"], "text": "new"}
    for _ in range(50):
        web.chat_update(**update)
    slack.clock.now = 59
    assert refused_with(web.chat_update, **update).headers["Retry-After"] == "1"
    slack.clock.now = 60
    web.chat_update(**update)


def in_block(text):
    return {"blocks": [{"type": "section", "text": text}]}


URL = "https://a.example/?b=1&c=2"
PARSED = [
    ({"text": "<!channel> <@U0ANA|ana> <!subteam^S1|@sre>"}, ["<!channel>", "<@U0ANA>", "<!subteam^S1>"], []),
    ({"text": "&lt;!channel&gt; @here"}, [], []),
    ({"text": "@here", "parse": "full"}, ["<!here>"], []),
    (in_block(mrkdwn("*@channel* ana@here")), ["<!channel>"], []),
    (in_block(mrkdwn(f"@channel {URL} <!everyone>", verbatim=True)), ["<!everyone>"], []),
    (in_block(plain(f"<!channel> @here {URL}")), [], []),
    (in_block(mrkdwn(f"<{URL.replace('&', '&amp;')}|graph>", verbatim=True)), [], [URL]),
    (in_block(mrkdwn(f"see {URL}, or example.com.")), [], [URL, "example.com"]),
    ({"text": f"&lt;{URL}&gt;"}, [], [URL]),
    ({"text": URL, "parse": "none"}, [], []),
    ({"blocks": [actions(button(url=URL))]}, [], [URL]),
    ({"blocks": [{"type": "markdown", "text": f"[graph]({URL})"}]}, [], [URL]),
]


@pytest.mark.parametrize(("message", "pings", "links"), PARSED)
def test_mentions_and_links(slack, web, message, pings, links):
    web.chat_postMessage(channel="#incidents", **message)
    assert (slack.pings, slack.links) == (pings, links)


def test_what_a_post_shows(slack, web):
    post(web, blocks=[section(f"<{URL}|a &lt; b> &amp;lt;"), dialog(), actions(choice("overflow"))])
    assert (slack.posts()[0].shown, list(slack.posts()[0].buttons)) == ("a < b &lt;\nGo", ["Go"])


def test_a_click_gives_a_trigger_that_works_once_and_for_three_seconds(slack, web):
    first = post(web, blocks=[actions(button("Undo", action_id="undo", value="7"))])
    prompt, late = (slack.click(slack.posts()[0], "Undo", user="U0BEN") for _ in range(2))
    (action,) = prompt["actions"]
    assert (action["action_id"], action["value"], prompt["user"]["id"]) == ("undo", "7", "U0BEN")
    assert (prompt["channel"]["id"], prompt["container"]["message_ts"]) == (first["channel"], first["ts"])
    slack.clock.now = 3
    triggers = (prompt["trigger_id"], prompt["trigger_id"], "made up")
    codes = [error(web.views_open, trigger_id=trigger, view=modal()) for trigger in triggers]
    assert codes == [None, "exchanged_trigger_id", "invalid_trigger_id"]
    slack.clock.now = 3.01
    assert error(web.views_open, trigger_id=late["trigger_id"], view=modal()) == "expired_trigger_id"


def test_a_submission_holds_what_a_person_could_enter(slack, web):
    blocks = [
        field(text_input(action_id="why", max_length=5), block_id="a"),
        field(text_input(action_id="note"), block_id="b", optional=True),
        field(choice("static_select", action_id="which", initial_option=option(1)), block_id="c"),
        field(choice("checkboxes", action_id="also"), block_id="d", optional=True),
    ]
    open_view(slack, web, modal(*blocks, private_metadata="7"))
    payload = slack.submit(slack.views[0], {"why": "12345"})
    state = payload["view"]["state"]["values"]
    assert (payload["type"], payload["view"]["private_metadata"]) == ("view_submission", "7")
    assert state["a"] == {"why": {"type": "plain_text_input", "value": "12345"}}
    assert (state["b"]["note"]["value"], state["d"]["also"]["selected_options"]) == (None, [])
    assert state["c"]["which"]["selected_option"]["value"] == "1"
    for wrong in ({"why": ""}, {"why": "123456"}, {"which": "9"}, {"also": ["9"]}, {"who": "x"}):
        with pytest.raises(AssertionError):
            slack.submit(slack.views[0], {"why": "x"} | wrong)
    slack.acknowledged(payload, {"response_action": "errors", "errors": {"a": "No."}})
    with pytest.raises(AssertionError, match="block_id"):
        slack.acknowledged(payload, {"response_action": "errors", "errors": {"why": "No."}})


def test_a_response_url_works_five_times_and_for_half_an_hour(slack):
    busy, late = (WebhookClient(slack.command("/go")["response_url"]) for _ in range(2))
    slack.clock.now = 1800
    assert [busy.send(text="psst").body for _ in range(6)] == ["ok"] * 5 + ["used_url"]
    slack.clock.now = 1801
    assert late.send(text="psst").body == "expired_url"
    assert (len(slack.ephemerals), slack.posts(), slack.messages) == (5, [], [])


def test_a_response_to_a_click_replaces_the_post_unless_told_not_to(slack, web):
    post(web, blocks=[actions(button())])
    (clicked,) = slack.posts()
    respond = WebhookClient(slack.click(clicked, "Go")["response_url"]).send
    respond(text="psst", replace_original=False)
    assert (clicked.shown, slack.ephemerals[0].text) == ("Go", "psst")
    respond(text="gone")
    assert clicked.shown == "gone"


def test_signatures_satisfy_the_sdk(slack, web):
    post(web, blocks=[actions(button())])
    click, command = slack.click(slack.posts()[0], "Go"), slack.command("/go", "a & é")
    valid = SignatureVerifier(slack.signing_secret).is_valid_request
    assert valid(*slack.signed(click)) and valid(*slack.signed(command))
    assert not valid(*slack.signed(click, secret="another"))
    assert not valid(*slack.signed(click, timestamp=time.time() - 301))
    assert json.loads(dict(parse_qsl(slack.signed(click)[0].decode()))["payload"]) == click
    assert dict(parse_qsl(slack.signed(command)[0].decode())) == command


def test_socket_mode_delivers_retries_and_reconnects(slack, web):
    received = []

    def listen(app, request):
        received.append((request.type, request.retry_attempt))
        text = request.payload.get("text")
        if text != "ignore":
            ack = {"envelope_id": request.envelope_id} | ({"payload": {"text": text}} if text else {})
            app.send_socket_mode_response(ack)

    post(web, blocks=[section(3000), actions(button())])
    with contextlib.closing(SocketModeClient(slack.app_token, web_client=web, ping_interval=1)) as app:
        app.socket_mode_request_listeners.append(listen)
        app.connect()
        eventually(lambda: app.current_session.last_ping_pong_time, what="a pong")
        assert slack.over_socket(slack.click(slack.posts()[0], "Go")) is None
        assert slack.redeliver() is None
        before = app.wss_uri
        slack.drop_sockets()
        assert slack.over_socket(slack.command("/go", "again")) == {"text": "again"}
        assert received == [("interactive", None), ("interactive", 1), ("slash_commands", None)]
        assert (slack.connected, app.wss_uri != before, slack.ephemerals[0].text) == (1, True, "again")
        with pytest.raises(AssertionError, match="no ack"):
            slack.over_socket(slack.command("/go", "ignore"), timeout=0.05)
    eventually(lambda: slack.connected == 0, what="the connection to close")


def test_ten_sockets_at_most(slack, web):
    with contextlib.ExitStack() as stack:
        greetings = []
        for _ in range(11):
            url = web.apps_connections_open(app_token=slack.app_token)["url"]
            greetings.append(json.loads(stack.enter_context(connect(url, proxy=None)).recv(10))["type"])
        assert (greetings, slack.connected) == (["hello"] * 10 + ["disconnect"], 10)
