"""What a worker process is asked to do, and how that can go wrong."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from investigator.domain.settings import Settings
from investigator.domain.time_limit import Progress


@dataclass(frozen=True)
class InvestigationJob:
    title: ClassVar[str] = "investigation"

    incident_id: str
    number: int
    settings: Settings
    stand_in: Path | None  # A recording that answers in place of the live sources.
    stuck: tuple[Progress, ...] = ()  # Where it was killed before.


@dataclass(frozen=True)
class EnrichmentJob(InvestigationJob):
    """The model's enrichment of a stored revision."""

    title = "consultation"  # The documented name of its trace.


@dataclass(frozen=True)
class QuestionJob(InvestigationJob):
    """Its number is the question's."""

    title = "question"


@dataclass(frozen=True)
class FixTurnJob(InvestigationJob):
    """Its id and its number are a fix's id and turn."""

    title = "repair"


@dataclass(frozen=True)
class ToolJob:
    incident_id: str
    number: int
    settings: Settings
    tool: str
    at: str  # Empty for the alert.
    arguments: Mapping[str, object]


Job = InvestigationJob | ToolJob


@dataclass(frozen=True)
class JobFailure:
    reason: str
    traceback: str = ""
    is_outage: bool = False  # Of the database, so the job is worth repeating once it is back.
    refusal: str | None = None  # Where the fault is in what was asked: the words for whoever asked.
    stuck: Progress | None = None  # Where it was killed at its time limit.
