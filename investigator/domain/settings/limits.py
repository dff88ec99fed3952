"""The caps on what one investigation may ask, keep and take."""

from pydantic import BaseModel, Field


class Limits(BaseModel, frozen=True, extra="forbid"):
    max_services: int = Field(default=40, ge=2, le=1000)
    """The services that are examined closely. The rest are only screened."""
    max_queries: int = Field(default=400, ge=1)
    """The most queries, not counting discovery and Kubernetes."""
    max_series: int = Field(default=100_000, ge=1)
    """Past this many series, instances are summed, and then services are left out."""
    max_log_lines: int = Field(default=150_000, ge=1)
    """The most log lines."""
    max_megabytes: float = Field(default=200, gt=0)
    """The most telemetry, as tables in memory."""
    max_seconds: float = Field(default=120, gt=0, le=86_400)
    """After this time, the report is built from what is known."""
