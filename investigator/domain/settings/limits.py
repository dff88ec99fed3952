"""The caps on what one investigation may ask, keep and take."""

from pydantic import BaseModel, Field


class Limits(BaseModel, frozen=True, extra="forbid"):
    max_services: int = Field(default=40, ge=2, le=1000)  # That get a close look.
    max_queries: int = Field(default=400, ge=1)
    max_series: int = Field(default=100_000, ge=1)
    max_log_lines: int = Field(default=150_000, ge=1)
    max_megabytes: float = Field(default=200, gt=0)  # Of tables, in memory.
    max_seconds: float = Field(default=120, gt=0, le=86_400)
