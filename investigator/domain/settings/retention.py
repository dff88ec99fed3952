"""How much of the past is kept."""

from pydantic import BaseModel, Field


class RetentionSettings(BaseModel, frozen=True, extra="forbid"):
    incident_days: float = Field(default=400, gt=0, le=36_500)  # A year's comparison, with a margin.
    recording_days: float = Field(default=30, gt=0, le=36_500)
    recording_megabytes: float = Field(default=4000, gt=0)  # Of all together.
    recordings_per_incident: int = Field(default=10, ge=2)
