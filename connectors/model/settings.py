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
    tokens: int = Field(default=200_000, ge=0)
    seconds: float = Field(default=600, ge=0, allow_inf_nan=False)


class DayLimits(BaseModel, frozen=True, extra="forbid"):
    """For the last 24 hours."""

    calls: int = Field(default=1000, ge=0)
    tokens: int = Field(default=3_000_000, ge=0)
    seconds: float = Field(default=14_400, ge=0, allow_inf_nan=False)


class ModelSettings(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    base_url: BaseUrl = Field(repr=False)
    name: Annotated[str, shaped(r"[!-~]{1,200}", "the model's name, or on Azure the deployment's")]
    api_key: HeaderValue | None = None
    api_key_file: HeaderFile | None = None
    api_version: Annotated[str, shaped(r"[\w-]+", "a version of Azure's API, such as 2024-10-21")] | None = None
    headers: dict[str, HeaderValue] = {}
    ca_file: CaFile | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    timeout_seconds: float = Field(default=30, gt=0, le=3600)  # For a whole call.
    json_schema: bool = True
    # Together these fit a context of 4,000 tokens.
    prompt_tokens: int = Field(default=3200, ge=1500, le=1_000_000)
    reply_tokens: int = Field(default=800, ge=100, le=100_000)
    # Added to `reply_tokens` and `timeout_seconds`, once a reply was cut off for its reasoning.
    reasoning_tokens: int = Field(default=12_000, ge=0, le=200_000)
    reasoning_seconds: float = Field(default=120, ge=0, le=3600)
    max_probes: int = Field(default=6, ge=0, le=30)
    max_concurrency: int = Field(default=1, ge=1, le=16)  # Incidents at once, on each replica.
    per_incident: IncidentLimits = IncidentLimits()
    per_day: DayLimits = DayLimits()
    input_price: float = Field(default=0, ge=0, allow_inf_nan=False)  # For a million tokens, in any currency.
    output_price: float = Field(default=0, ge=0, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _takes_a_date(cls, given: object) -> object:
        """YAML reads 2024-10-21 as a date."""
        version = given.get("api_version") if isinstance(given, dict) else None
        return given | {"api_version": str(version)} if isinstance(given, dict) and version else given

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
