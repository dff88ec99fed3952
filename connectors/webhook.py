"""Messages to any receiver, signed as the Standard Webhooks specification says."""

import hmac
import ssl
from base64 import b64decode, b64encode
from datetime import datetime
from pathlib import Path
from typing import Annotated

import httpx
from pydantic import Field, SecretStr

from connectors.core.config.secrets import SecretFile, SettingsWithSecrets
from connectors.core.delivery import NotDelivered
from connectors.core.errors import requiring
from connectors.core.http.posting import Receiver, socket_error
from connectors.core.http.settings import CaFile, SecretUrl

_BASE64_PREFIX = "whsec_"


def _key_of(secret: SecretStr) -> bytes:
    text = secret.get_secret_value()
    if not text.startswith(_BASE64_PREFIX):
        return text.encode()
    encoded = text.removeprefix(_BASE64_PREFIX).strip()
    try:
        return b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        raise ValueError(f"expected base64 after {_BASE64_PREFIX}") from None


class WebhookSettings(SettingsWithSecrets, frozen=True):
    url: SecretUrl
    """The address that events are posted to."""
    url_file: SecretFile | None = None
    secret: Annotated[SecretStr, requiring(_key_of, "may not be empty")]
    """The signing secret, as `whsec_` and 32 random bytes in base64."""
    secret_file: SecretFile | None = None
    timeout_seconds: float = Field(default=10, gt=0, le=600)
    """The time for one request."""
    ca_file: CaFile | None = None
    """PEM certificates to trust."""

    @property
    def key(self) -> bytes:
        return _key_of(self.secret)


class _WebhookReceiver(Receiver):
    def unreachable(self, error: BaseException) -> NotDelivered:
        if isinstance(error, httpx.InvalidURL | UnicodeError):
            return NotDelivered("The webhook's url is not valid", "setup")
        if isinstance(socket_error(error), ssl.SSLCertVerificationError):
            return NotDelivered("The webhook's certificate is not trusted; check its url and ca_file", "setup")
        return super().unreachable(error)


def send_signed(settings: WebhookSettings, message_id: str, body: bytes, now: datetime) -> None:
    """Makes one attempt to post the JSON `body`. Raises NotDelivered.

    `message_id` is ASCII with no full stop, and the same on each attempt. `now` is the time of this attempt.
    """
    url, headers = settings.url.get_secret_value(), _headers(settings.key, message_id, body, now)
    receiver = _WebhookReceiver("The webhook", lambda: _trust(settings.ca_file), reads_replies=False)
    reply = receiver.post(url, body, headers, settings.timeout_seconds, "webhook.url")
    if not 200 <= reply.status < 300:
        raise NotDelivered.of_status(f"The webhook answered HTTP {reply.status}", reply.status, reply.headers)


def _headers(key: bytes, message_id: str, body: bytes, now: datetime) -> dict[str, str]:
    timestamp = str(int(now.timestamp()))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }


def _trust(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()
    except OSError:
        raise NotDelivered("The webhook's ca_file can no longer be used", "setup") from None
