"""Slack's Web API. Each call is made once: the outbox does the retrying, so that it survives a restart."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.request import Request

from connectors.core.delivery import Fault, NotDelivered
from connectors.slack.message import AS_WRITTEN, ERROR_CODE, SILENT, Block, SlackMessage
from connectors.slack.posting import SLACK, post_json
from connectors.slack.settings import SlackSettings

if TYPE_CHECKING:
    from slack_sdk import WebClient
    from slack_sdk.web import SlackResponse

# Failures come as HTTP 200, with one of these codes. Any other is taken for a fault in the set-up.
_OUTAGES = ("ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout")
_OF_THE_MESSAGE = ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long", "no_text")
_MOST_TEXT_BYTES = 4000  # Of an edit.
NO_CHANNEL = ("channel_not_found", "not_in_channel", "is_archived", "restricted_action")
NO_MESSAGE = (*NO_CHANNEL, "message_not_found", "cant_update_message", "edit_window_closed", "thread_not_found")
_ADVICE = {
    "channel_not_found": "check its name, and invite the app if it is private",
    "not_in_channel": "invite the app",
}


class SlackRefusal(NotDelivered):
    def __init__(self, code: str) -> None:
        fault: Fault = "outage" if code in _OUTAGES else "message" if code in _OF_THE_MESSAGE else "setup"
        super().__init__(f"Slack answered {code}" + (f"; {_ADVICE[code]}" if code in _ADVICE else ""), fault)
        self.code = code


@dataclass(frozen=True)
class Posted:
    channel: str  # Its id, which an edit needs.
    ts: str


def web_client(settings: SlackSettings) -> "WebClient":
    from slack_sdk import WebClient

    class Client(WebClient):
        def _perform_urllib_http_request_internal(self, url: str, req: Request) -> dict[str, Any]:
            """The SDK has no public place for a transport."""
            assert isinstance(req.data, bytes | None)
            reply = SLACK.post(url, req.data, dict(req.header_items()), self.timeout, "slack.api_url")
            return {"status": reply.status, "headers": reply.headers, "body": reply.text}

    token = settings.bot_token.get_secret_value() if settings.bot_token else None
    url = settings.api_url.rstrip("/") + "/"
    return Client(token, url, settings.timeout_seconds, retry_handlers=[], logger=SILENT)


class SlackApi:
    """Each method raises NotDelivered."""

    def __init__(self, settings: SlackSettings) -> None:
        self._client = web_client(settings)

    def post(self, channel: str, message: SlackMessage, thread: str | None = None) -> Posted:
        reply = _with_fallback(self._client.chat_postMessage, message, channel=channel, thread_ts=thread, **AS_WRITTEN)
        return Posted(str(reply["channel"]), str(reply["ts"]))

    def edit(self, posted: Posted, message: SlackMessage) -> None:
        _with_fallback(self._client.chat_update, message, channel=posted.channel, ts=posted.ts, parse="none")

    def reply_privately(self, response_url: str, text: str) -> None:
        """To whoever clicked, alone. Unlike chat.postEphemeral, this works in a channel that the app has not joined."""
        message = {"text": text, "response_type": "ephemeral", "replace_original": False} | AS_WRITTEN
        reply = post_json(response_url, message, self._client.timeout, "Slack's response_url")
        if reply.status != 200:
            raise NotDelivered.of_status(f"Slack answered HTTP {reply.status}", reply.status, reply.headers)

    def open_form(self, trigger_id: str, view: Block) -> None:
        call(lambda: self._client.views_open(trigger_id=trigger_id, view=view))

    def workspace(self) -> str:
        return str(call(self._client.auth_test)["team"])


def _with_fallback(method: Callable[..., "SlackResponse"], message: SlackMessage, **fields: Any) -> "SlackResponse":
    text = message.text.encode(errors="replace")[:_MOST_TEXT_BYTES].decode(errors="ignore")
    try:
        return call(lambda: method(text=text, blocks=message.blocks, **fields))
    except NotDelivered as error:
        if error.fault != "message":
            raise
    return call(lambda: method(text=text, blocks=[], **fields))


def call(request: Callable[[], "SlackResponse"]) -> "SlackResponse":
    from slack_sdk.errors import SlackApiError, SlackClientError

    try:
        return request()
    except SlackApiError as error:
        reply = error.response
        # For a body that is not JSON, the SDK may hand over its raw reply.
        status, headers = (
            (reply["status"], reply["headers"]) if isinstance(reply, dict) else (reply.status_code, reply.headers)
        )
        data = getattr(reply, "data", None)
        code = str(data.get("error")) if isinstance(data, dict) else ""
        if status == 200 and ERROR_CODE.fullmatch(code):
            raise SlackRefusal(code) from None
        raise NotDelivered.of_status(f"Slack answered HTTP {status}", status, headers) from None
    except (SlackClientError, ValueError, LookupError) as error:
        raise SLACK.unreachable(error) from None
