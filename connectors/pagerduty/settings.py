"""How to reach PagerDuty's REST API."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, SecretStr, field_validator

from connectors.core.config.secret_settings import secrets_from_files
from connectors.core.config.secrets import SecretFile
from connectors.core.http.settings import BaseUrl, HeaderValue


def _is_id(text: str) -> str:
    if not re.fullmatch(r"[A-Z0-9]+", text):
        raise ValueError("expected the id that ends a service's address in PagerDuty, such as PABC123")
    return text


class PagerDutySettings(BaseModel, frozen=True, extra="forbid"):
    api_key: HeaderValue
    api_key_file: SecretFile | None = None
    from_email: str  # The user whose name the notes bear.
    url: BaseUrl = "https://api.pagerduty.com"  # The EU region has https://api.eu.pagerduty.com.
    service_ids: tuple[Annotated[str, AfterValidator(_is_id)], ...] = ()
    timeout_seconds: float = Field(default=10, gt=0, le=600)

    _files = secrets_from_files()

    @field_validator("api_key")
    @classmethod
    def _is_given(cls, key: SecretStr) -> SecretStr:
        if not key.get_secret_value():
            raise ValueError("may not be empty")
        return key

    @field_validator("from_email")
    @classmethod
    def _is_address(cls, address: str) -> str:
        if not re.fullmatch(r"[!-~]+@[!-~]+", address.strip()):
            raise ValueError("expected the email address of a PagerDuty user")
        return address.strip()
