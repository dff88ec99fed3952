"""The stand-in's clicks, modals, signatures and sockets."""

import contextlib
import json
import time
from urllib.parse import parse_qsl

import pytest
from slack_sdk import WebhookClient
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode import SocketModeClient
from websockets.sync.client import connect

from tests.support.slack.calls import (
    actions,
    button,
    choice,
    error,
    field,
    modal,
    open_view,
    option,
    post,
    section,
    text_input,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.filterwarnings("ignore:The top-level `text` argument is missing")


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
