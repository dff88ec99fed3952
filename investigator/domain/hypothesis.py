"""Hypotheses, and the kinds of cause."""

from typing import Literal

from pydantic import BaseModel

Kind = Literal[
    "code",
    "config",
    "cpu",
    "memory",
    "disk",
    "network",
    "database",
    "dependency",
    "crash",
    "traffic",
    "node",
    "unknown",
]
Status = Literal["investigating", "confirmed", "eliminated"]


class Hypothesis(BaseModel, frozen=True):
    id: str
    parent: str | None
    description: str
    confidence: float
    status: Status
    evidence_for: list[str]
    evidence_against: list[str]
    service: str | None = None
    kind: Kind | None = None
    group: int = 1  # Hypotheses compete only within a group, which is one set of symptoms.
    reason: str | None = None  # Why it was ruled out.
    playbook: str | None = None
    by_model: bool = False  # The words are a model's. Code measured its prediction, and set its confidence.
