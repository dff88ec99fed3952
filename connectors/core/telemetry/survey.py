"""What a source holds, as `investigator doctor` shows it."""

from dataclasses import dataclass
from typing import Protocol

from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import Window

MAX_SURVEYED = 1000  # Services, for one source.


@dataclass(frozen=True)
class CoverageGap:
    problem: str
    fix: str


@dataclass(frozen=True)
class SourceSurvey:
    found: str  # What was recognised, such as "Fluent Bit and ECS lines in logstash-*".
    services: tuple[Identity, ...]
    holes: tuple[CoverageGap, ...] = ()


class Surveyable(Protocol):
    def survey(self, window: Window) -> SourceSurvey:
        """Raises SourceError."""
