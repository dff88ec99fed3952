"""A store that probes may inspect, as a recording keeps it: with no user and no password."""

from contextlib import suppress
from typing import Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel

StoreSystem = Literal["postgres", "redis"]

_DEFAULT_PORTS = {"postgres": 5432, "redis": 6379}


class StoreAddress(BaseModel, frozen=True):
    system: StoreSystem
    name: str  # In the settings.
    services: tuple[str, ...] = ()  # Those that use it, if the settings say.
    host: str = ""
    port: int | None = None
    database: str = ""

    @classmethod
    def of(cls, system: StoreSystem, name: str, url: str, services: tuple[str, ...]) -> Self:
        with suppress(ValueError):  # As for a URL with several hosts.
            parts = urlsplit(url)
            # Otherwise a part of the password may pass for the host or the database.
            if url.count("@") == parts.netloc.count("@"):
                host, port = parts.hostname or "", parts.port or _DEFAULT_PORTS[system]
                database = unquote(parts.path[1:]) if system == "postgres" else ""
                return cls(system=system, name=name, services=services, host=host, port=port, database=database)
        return cls(system=system, name=name, services=services)
