"""All that a model was asked and said about one report. With it, a replay needs no model."""

from typing import Literal

from pydantic import BaseModel, Field

MOST_CALLS = 15  # For all the reports of one incident.


class ModelExchange(BaseModel, frozen=True):
    """One call to the model, and its reply."""

    agent: str
    prompt: str
    reply: str = ""
    failure: str | None = None
    remedy: Literal["again", "shorter", "none"] = "none"  # For the failure.
    is_cut_off: bool = False
    # It was cut off for its reasoning, so what it holds is a draft. With `remedy`, the next call gets room for that.
    is_reasoning: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0
    cost: float = 0


class AgentOptions(BaseModel, frozen=True):
    """The settings that steer the agents."""

    model: str
    calls: int = Field(ge=0, le=MOST_CALLS)
    probes: int
    prompt_tokens: int


class Transcript(BaseModel, frozen=True):
    terms: AgentOptions
    turns: tuple[ModelExchange, ...]
    stopped: str | None = None
