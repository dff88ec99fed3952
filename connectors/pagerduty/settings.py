"""How to reach PagerDuty's REST API."""

from typing import Annotated

from pydantic import AfterValidator, Field

from connectors.core.config.secrets import NOT_BLANK, SecretFile, SettingsWithSecrets
from connectors.core.errors import shaped
from connectors.core.http.settings import BaseUrl, HeaderValue

_Email = Annotated[str, AfterValidator(str.strip), shaped(r"[!-~]+@[!-~]+", "the email address of a PagerDuty user")]
_ServiceId = Annotated[str, shaped(r"[A-Z0-9]+", "the id that ends a service's address in PagerDuty, such as PABC123")]


class PagerDutySettings(SettingsWithSecrets, frozen=True):
    api_key: Annotated[HeaderValue, NOT_BLANK]
    """A REST API key that may write."""
    api_key_file: SecretFile | None = None
    from_email: _Email
    """The PagerDuty user who appears as the notes' author."""
    url: BaseUrl = "https://api.pagerduty.com"
    """For the EU region, use `https://api.eu.pagerduty.com`."""
    service_ids: tuple[_ServiceId, ...] = ()
    """The services whose incidents are searched. By default, all."""
    timeout_seconds: float = Field(default=10, gt=0, le=600)
    """The time for one request."""
