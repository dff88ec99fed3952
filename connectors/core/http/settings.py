"""How to reach a source over HTTP: one settings model for all of them."""

import re
import ssl
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import unquote, urlsplit

import httpx
from pydantic import AfterValidator, BaseModel, Field, FilePath, SecretStr, field_validator, model_validator

from connectors.core.config.secrets import SecretFile, read_secret
from connectors.core.errors import SourceError, shaped

_GRAFANA_PROXY = re.compile(r"(?P<grafana>.+?)/api/datasources/(?:proxy/)?uid/(?P<uid>[^/]+)(?:/.*)?")
_MIN_SECRET_LENGTH = 4  # Hiding a tenant named 1 would garble every status code.


def check_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or any(character.isspace() for character in url.strip()):
        raise ValueError("expected a URL that starts with http:// or https://, such as http://localhost:9090")
    return url.strip()


def check_header_value(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("may hold only printable ASCII characters")
    return SecretStr(text)


def _holds_certificates(path: Path) -> Path:
    try:
        ssl.create_default_context(cafile=path)
    except OSError:
        raise ValueError("expected a file of PEM certificates") from None
    return path


def _is_header_name(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise ValueError("a header's name may hold only letters, digits, dots, hyphens and underscores")
    return name


def _holds_header_value(path: Path) -> Path:
    check_header_value(read_secret(path))
    return path


def _without_account(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


BaseUrl = Annotated[str, AfterValidator(check_url), shaped(r"[^?#]*", "the base URL, with no ? or # part")]
SecretUrl = Annotated[SecretStr, AfterValidator(lambda url: SecretStr(check_url(url.get_secret_value())))]
HeaderFile = Annotated[SecretFile, AfterValidator(_holds_header_value)]
HeaderValue = Annotated[SecretStr, AfterValidator(check_header_value)]
CaFile = Annotated[FilePath, AfterValidator(_holds_certificates)]


class HttpSettings(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    url: BaseUrl = Field(repr=False)
    """The base URL, which may have a path."""
    timeout_seconds: float = Field(default=10, gt=0, le=600)
    """The time for one request, up to the last byte of its reply."""
    retries: int = Field(default=1, ge=0, le=5)
    """Retries after a refused connection, a 429, or a 502 to 504. A timeout is never retried."""
    max_concurrency: int = Field(default=8, ge=1, le=256)
    """Requests at once, from all of a replica's investigations."""
    max_reply_megabytes: float = Field(default=64, gt=0, le=1024)
    """The largest reply, once decompressed."""
    username: str | None = None
    """The user for basic authentication."""
    password: SecretStr | None = None
    """The password for basic authentication."""
    password_file: SecretFile | None = None
    bearer_token: HeaderValue | None = None
    """Sent as `Authorization: Bearer TOKEN`."""
    bearer_token_file: HeaderFile | None = None
    api_key: HeaderValue | None = None
    """Sent as `Authorization: ApiKey KEY`, unless `api_key_header` is set."""
    api_key_file: HeaderFile | None = None
    api_key_header: Annotated[str, AfterValidator(_is_header_name)] | None = None
    """The header that carries the bare API key."""
    headers: dict[str, HeaderValue] = {}
    """More headers, such as `X-Scope-OrgID`."""
    header_files: dict[str, HeaderFile] = {}
    """More headers, each with the file that holds its value."""
    ca_file: CaFile | None = None
    """PEM certificates to trust in place of the usual authorities."""
    cert_file: FilePath | None = None
    """A PEM client certificate."""
    key_file: FilePath | None = None
    """The certificate's unencrypted key, if it is not in the same file."""
    link_url: BaseUrl | None = None
    """Where browsers reach the source's own pages or Grafana, for evidence links."""
    grafana_datasource: str | None = None
    """The uid of this data source in Grafana."""
    grafana_org: int | None = Field(default=None, ge=1)
    """The id of its organisation in Grafana."""

    @model_validator(mode="before")
    @classmethod
    def _is_more_than_a_url(cls, given: object) -> object:
        if isinstance(given, str):
            raise ValueError("expected settings below it, such as `url: http://HOST:PORT`")
        return given

    @field_validator("headers", "header_files")
    @classmethod
    def _have_plain_names(cls, headers: dict[str, object]) -> dict[str, object]:
        return {_is_header_name(name): value for name, value in headers.items()}

    @model_validator(mode="after")
    def _one_way_to_sign_in(self) -> Self:
        for name in ("password", "bearer_token", "api_key"):
            if getattr(self, name) and getattr(self, f"{name}_file"):
                raise ValueError(f"set either {name} or {name}_file, not both")
        ways = {
            "bearer_token": self.bearer_token or self.bearer_token_file,
            "username": self.username,
            "api_key": (self.api_key or self.api_key_file) and not self.api_key_header,
        }
        if len(chosen := [name for name, value in ways.items() if value]) > 1:
            raise ValueError(f"set either {chosen[0]} or {chosen[1]}, not both")
        if (self.password or self.password_file) and not self.username:
            raise ValueError("password needs a username")
        return self

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        if self.grafana_datasource and not self.link_url:
            raise ValueError("grafana_datasource needs Grafana's address in link_url")
        if self.cert_file:
            try:
                self.ssl_context()
            except SourceError:
                raise ValueError("cert_file and key_file must be a PEM certificate and its unencrypted key") from None
        return self

    @property
    def base_url(self) -> str:
        """The URL without credentials."""
        return _without_account(self.url)

    @property
    def page_url(self) -> str:
        """The base of links for people."""
        return _without_account(self.link_url or self.url)

    @property
    def grafana(self) -> tuple[str, str] | None:
        """Grafana's address and the data source's uid, from the settings or from a URL that goes through its proxy."""
        proxy = _GRAFANA_PROXY.fullmatch(self.base_url)
        if uid := self.grafana_datasource or (proxy and unquote(proxy["uid"])):
            return proxy["grafana"] if proxy and not self.link_url else self.page_url, uid
        return None

    @property
    def proxying_grafana(self) -> Self | None:
        """For the API of the Grafana whose proxy the URL goes through, which takes the same credentials."""
        proxy = _GRAFANA_PROXY.fullmatch(self.url)
        return self.model_copy(update={"url": proxy["grafana"]}) if proxy else None

    @property
    def max_reply_bytes(self) -> int:
        return round(self.max_reply_megabytes * 2**20)

    def request_headers(self) -> dict[str, str]:
        """Files are read each time, since their secrets rotate. Raises SourceError if one no longer can be."""
        headers = {name: value.get_secret_value() for name, value in self.headers.items()}
        headers |= {name: _current(None, file) for name, file in self.header_files.items()}
        username, password = self._account()
        key = _current(self.api_key, self.api_key_file)
        if key and self.api_key_header:
            headers[self.api_key_header] = key
        if token := _current(self.bearer_token, self.bearer_token_file):
            headers["Authorization"] = f"Bearer {token}"
        elif key and not self.api_key_header:
            headers["Authorization"] = f"ApiKey {key}"
        elif username:
            headers["Authorization"] = "Basic " + b64encode(f"{username}:{password}".encode()).decode()
        return headers

    def ssl_context(self) -> ssl.SSLContext:
        """Raises SourceError if a file can no longer be used."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file) if self.ca_file else httpx.create_ssl_context()
            if self.cert_file:  # With no password given, OpenSSL would ask for one at the terminal.
                context.load_cert_chain(self.cert_file, self.key_file, password=lambda: b"")
        except OSError as error:
            raise SourceError(f"could not be asked: a certificate file cannot be used: {error}", down=True) from None
        return context

    def without_credentials(self, text: str) -> str:
        """Servers and proxies quote the request in their errors."""
        secrets: list[str] = []
        with suppress(SourceError):  # Then nothing was sent.
            secrets = [self._account()[1], *(value.rpartition(" ")[2] for value in self.request_headers().values())]
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            if len(secret) >= _MIN_SECRET_LENGTH:
                text = text.replace(secret, "[hidden]")
        return text

    @contextmanager
    def hiding_credentials(self) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            error.args = (self.without_credentials(str(error)),)
            raise

    def _account(self) -> tuple[str, str]:
        parts = urlsplit(self.url)
        password = _current(self.password, self.password_file, in_header=False) or unquote(parts.password or "")
        return self.username or unquote(parts.username or ""), password


def _current(value: SecretStr | None, file: Path | None, in_header: bool = True) -> str:
    try:
        if file:
            value = check_header_value(read_secret(file)) if in_header else read_secret(file)
    except ValueError as error:
        raise SourceError(f"could not be asked: {file} {error}", down=True) from None
    return value.get_secret_value() if value else ""
