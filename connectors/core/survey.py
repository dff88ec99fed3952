"""What a source holds, as `investigator doctor` shows it."""

from dataclasses import dataclass
from typing import Protocol

from connectors.core.identity import Identity
from connectors.core.queries import Window

MAX_SURVEYED = 1000  # Services, for one source.


@dataclass(frozen=True)
class Hole:
    problem: str
    fix: str


@dataclass(frozen=True)
class Survey:
    found: str  # What was recognised, such as "Fluent Bit and ECS lines in logstash-*".
    services: tuple[Identity, ...]
    holes: tuple[Hole, ...] = ()


class Surveyable(Protocol):
    def survey(self, window: Window) -> Survey:
        """Raises SourceError."""
