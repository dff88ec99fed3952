"""Settings of one address that may be checked."""

import re
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, field_validator, model_validator

from connectors.core.http.settings import CaFile

_PORTS = {"http": 80, "https": 443, "tcp": None, "tls": None}


class TargetSettings(BaseModel, frozen=True, extra="forbid", hide_input_in_errors=True):
    url: str = Field(repr=False)
    """An `http://` or `https://` URL, `tcp://HOST:PORT` or `tls://HOST:PORT`."""
    ca_file: CaFile | None = None
    """PEM certificates to trust."""
    timeout_seconds: float = Field(default=3, gt=0, le=60)
    """The time for one check."""

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_bare_url(cls, value: object) -> object:
        return {"url": value} if isinstance(value, str) else value

    @field_validator("url")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        scheme, separator, rest = url.strip().partition("://")
        scheme = scheme.lower()
        if not separator or scheme not in _PORTS:
            raise ValueError("expected a URL that starts with http://, https://, tcp:// or tls://")
        if not re.fullmatch(r"[!-~]*", rest):
            raise ValueError("may hold no spaces and only ASCII; write a name in punycode, and percent-encode the rest")
        try:
            parts = urlsplit(f"{scheme}://{rest}")
            host, port = (parts.hostname or "").encode("idna"), parts.port
        except ValueError:  # Its message quotes the URL.
            host, port = b"", None
        if not host or port == 0:
            raise ValueError(f"expected a host, and any port from 1 to 65535, such as {scheme}://pay.example:8443")
        if _PORTS[scheme] is None and (not port or rest.rstrip("/") != parts.netloc or "@" in rest):
            raise ValueError(f"expected {scheme}://HOST:PORT")
        return f"{scheme}://{rest}"

    @property
    def checks(self) -> tuple[str, ...]:
        scheme = self.url.partition(":")[0]
        return ("dns", "tcp", *(("tls",) * (scheme in ("https", "tls"))), *(("http",) * scheme.startswith("http")))

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        parts = urlsplit(self.url)
        return parts.port or _PORTS[parts.scheme] or 0

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def shown_url(self) -> str:
        """Without the account, and without the query, which may hold a key."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
