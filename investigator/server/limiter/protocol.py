"""The backends that investigations ask, and what a worker and the service tell each other about each request."""

from dataclasses import dataclass

from investigator.domain.settings import Settings

SHARED_SECONDS = 10  # Long enough for the investigations of one storm, and too short to hide late telemetry.


@dataclass(frozen=True)
class Backend:
    name: str
    max_concurrency: int
    timeout_seconds: float
    shows_the_present: bool


def backends_of(settings: Settings) -> dict[str, Backend]:
    """By the address that their requests have."""
    return {
        source.address: Backend(
            source.name, source.settings.max_concurrency, source.settings.timeout_seconds, source.type.shows_the_present
        )
        for source in settings.sources
    }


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
    failure: str | None = None  # Only one that is the backend's fault, and not the request's.
    refused: bool = False  # It answered, with an error about our credentials or of its own.
    sent: bool = True
