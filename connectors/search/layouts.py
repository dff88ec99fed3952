"""Where a search index holds each part of a log line."""

from pydantic import BaseModel, Field


class LogLayout(BaseModel, frozen=True, extra="forbid"):
    """The fields in which a log store may hold each part of a line. The first one present wins."""

    name: str
    time: str
    message: list[str] = Field(min_length=1)
    level: list[str] = Field(min_length=1)
    level_number: list[str] = []  # OpenTelemetry's severity number.
    trace_id: list[str] = Field(min_length=1)
    span_id: list[str] = Field(min_length=1)
    resource: dict[str, list[str]]
    attributes: dict[str, list[str]]
