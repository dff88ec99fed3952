"""Messages to Slack, through an incoming webhook."""

import logging
import re
from http.client import HTTPException
from typing import Any

from pydantic import BaseModel, Field, SecretStr, field_validator

from connectors.core.http import check_url
from connectors.core.secret_settings import secrets_from_files
from connectors.core.secrets import SecretFile

# The SDK logs the webhook's URL, which is a secret, when a request fails.
_SILENT = logging.getLogger(f"{__name__}.sdk")
_SILENT.disabled = True
# Slack answers with a bare code. Any other reply is a proxy's page, which may quote the URL.
_ERROR_CODE = re.compile(r"[a-z_]{1,60}")
_REFUSED = (400, 413)


class SlackSettings(BaseModel, frozen=True, extra="forbid"):
    webhook_url: SecretStr
    webhook_url_file: SecretFile | None = None
    timeout_seconds: int = Field(default=10, gt=0, le=600)

    _files = secrets_from_files()

    @field_validator("webhook_url")
    @classmethod
    def _is_url(cls, url: SecretStr) -> SecretStr:
        return SecretStr(check_url(url.get_secret_value()))


class SlackMessage(BaseModel, frozen=True):
    text: str  # Shown in notifications, and sent alone if Slack refuses the blocks.
    blocks: list[dict[str, Any]]


class NotDelivered(Exception):
    def __init__(self, reason: str, retry_after_seconds: float = 0, final: bool = False) -> None:
        super().__init__(reason)
        self.retry_after_seconds = retry_after_seconds
        self.final = final  # The message itself was refused, so sending it again is no use.


class SlackWebhook:
    def __init__(self, settings: SlackSettings) -> None:
        from slack_sdk.webhook import WebhookClient

        url = settings.webhook_url.get_secret_value()
        # The outbox does the retrying, so that it survives a restart.
        self._client = WebhookClient(url, timeout=settings.timeout_seconds, retry_handlers=[], logger=_SILENT)

    def send(self, message: SlackMessage) -> None:
        """Raises NotDelivered."""
        try:
            reply = self._client.send(text=message.text, blocks=message.blocks, unfurl_links=False)
            if reply.status_code in _REFUSED:
                reply = self._client.send(text=message.text, unfurl_links=False)
        except (OSError, HTTPException, ValueError, LookupError) as error:
            raise NotDelivered(f"Slack could not be reached: {_cause(error)}") from None
        status, body = reply.status_code, reply.body.strip()
        if not 200 <= status < 300:
            wait = next((str(value) for name, value in reply.headers.items() if name.lower() == "retry-after"), "")
            reason = f"Slack answered HTTP {status}" + (f": {body}" if _ERROR_CODE.fullmatch(body) else "")
            raise NotDelivered(reason, float(wait) if wait.isdecimal() else 0, final=status in _REFUSED)
        if body.startswith("<"):  # The SDK follows a redirect, such as one to a sign-in page, and drops the message.
            raise NotDelivered("Slack's webhook URL leads to a web page; check slack.webhook_url")


def _cause(error: Exception) -> str:
    """Never the error's whole text, which may quote the URL."""
    inner = getattr(error, "reason", None)
    cause = inner if isinstance(inner, Exception) else error
    return getattr(cause, "strerror", None) or type(cause).__name__
