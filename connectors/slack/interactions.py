"""What people do in Slack, as it reaches us over HTTP or over a socket."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl

from pydantic import AfterValidator, BaseModel, Field, SecretStr, ValidationError

from connectors.core.errors import InputError
from connectors.core.http import check_url

_Id = Annotated[str, Field(pattern=r"^[A-Z0-9]{2,30}$")]


class Member(BaseModel, frozen=True):
    id: _Id
    username: str = ""

    def __str__(self) -> str:
        return f"{self.username[:80]} ({self.id})" if self.username else self.id


class _Action(BaseModel, frozen=True):
    action_id: str
    value: str = ""


class Click(BaseModel, frozen=True):
    type: Literal["block_actions"]
    user: Member
    trigger_id: str
    response_url: Annotated[str, AfterValidator(check_url)] | None = None
    actions: list[_Action] = Field(min_length=1)


class _Option(BaseModel, frozen=True):
    value: str


class _Input(BaseModel, frozen=True):
    value: str | None = None
    selected_option: _Option | None = None


class _State(BaseModel, frozen=True):
    values: dict[str, dict[str, _Input]] = {}


class _View(BaseModel, frozen=True):
    callback_id: str
    private_metadata: str = ""
    state: _State = _State()


class Submission(BaseModel, frozen=True):
    type: Literal["view_submission"]
    user: Member
    view: _View

    @property
    def fields(self) -> dict[str, str]:
        inputs = (each for block in self.view.state.values.values() for each in block.items())
        return {name: each.selected_option.value if each.selected_option else each.value or "" for name, each in inputs}


class Command(BaseModel, frozen=True):
    command: str
    text: str = ""
    user_id: _Id
    user_name: str = ""
    channel_id: _Id

    @property
    def user(self) -> Member:
        return Member(id=self.user_id, username=self.user_name)


Interaction = Click | Submission | Command


def interaction_in(payload: Mapping[str, Any]) -> Interaction | None:
    """None for a kind that we take no interest in. Raises InputError."""
    kinds: dict[str, type[Interaction]] = {"block_actions": Click, "view_submission": Submission}
    model = Command if "command" in payload else kinds.get(str(payload.get("type")))
    try:
        return model.model_validate(payload) if model else None
    except ValidationError:
        raise InputError("the body is not an interaction as Slack sends it") from None


def payload_in(body: bytes) -> dict[str, Any]:
    """Raises InputError."""
    try:
        fields = dict(parse_qsl(body.decode(), keep_blank_values=True))
        payload = json.loads(fields["payload"]) if "payload" in fields else fields
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise InputError("the body is not a form as Slack sends it")
    return payload


def is_signed(secret: SecretStr, body: bytes, headers: Mapping[str, str]) -> bool:
    """Within the last five minutes."""
    from slack_sdk.signature import SignatureVerifier

    timestamp, signature = headers.get("X-Slack-Request-Timestamp", ""), headers.get("X-Slack-Signature", "")
    try:
        return SignatureVerifier(secret.get_secret_value()).is_valid(body, timestamp, signature)
    except (ValueError, TypeError, OverflowError):  # A timestamp that is no number, or bytes that are no text.
        return False
