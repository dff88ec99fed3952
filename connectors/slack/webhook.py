"""Messages to Slack, through an incoming webhook."""

from connectors.core.delivery import NotDelivered
from connectors.slack.message import AS_WRITTEN, ERROR_CODE, SlackMessage
from connectors.slack.posting import post_json
from connectors.slack.settings import SlackSettings

_REFUSED = (400, 413)
_SETTING = "slack.webhook_url"


def send_to_webhook(settings: SlackSettings, message: SlackMessage) -> None:
    """Raises NotDelivered. The outbox does the retrying, so that it survives a restart."""
    assert settings.webhook_url
    url, seconds = settings.webhook_url.get_secret_value(), settings.timeout_seconds
    reply = post_json(url, message.model_dump() | AS_WRITTEN, seconds, _SETTING)
    if reply.status in _REFUSED:
        reply = post_json(url, {"text": message.text} | AS_WRITTEN, seconds, _SETTING)
    status, body = reply.status, reply.text.strip()
    if not 200 <= status < 300:
        reason = f"Slack answered HTTP {status}" + (f": {body}" if ERROR_CODE.fullmatch(body) else "")
        raise NotDelivered.of_status(reason, status, reply.headers)
    if body.startswith("<"):  # Such as a proxy's sign-in page.
        raise NotDelivered(f"Slack's webhook URL leads to a web page; check {_SETTING}", "setup")
