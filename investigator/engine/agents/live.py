"""The model itself, within the limits for an incident and for a day."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import starmap
from typing import TYPE_CHECKING, Any, Literal

from connectors.core.errors import InputError
from connectors.core.text import load_json
from connectors.model.settings import DayLimits, IncidentLimits
from investigator.domain import wording
from investigator.domain.settings import Settings
from investigator.domain.transcript import MOST_CALLS, AgentOptions, ModelExchange
from investigator.engine.agents.conversation import Stopped
from investigator.engine.agents.prompt import tokens_in
from investigator.infra.db import model_calls
from investigator.infra.db.database import OUTAGES, Database
from investigator.infra.db.model_calls import ModelSpend
from investigator.infra.observability.traces import InvestigationTrace

if TYPE_CHECKING:
    from connectors.model.chat import ChatClient

Purpose = Literal["report", "question", "patch"]

_STRING = re.compile(r'("(?>(?:[^"\\]|\\.)*)")', re.DOTALL)
_LEAST_SECONDS = 0.05
_CHARACTERS_A_TOKEN = 12  # Far more than any tokenizer packs in. Only an endpoint that ignores the limit gets here.
_MOST_CLAIMED = 10  # Times our own estimate. A count past that is nonsense, and would use up the day.


@dataclass(frozen=True)
class _Allowance:
    call: int  # Its entry in the database.
    seconds: float
    reply_tokens: int


class LiveModel:
    def __init__(
        self, settings: Settings, database: Database, account: str, purpose: Purpose, trace: InvestigationTrace
    ) -> None:
        """`account` is the incident that pays, or a name of its own for one command. Raises InputError."""
        if settings.model is None:
            raise InputError("no language model is set up")
        self.settings, self.masker, self.database = settings.model, settings.masker, database
        self.account, self.purpose, self.trace, self._not_before = account, purpose, trace, 0.0

    def terms(self, calls: int) -> AgentOptions:
        settings = self.settings
        return AgentOptions(
            model=settings.name, calls=calls, probes=settings.max_probes, prompt_tokens=settings.prompt_tokens
        )

    def say(self, agent: str, instructions: str, text: str, schema: Mapping[str, Any]) -> ModelExchange:
        time.sleep(max(0, self._not_before - time.monotonic()))
        asked = tokens_in(instructions) + tokens_in(text)
        allowed = self._reserve(asked, self._chat)
        with self.trace.model_call(self.settings.name) as counted:
            began = time.monotonic()
            turn = self._turn(
                ModelExchange(agent=agent, prompt=text, input_tokens=asked), instructions, schema, allowed
            )
            cost = turn.input_tokens * self.settings.input_price + turn.output_tokens * self.settings.output_price
            turn = turn.model_copy(update={"seconds": round(time.monotonic() - began, 3), "cost": cost / 1e6})
            counted.input_tokens, counted.output_tokens, counted.cost = turn.input_tokens, turn.output_tokens, turn.cost
        # If the database is down, the reservation stands, and it is larger.
        with suppress(*OUTAGES), self.database.writing() as connection:
            model_calls.settle(connection, allowed.call, turn.input_tokens + turn.output_tokens, turn.seconds)
        return turn

    @cached_property
    def _chat(self) -> "ChatClient":
        from connectors.model.chat import ChatClient  # It takes seconds to import.

        return ChatClient(self.settings)

    def _turn(
        self, turn: ModelExchange, instructions: str, schema: Mapping[str, Any], allowed: _Allowance
    ) -> ModelExchange:
        from connectors.model.chat import NoReply, ReplyTimeout

        try:
            said = self._chat.ask(instructions, turn.prompt, schema, allowed.seconds, allowed.reply_tokens)
        except NoReply as error:
            self._not_before = time.monotonic() + error.wait_seconds
            failure = wording.one_line(self.masker.text(str(error)), 300)
            taken = turn.input_tokens if isinstance(error, ReplyTimeout) else 0
            return turn.model_copy(update={"failure": failure, "remedy": error.remedy, "input_tokens": taken})
        most = allowed.reply_tokens
        reply = self._kept(said.text[: most * _CHARACTERS_A_TOKEN])
        return turn.model_copy(
            update={
                "reply": reply,
                "is_cut_off": said.is_cut_off,
                "is_reasoning": said.is_cut_off and said.has_reasoned,
                "remedy": "again" if self._chat.allow_reasoning(said) else "none",
                "input_tokens": _believed(said.input_tokens, turn.input_tokens, turn.input_tokens),
                "output_tokens": _believed(said.output_tokens, most if said.is_cut_off else tokens_in(reply), most),
            }
        )

    def _kept(self, text: str) -> str:
        """A JSON string is masked by itself, or a mask could take its closing quote."""

        def masked(index: int, piece: str) -> str:
            with suppress(ValueError):
                if index % 2:
                    return json.dumps(self.masker.text(load_json(piece, strict=False)), ensure_ascii=False)
            return self.masker.text(piece)

        pieces = _STRING.split(self.settings.http.without_credentials(text))
        return "".join(starmap(masked, enumerate(pieces)))

    def _reserve(self, prompt_tokens: int, chat: "ChatClient") -> _Allowance:
        """The room for reasoning shrinks to what the limits leave."""
        settings, now = self.settings, datetime.now(UTC)
        tokens = prompt_tokens + settings.reply_tokens
        try:
            with self.database.writing() as connection:
                # Another replica may be enriching another revision.
                is_report = self.purpose == "report"
                if is_report and model_calls.spent_on(connection, self.account, "report").calls >= MOST_CALLS:
                    raise Stopped(f"the incident's reports have had their {MOST_CALLS} calls")
                own = model_calls.spent_on(connection, self.account)
                today = model_calls.spent_since(connection, now - timedelta(days=1))
                seconds = min(
                    chat.timeout_seconds,
                    _seconds_left(own, tokens, settings.per_incident, "per_incident"),
                    _seconds_left(today, tokens, settings.per_day, "per_day"),
                )
                left = min(settings.per_incident.tokens - own.tokens, settings.per_day.tokens - today.tokens)
                tokens = min(tokens + chat.reasoning_tokens, left)
                call = model_calls.reserve(connection, self.account, self.purpose, tokens, seconds, now)
                return _Allowance(call, seconds, tokens - prompt_tokens)
        except OUTAGES:
            raise Stopped("the database that counts its use is not available") from None


def _seconds_left(spent: ModelSpend, tokens: int, limits: IncidentLimits | DayLimits, name: str) -> float:
    """Raises Stopped."""
    over = {
        "calls": spent.calls >= limits.calls,
        "tokens": spent.tokens + tokens > limits.tokens,
        "seconds": limits.seconds - spent.seconds < _LEAST_SECONDS,
    }
    if reached := next((what for what, is_over in over.items() if is_over), None):
        raise Stopped(f"it reached model.{name}.{reached}, which is {getattr(limits, reached):,.10g}")
    return limits.seconds - spent.seconds


def _believed(claimed: int | None, estimate: int, most: int) -> int:
    return claimed if claimed and 0 < claimed <= _MOST_CLAIMED * most else estimate
