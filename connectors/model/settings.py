"""Which model to ask, and how much it may cost."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, FilePath, ValidationError, model_validator

from connectors.core.errors import first_problem, shaped
from connectors.core.http.settings import BaseUrl, CaFile, HeaderFile, HeaderValue, HttpSettings

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_MOST_REPLY_MEGABYTES = 1


class IncidentLimits(BaseModel, frozen=True, extra="forbid"):
    """For an incident's report and all the questions about it, or for one command."""

    calls: int = Field(default=60, ge=0)
    """The most calls, including refused ones."""
    tokens: int = Field(default=200_000, ge=0)
    """The most tokens."""
    seconds: float = Field(default=600, ge=0, allow_inf_nan=False)
    """The most time in calls."""


class DayLimits(BaseModel, frozen=True, extra="forbid"):
    """For the last 24 hours."""

    calls: int = Field(default=1000, ge=0)
    """The most calls, including refused ones."""
    tokens: int = Field(default=3_000_000, ge=0)
    """The most tokens."""
    seconds: float = Field(default=14_400, ge=0, allow_inf_nan=False)
    """The most time in calls."""


class ModelSettings(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    base_url: BaseUrl = Field(repr=False)
    """The endpoint. `/v1` is added to an address with no path."""
    name: Annotated[str, shaped(r"[!-~]{1,200}", "the model's name, or on Azure the deployment's")]
    """The model's name, or on Azure the deployment's."""
    api_key: HeaderValue | None = None
    """The key. `OPENAI_API_KEY` and similar variables are not read."""
    api_key_file: HeaderFile | None = None
    api_version: Annotated[str, shaped(r"[\w-]+", "a version of Azure's API, such as 2024-10-21")] | None = None
    """The version of Azure's dated API, such as `2024-10-21`."""
    headers: dict[str, HeaderValue] = {}
    """More headers."""
    ca_file: CaFile | None = None
    """PEM certificates to trust."""
    cert_file: FilePath | None = None
    """A PEM client certificate."""
    key_file: FilePath | None = None
    """The certificate's unencrypted key."""
    timeout_seconds: float = Field(default=30, gt=0, le=3600)
    """The time for one call. A model on a CPU needs minutes."""
    json_schema: bool = True
    """Whether to send a JSON schema. If the endpoint takes none, false saves the call that finds that out."""
    prompt_tokens: int = Field(default=3200, ge=1500, le=1_000_000)
    """The longest prompt. With `reply_tokens`, the default fits a context of 4,000."""
    reply_tokens: int = Field(default=800, ge=100, le=100_000)
    """The longest reply."""
    reasoning_tokens: int = Field(default=12_000, ge=0, le=200_000)
    """Added to `reply_tokens` once a reply was cut off by the model's reasoning."""
    reasoning_seconds: float = Field(default=120, ge=0, le=3600)
    """Added to `timeout_seconds` in the same case."""
    max_probes: int = Field(default=6, ge=0, le=30)
    """The most probes that the model may ask for in one investigation."""
    max_concurrency: int = Field(default=1, ge=1, le=16)
    """Incidents that each replica enriches at once."""
    per_incident: IncidentLimits = IncidentLimits()
    """The budget for an incident's enrichment, questions and patch, or for one command."""
    per_day: DayLimits = DayLimits()
    """The budget for the last 24 hours, across all that share the database."""
    input_price: float = Field(default=0, ge=0, allow_inf_nan=False)
    """The price of a million input tokens, in any currency, for reporting the cost."""
    output_price: float = Field(default=0, ge=0, allow_inf_nan=False)
    """The price of a million output tokens."""

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        if self.api_key and self.api_key_file:
            raise ValueError("set either api_key or api_key_file, not both")
        if "@" in urlsplit(self.base_url).netloc:
            raise ValueError("base_url cannot hold an account; set api_key, or an Authorization header in headers")
        try:
            _ = self.http
        except ValidationError as error:
            raise ValueError(first_problem(error)[1]) from None
        return self

    @property
    def is_azure(self) -> bool:
        return bool(self.api_version) or (urlsplit(self.base_url).hostname or "").endswith(_AZURE_HOSTS)

    @property
    def http(self) -> HttpSettings:
        """People paste the address with or without its last parts."""
        url = self.base_url.rstrip("/").removesuffix("/chat/completions")
        parts, key = urlsplit(url), (self.api_key, self.api_key_file)
        if self.api_version:
            url = url.partition("/openai/")[0].removesuffix("/openai")
        elif not parts.path:
            url += "/openai/v1" if self.is_azure else "/v1"
        names = ("api_key", "api_key_file") if self.is_azure else ("bearer_token", "bearer_token_file")
        return HttpSettings.model_validate(
            self.model_dump(include={"headers", "ca_file", "cert_file", "key_file"})
            | dict(zip(names, key, strict=True))
            | {"url": url, "api_key_header": "api-key", "max_reply_megabytes": _MOST_REPLY_MEGABYTES}
        ).model_copy(update={"timeout_seconds": self.timeout_seconds})
