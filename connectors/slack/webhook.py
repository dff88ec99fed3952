"""Messages to Slack, through an incoming webhook."""

from connectors.core.delivery import NotDelivered
from connectors.slack.message import AS_WRITTEN, ERROR_CODE, SILENT, TRANSPORT_ERRORS, SlackMessage, unreachable
from connectors.slack.settings import SlackSettings

_REFUSED = (400, 413)


class SlackWebhook:
    def __init__(self, settings: SlackSettings) -> None:
        from slack_sdk.webhook import WebhookClient

        assert settings.webhook_url
        url = settings.webhook_url.get_secret_value()
        # The outbox does the retrying, so that it survives a restart.
        self._client = WebhookClient(url, timeout=settings.timeout_seconds, retry_handlers=[], logger=SILENT)

    def send(self, message: SlackMessage) -> None:
        """Raises NotDelivered."""
        try:
            reply = self._client.send_dict(message.model_dump() | AS_WRITTEN)
            if reply.status_code in _REFUSED:
                reply = self._client.send_dict({"text": message.text} | AS_WRITTEN)
        except TRANSPORT_ERRORS as error:
            raise unreachable(error) from None
        status, body = reply.status_code, reply.body.strip()
        if not 200 <= status < 300:
            reason = f"Slack answered HTTP {status}" + (f": {body}" if ERROR_CODE.fullmatch(body) else "")
            raise NotDelivered.of_status(reason, status, reply.headers)
        if body.startswith("<"):  # The SDK follows a redirect, such as one to a sign-in page, and drops the message.
            raise NotDelivered("Slack's webhook URL leads to a web page; check slack.webhook_url", "setup")
