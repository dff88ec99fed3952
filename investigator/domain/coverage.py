"""What the gathered telemetry turned out to hold."""

from pydantic import AwareDatetime, BaseModel

from connectors.core.identity import Identity
from connectors.core.tables import Source


class Blackout(BaseModel, frozen=True):
    since: AwareDatetime
    services: tuple[Identity, ...]  # Those whose metrics stopped.
    reporting: int  # How many had metrics until then.
    total: bool  # No trace or log line goes on either.


class Coverage(BaseModel, frozen=True):
    present: frozenset[Source]
    holes: dict[Source, str]  # Sources that have rows, but not both before the alert and around it.
    unseen_subjects: tuple[Identity, ...]
    lookalikes: tuple[str, ...] = ()  # Names in the telemetry that those may be slips for.
    blackout: Blackout | None = None
