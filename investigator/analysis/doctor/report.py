"""What the doctor found. Its JSON form is that of `investigator doctor --json`."""

from typing import Literal

from pydantic import BaseModel

from connectors.core.telemetry.survey import CoverageGap

Ability = Literal["requests", "errors", "latency", "cpu", "memory", "liveness", "calls", "traces", "logs"]


class SourceCheck(BaseModel, frozen=True):
    name: str
    signal: str
    ok: bool
    detail: str  # What was found, or what went wrong.
    fix: str | None = None


class ServiceRow(BaseModel, frozen=True):
    service: str
    has: list[Ability]


class DoctorReport(BaseModel, frozen=True):
    sources: list[SourceCheck]
    services: list[ServiceRow]
    holes: list[CoverageGap]
