"""Asking for a reply of some shape, within a number of calls. It is the same for a live model and for a replay."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from connectors.core.masking import Masker
from investigator.domain.enrichment import ModelUsage
from investigator.domain.transcript import AgentOptions, ModelExchange, Transcript
from investigator.engine.agents.prompt import Prompt, PromptLine, tokens_in
from investigator.engine.agents.replies import Shape, read, schema_of

_MOST_FAILURES = 3  # In a row. One each may go on finding out that an endpoint lacks a schema and a limit's name.
_MOST_UNREADABLE = 2  # In a row.
_SHORTER = 0.6
_AGAIN = PromptLine(
    "Your last reply could not be read. Reply with one short JSON object in the given form, and nothing else."
)


class Stopped(Exception):
    """No further call can be made. The message says why."""


class ModelClient(Protocol):
    def say(self, agent: str, instructions: str, text: str, schema: Mapping[str, Any]) -> ModelExchange:
        """Raises Stopped in place of making the call."""


class ReplayedModel:
    def __init__(self, transcript: Transcript) -> None:
        self._turns, self._stopped = iter(transcript.turns), transcript.stopped

    def say(self, agent: str, instructions: str, text: str, schema: Mapping[str, Any]) -> ModelExchange:
        turn = next(self._turns, None)
        if turn is None or turn.agent != agent:
            raise Stopped((turn is None and self._stopped) or "the recording does not hold this reply")
        return turn


@dataclass
class Conversation:
    client: ModelClient
    terms: AgentOptions
    masker: Masker
    turns: list[ModelExchange] = field(default_factory=list)
    stopped: str | None = None
    skipped: str | None = None
    _failures: int = 0
    _unreadable: int = 0
    _room: int | None = None  # For a prompt, once the endpoint has refused one as too long.

    @property
    def calls_left(self) -> int:
        """The call that shows a model to need room for reasoning is no agent's."""
        spent = sum(not (turn.is_reasoning and turn.remedy == "again") for turn in self.turns)
        return 0 if self.stopped else self.terms.calls - spent

    def ask(self, agent: str, prompt: Prompt, shape: type[Shape], keep: int = 0) -> Shape | None:
        """`keep` calls are left for those who come after."""
        while self.calls_left > keep:
            reminded = Prompt(prompt.instructions, [*prompt.lines, *[_AGAIN] * bool(self._unreadable)])
            text = reminded.within(self._room or self.terms.prompt_tokens, self.masker)
            try:
                turn = self.client.say(agent, prompt.instructions, text, schema_of(shape))
            except Stopped as stop:
                self.stopped = str(stop)
                break
            self.turns.append(turn)
            if turn.is_reasoning and turn.remedy == "again":
                continue
            if turn.failure is None and not turn.is_reasoning and (reply := read(turn.reply, shape)) is not None:
                self._failures = self._unreadable = 0
                return reply
            if turn.remedy == "shorter":
                self._room = round(_SHORTER * (tokens_in(prompt.instructions) + tokens_in(text)))
            self._note(turn, keep)
        return None

    def _note(self, turn: ModelExchange, keep: int) -> None:
        if turn.failure:
            self._failures += 1
            is_over, reason = turn.remedy == "none" or self._is_stuck, f"the endpoint {turn.failure}"
        else:
            self._unreadable += 1
            limit = "reasoning_tokens" if turn.is_reasoning else "reply_tokens"
            why = f"was cut off at model.{limit}" if turn.is_cut_off else "was not JSON in the form asked for"
            is_over, reason = self._unreadable >= _MOST_UNREADABLE or self._is_stuck, f"its reply {why}"
        if is_over or not self.calls_left:
            self.stopped = reason
        elif self.calls_left <= keep:
            self.skipped = f"no call was left to {turn.agent} again after {reason}"

    @property
    def _is_stuck(self) -> bool:
        return self._failures + self._unreadable >= _MOST_FAILURES

    @property
    def usage(self) -> ModelUsage:
        spent = {
            name: sum(getattr(turn, name) for turn in self.turns) for name in ModelUsage.model_fields if name != "calls"
        }
        return ModelUsage(calls=len(self.turns), **{name: round(total, 6) for name, total in spent.items()})

    @property
    def transcript(self) -> Transcript:
        return Transcript(terms=self.terms, turns=tuple(self.turns), stopped=self.stopped)
