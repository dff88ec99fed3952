"""How Grafana signs its webhook."""

from typing import Annotated

from pydantic import BaseModel, Field, SecretStr, field_validator

from connectors.core.config.secret_settings import secrets_from_files
from connectors.core.config.secrets import SecretFile

HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]


class GrafanaSettings(BaseModel, frozen=True, extra="forbid", hide_input_in_errors=True):
    """What the contact point has under HMAC Signature."""

    hmac_secret: SecretStr
    """The contact point's HMAC secret."""
    hmac_secret_file: SecretFile | None = None
    signature_header: HeaderName = "X-Grafana-Alerting-Signature"
    """The contact point's signature header."""
    timestamp_header: HeaderName | None = None
    """The contact point's timestamp header. Without one, a captured request can be replayed."""
    max_skew_seconds: float = Field(default=300, gt=0, le=86_400)
    """How far that timestamp may be from the service's clock."""

    _files = secrets_from_files()

    @field_validator("hmac_secret")
    @classmethod
    def _not_blank(cls, secret: SecretStr) -> SecretStr:
        if not secret.get_secret_value().strip():
            raise ValueError("is empty, so anyone could sign")
        return secret
