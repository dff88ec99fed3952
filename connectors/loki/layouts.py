"""The labels by which Loki's streams name their origin."""

from pydantic import BaseModel


class StreamLayout(BaseModel, frozen=True, extra="forbid"):
    name: str
