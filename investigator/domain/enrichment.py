"""What a language model added to a report, or answered to a question. All of it has passed the guards."""

from typing import Literal

from pydantic import BaseModel

from investigator.domain import wording

Result = Literal["held", "failed", "unmeasured"]


class Sentence(BaseModel, frozen=True):
    """In the model's words."""

    text: str
    evidence: list[str]


class PredictionTest(BaseModel, frozen=True):
    """A prediction of the model's, and what code measured."""

    result: Result
    measured: str
    evidence: list[str] = []
    claim: str | None = None  # In the model's words, where they gained from it.
    hypothesis: str | None = None
    confidence: float | None = None


class ModelUsage(BaseModel, frozen=True):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0
    cost: float = 0


class ModelWork(BaseModel, frozen=True):
    name: str  # Of the model.
    usage: ModelUsage
    dropped: int = 0  # Sentences and claims that did not pass the guards.
    stopped: str | None = None  # Why it did not finish.

    @property
    def usage_summary(self) -> str:
        usage = self.usage
        tokens = wording.counted(usage.input_tokens + usage.output_tokens, "token")
        spent = [wording.counted(usage.calls, "call"), tokens, wording.duration(usage.seconds)]
        cost = f", at a cost of {usage.cost:.4f}" if usage.cost else ""
        dropped = f" Dropped as unsupported: {wording.counted(self.dropped, 'sentence')}." if self.dropped else ""
        stopped = f" It stopped early: {self.stopped.removesuffix('.')}." if self.stopped else ""
        return f"Usage: {wording.listed(spent)}{cost}.{dropped}{stopped}"


class Enrichment(ModelWork, frozen=True):
    problem: list[Sentence] = []
    summary: list[Sentence] = []
    doubts: list[Sentence] = []
    trials: list[PredictionTest] = []

    @property
    def is_news(self) -> bool:
        return bool(self.summary or self.doubts or any(trial.result == "held" for trial in self.trials))
