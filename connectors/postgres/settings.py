"""Settings of one database that may be inspected."""

from pydantic import Field, SecretStr, field_validator

from connectors.core.config.secrets import SecretFile, SettingsWithSecrets


class PostgresSettings(SettingsWithSecrets, frozen=True, hide_input_in_errors=True):
    url: SecretStr
    """`postgresql://USER:PASSWORD@HOST/DATABASE`, for a role with `pg_monitor`."""
    url_file: SecretFile | None = None
    services: tuple[str, ...] = ()
    """The services that use it. By default, any that makes database calls."""
    timeout_seconds: float = Field(default=5, gt=0, le=60)
    """The time for one inspection."""
    max_concurrency: int = Field(default=4, ge=1, le=256)
    """Inspections at once, from all of a replica's investigations."""

    @field_validator("url")
    @classmethod
    def _is_postgres(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value().strip()
        if not text.startswith(("postgresql://", "postgres://")):
            raise ValueError(
                "expected a URL that starts with postgresql:// or postgres://, such as postgresql://USER@HOST/DATABASE"
            )
        if not text.isprintable() or " " in text:
            raise ValueError("may hold no spaces or control characters; percent-encode them")
        return SecretStr(text)
