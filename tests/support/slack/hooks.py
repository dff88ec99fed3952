"""The URLs that take a message without a token: the incoming webhook, and each interaction's `response_url`."""

import json
from dataclasses import dataclass

from tests.support.slack.blocks import Refused, check_message
from tests.support.slack.markup import is_true
from tests.support.slack.workspace import Post

STATUSES = {"channel_is_archived": 410, "no_service": 404, "expired_url": 404, "used_url": 404}  # Otherwise 400.


@dataclass
class ResponseUrl:
    issued: float
    user: str
    channel: str
    post: Post | None  # The one that was clicked.
    uses: int = 0


def _message(request):
    try:
        message = json.loads(request.body)
    except ValueError:
        message = None
    if not isinstance(message, dict):
        raise Refused("invalid_payload")
    return message


def incoming(slack, request):
    message, channel = _message(request), slack.find_channel("#incidents")
    if channel.archived:
        raise Refused("channel_is_archived")
    slack.spend("message", channel.id)
    check_message(message)
    slack.publish(channel.id, message)
    slack.messages.append(message)


def respond(slack, request):
    url = slack.response_urls.get(request.path)
    if not url:
        raise Refused("no_service")
    if slack.clock() - url.issued > 30 * 60:
        raise Refused("expired_url")
    if url.uses == 5:
        raise Refused("used_url")
    url.uses += 1
    message = _message(request)
    if url.post and is_true(message.get("delete_original")):
        slack.delete(url.post)
    elif url.post and is_true(message.get("replace_original", True)):  # After a click, replacing is the default.
        check_message(message)
        slack.edit(url.post, message)
    else:
        reply(slack, url.user, url.channel, message)


def reply(slack, user, channel_id, message):
    check_message(message)
    if message.get("response_type") == "in_channel":
        slack.publish(channel_id, message)
    else:
        slack.whisper(user, channel_id, message)
