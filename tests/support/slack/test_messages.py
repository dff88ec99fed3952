"""The stand-in's Web API: rights, threads, rates and what a post shows."""

import json

import pytest
from slack_sdk import WebhookClient
from slack_sdk.errors import SlackApiError

from tests.support.slack.calls import (
    actions,
    button,
    choice,
    client,
    dialog,
    error,
    mrkdwn,
    plain,
    post,
    section,
)
from tests.support.stand_in import Reply

pytestmark = pytest.mark.filterwarnings("ignore:The top-level `text` argument is missing")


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
