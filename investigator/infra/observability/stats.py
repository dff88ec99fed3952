"""What a worker process tells the service of one job, for its metrics and its log."""

from dataclasses import dataclass, field

from investigator.domain.report import Verdict


@dataclass
class ModelCall:
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0


@dataclass
class InvestigationStats:
    trace_id: str | None = None
    verdict: Verdict | None = None  # None where no report was stored.
    seconds: float = 0
    seconds_to_report: float | None = None  # Only for an incident's first.
    stages: dict[str, float] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    merged: int = 0
    split: int = 0
    model_calls: list[ModelCall] = field(default_factory=list)
