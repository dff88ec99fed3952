"""What a source holds, as `investigator doctor` shows it."""

from dataclasses import dataclass

from connectors.core.telemetry.identity import Identity

MAX_SURVEYED = 1000  # Services, for one source.


@dataclass(frozen=True)
class CoverageGap:
    problem: str
    fix: str


@dataclass(frozen=True)
class SourceSurvey:
    found: str  # What was recognised, such as "Fluent Bit and ECS lines in logstash-*".
    services: tuple[Identity, ...]
    gaps: tuple[CoverageGap, ...] = ()
