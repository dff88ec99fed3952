"""What people do in Slack, as it reaches us over HTTP or over a socket."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl

from pydantic import AfterValidator, BaseModel, Field, SecretStr, ValidationError

from connectors.core.errors import InputError
from connectors.core.http.settings import check_url
from connectors.core.text import load_json

_Id = Annotated[str, Field(pattern=r"^[A-Z0-9]{2,30}$")]
_Timestamp = Annotated[str, Field(pattern=r"^[0-9.]{1,30}$")]
_MARKED = re.compile(r"<([^<>]+)>")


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


class _ViewState(BaseModel, frozen=True):
    values: dict[str, dict[str, _Input]] = {}


class _View(BaseModel, frozen=True):
    callback_id: str
    private_metadata: str = ""
    state: _ViewState = _ViewState()


class Submission(BaseModel, frozen=True):
    type: Literal["view_submission"]
    user: Member
    view: _View

    @property
    def fields(self) -> dict[str, str]:
        inputs = (pair for block in self.view.state.values.values() for pair in block.items())
        return {name: (field.selected_option or field).value or "" for name, field in inputs}


class Command(BaseModel, frozen=True):
    command: str
    text: str = ""
    user_id: _Id
    user_name: str = ""
    channel_id: _Id

    @property
    def user(self) -> Member:
        return Member(id=self.user_id, username=self.user_name)


class AppMention(BaseModel, frozen=True):
    """Someone named the app in a message."""

    user: _Id
    channel: _Id
    ts: _Timestamp
    thread_ts: _Timestamp | None = None
    text: str = ""

    @property
    def words(self) -> str:
        """Without Slack's markup: a mention goes, and a link leaves its label."""
        plain = _MARKED.sub(lambda mark: "" if mark[1][0] in "@!" else mark[1].rpartition("|")[2], self.text)
        return " ".join(plain.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").split()).lstrip(",: ")


class Handshake(BaseModel, frozen=True):
    """Slack checks an address for events before it sends any."""

    challenge: str


Interaction = Click | Submission | Command | AppMention | Handshake
_KINDS: dict[str, type[Interaction]] = {
    "block_actions": Click,
    "view_submission": Submission,
    "url_verification": Handshake,
}


def interaction_in(payload: Mapping[str, Any]) -> Interaction | None:
    """None for a kind that we take no interest in. Raises InputError."""
    model = Command if "command" in payload else _KINDS.get(str(payload.get("type")))
    if payload.get("type") == "event_callback" and isinstance(event := payload.get("event"), dict):
        # Answering a bot could start two of them talking for ever, and an edit is no new question.
        is_a_question = event.get("type") == "app_mention" and not (event.get("bot_id") or event.get("edited"))
        model, payload = AppMention if is_a_question else None, event
    try:
        return model.model_validate(payload) if model else None
    except ValidationError:
        raise InputError("the body is not an interaction as Slack sends it") from None


def payload_in(body: bytes) -> dict[str, Any]:
    """An event is JSON, and all else is a form. Raises InputError."""
    try:
        text = body.decode()
        fields = {"payload": text} if text.startswith("{") else dict(parse_qsl(text, keep_blank_values=True))
        payload = load_json(fields["payload"]) if "payload" in fields else fields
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
