"""The Web API's methods."""

import json
import re
from urllib.parse import parse_qsl

from tests.support.slack.blocks import Refused, check_message, check_modal
from tests.support.slack.markup import echoed
from tests.support.slack.workspace import APP, BOT, BOT_USER, DOMAIN, TEAM

_USER_ID = re.compile(r"[UW][A-Z0-9]{2,}")


def call(slack, request):
    """The fields of a successful reply. Raises Refused or Throttled."""
    name = request.path.removeprefix("/api/")
    if name not in _METHODS:
        raise Refused("unknown_method", req_method=name)
    method, token_type, scope = _METHODS[name]
    arguments, token = _read(request)
    if not token:
        raise Refused("not_authed")
    if token not in (slack.bot_token, slack.app_token):
        raise Refused("invalid_auth")
    arguments["token_type"] = "bot" if token == slack.bot_token else "app"
    if token_type not in (None, arguments["token_type"]):
        raise Refused("not_allowed_token_type")
    if scope and scope not in slack.scopes:
        raise Refused("missing_scope", needed=scope, provided=",".join(slack.scopes))
    return method(slack, arguments)


def _read(request):
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    token = token if scheme == "Bearer" else None
    if request.body and request.headers.get("content-type", "").startswith("application/json"):
        arguments = _json(request.body, "invalid_json")
        if not isinstance(arguments, dict):
            raise Refused("json_not_object")
    else:
        form = dict(parse_qsl(request.body.decode(errors="replace")))
        arguments, token = request.query | form, token or form.get("token")
    for key, code in (("blocks", "invalid_blocks_format"), ("view", "invalid_arguments")):
        if isinstance(arguments.get(key), str):
            arguments[key] = _json(arguments[key], code)
    return arguments, token


def _json(text, code):
    try:
        return json.loads(text)
    except ValueError:
        raise Refused(code) from None


def _required(arguments, *names):
    for name in names:
        if not arguments.get(name):
            raise Refused("invalid_arguments", f"[ERROR] missing required field: {name}")


def _writable(slack, name_or_id, needs_membership=False):
    channel = slack.find_channel(name_or_id)
    if not channel or (channel.private and not channel.member):
        raise Refused("channel_not_found")
    if channel.archived:
        raise Refused("is_archived")
    if not channel.member and (needs_membership or "chat:write.public" not in slack.scopes):
        raise Refused("not_in_channel")
    return channel


def _auth_test(slack, arguments):
    if arguments["token_type"] == "app":
        return {"app_name": "App", "app_id": APP}
    names = {"url": f"{slack.url}/", "team": DOMAIN.title(), "user": "app"}
    return names | {"team_id": TEAM, "user_id": BOT_USER, "bot_id": BOT, "is_enterprise_install": False}


def _post_message(slack, arguments):
    _required(arguments, "channel")
    to = str(arguments["channel"])
    channel = _writable(slack, slack.add_channel(f"@{to}", private=True, member=True) if _USER_ID.fullmatch(to) else to)
    slack.spend("message", channel.id)
    check_message(arguments)
    post = slack.publish(channel.id, arguments)
    return {"channel": channel.id, "ts": post.ts, "message": post.as_message()}


def _update(slack, arguments):
    slack.spend("chat.update")
    _required(arguments, "channel", "ts")
    channel = _writable(slack, arguments["channel"])
    if channel.id != arguments["channel"]:
        raise Refused("channel_not_found")
    post = slack.find_post(channel.id, arguments["ts"])
    if not post or post.deleted:
        raise Refused("message_not_found")
    check_message(arguments)
    text = arguments.get("text")
    if text and len(text.encode(errors="surrogatepass")) > 4000:  # Documented as characters, but measured as bytes.
        raise Refused("msg_too_long")
    # Text without blocks removes the blocks, as an empty list does.
    slack.edit(post, arguments | {"text": post.text if text is None else text})
    return {"channel": channel.id, "ts": post.ts, "text": post.text, "message": post.as_message()}


def _post_ephemeral(slack, arguments):
    slack.spend("chat.postEphemeral")
    _required(arguments, "channel", "user")
    # chat:write.public is not enough here: node-slack-sdk issue 977.
    channel = _writable(slack, arguments["channel"], needs_membership=True)
    if not _USER_ID.fullmatch(str(arguments["user"])):
        raise Refused("user_not_in_channel")
    check_message(arguments)
    slack.whisper(arguments["user"], channel.id, arguments)
    return {"message_ts": slack.new_ts()}


def _open_view(slack, arguments):
    slack.spend("views.open")
    _required(arguments, "trigger_id", "view")
    trigger, view = str(arguments["trigger_id"]), arguments["view"]
    check_modal(view)
    if trigger not in slack.triggers:
        raise Refused("invalid_trigger_id")
    if slack.triggers[trigger] is None:
        raise Refused("exchanged_trigger_id")
    if slack.clock() - slack.triggers[trigger] > 3:
        raise Refused("expired_trigger_id")
    slack.triggers[trigger] = None
    slack.notice(view)
    view_id = slack.new_id("V")
    defaults = {"private_metadata": "", "callback_id": "", "external_id": "", "close": None, "submit": None}
    defaults |= {"clear_on_close": False, "notify_on_close": False, "previous_view_id": None}
    ids = {"id": view_id, "root_view_id": view_id, "team_id": TEAM, "app_id": APP, "bot_id": BOT}
    opened = defaults | view | ids | {"hash": slack.new_ts(), "blocks": echoed(view["blocks"]), "state": {"values": {}}}
    slack.views.append(opened)
    return {"view": opened}


def _open_connection(slack, _):
    return {"url": slack.sockets.new_url()}


# Each with the token and the scope that it needs.
_METHODS = {
    "auth.test": (_auth_test, None, None),
    "chat.postMessage": (_post_message, "bot", "chat:write"),
    "chat.update": (_update, "bot", "chat:write"),
    "chat.postEphemeral": (_post_ephemeral, "bot", "chat:write"),
    "views.open": (_open_view, "bot", None),
    "apps.connections.open": (_open_connection, "app", None),
}
