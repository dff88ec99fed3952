"""What the stand-in's own tests send to it, through Slack's clients."""

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError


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
