"""How Grafana signs its webhook."""

from typing import Annotated

from pydantic import Field, SecretStr

from connectors.core.config.secrets import SecretFile, SettingsWithSecrets
from connectors.core.errors import requiring

HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]
_NOT_BLANK = requiring(lambda secret: secret.get_secret_value().strip(), "is empty, so anyone could sign")


class GrafanaSettings(SettingsWithSecrets, frozen=True, hide_input_in_errors=True):
    """What the contact point has under HMAC Signature."""

    hmac_secret: Annotated[SecretStr, _NOT_BLANK]
    """The contact point's HMAC secret."""
    hmac_secret_file: SecretFile | None = None
    signature_header: HeaderName = "X-Grafana-Alerting-Signature"
    """The contact point's signature header."""
    timestamp_header: HeaderName | None = None
    """The contact point's timestamp header. Without one, a captured request can be replayed."""
    max_skew_seconds: float = Field(default=300, gt=0, le=86_400)
    """How far that timestamp may be from the service's clock."""
