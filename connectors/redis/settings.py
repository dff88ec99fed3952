"""Settings of one Redis that may be inspected."""

from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from connectors.core.config.secrets import SecretFile, SettingsWithSecrets


class RedisSettings(SettingsWithSecrets, frozen=True, hide_input_in_errors=True):
    url: SecretStr
    """`redis://USER:PASSWORD@HOST:PORT`, or `rediss://` for TLS. The user needs only `INFO`."""
    url_file: SecretFile | None = None
    services: tuple[str, ...] = ()
    """The services that use it. By default, those whose spans or log lines show it."""
    timeout_seconds: float = Field(default=2, gt=0, le=60)
    """The time for one inspection."""
    max_concurrency: int = Field(default=4, ge=1, le=256)
    """Inspections at once, from all of a replica's investigations."""

    @field_validator("url")
    @classmethod
    def _is_redis(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value().strip()
        if not text.startswith(("redis://", "rediss://")):
            raise ValueError("expected a URL that starts with redis:// or rediss://, such as redis://HOST:6379")
        if not text.isprintable() or " " in text:
            raise ValueError("may hold no spaces or control characters; percent-encode them")
        if not _has_address(text):
            raise ValueError("has no host and port that can be read; percent-encode the password")
        return SecretStr(text)


def _has_address(url: str) -> bool:
    """A slash in the password would make the user the host."""
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and url.count("@") == parts.netloc.count("@")
    except ValueError:  # Its message quotes the URL.
        return False
