"""The backends that looks ask, and what a worker and the service tell each other about each request."""

from dataclasses import dataclass

from connectors.core.http.interceptor import KUBERNETES
from investigator.domain.settings import Settings

SHARED_SECONDS = 10  # Long enough for the looks of one storm, and too short to hide late telemetry.
_OVER_HTTP = ("prometheus", "jaeger", "tempo", "elasticsearch", "loki")


@dataclass(frozen=True)
class Backend:
    name: str
    most: int  # Requests at once.
    timeout_seconds: float
    shows_the_present: bool  # Its requests name no period, so a reply from before a look began is too old for it.


def backends_of(settings: Settings) -> dict[str, Backend]:
    """By the address that their requests have."""
    found = {
        own.base_url: Backend(name, own.max_concurrency, own.timeout_seconds, False)
        for name in _OVER_HTTP
        if (own := getattr(settings, name))
    }
    if api := settings.kubernetes:
        found[KUBERNETES] = Backend(KUBERNETES, api.max_concurrency, api.timeout_seconds, True)
    for name, database in settings.postgres.items():
        address = f"postgres.{name}"
        found[address] = Backend(address, database.max_concurrency, database.timeout_seconds, True)
    return found


@dataclass(frozen=True)
class PermitRequest:
    ticket: int
    backend: str
    digest: bytes
    not_before: float  # On the monotonic clock, which processes share. An older reply will not do.


@dataclass(frozen=True)
class Permit:
    """With neither a reply nor a refusal, the worker sends the request itself."""

    ticket: int
    reply: bytes | None = None
    refusal: str | None = None


@dataclass(frozen=True)
class RequestDone:
    ticket: int
    reply: bytes | None = None  # One that others may use.
    distress: str | None = None  # A failure that speaks of the backend, and not of the request.
    refused: bool = False  # It answered, with an error about our credentials or of its own.
    sent: bool = True
