"""A change to a service: a line of changes.jsonl, the body of `POST /api/changes`, or one in Kubernetes."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, Field, ValidationInfo, field_validator, model_validator

from connectors.core.config.spelling import folded
from connectors.core.masking import Masker
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.labels import PLACE_SPELLINGS

ChangeType = Literal["deploy", "config", "flag", "scale", "restart", "node", "reload"]
WorkloadKind = Literal["Deployment", "StatefulSet", "DaemonSet"]
GitOpsTool = Literal["Argo CD", "Flux"]

_MAX_NAME = 253
# Longer text is cut, not refused: a long commit message should not lose the deploy.
_MAX_TEXT = {"version": 200, "previous_version": 200, "commit": 200, "description": 2000, "url": 2000}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"[-+]?\d{1,30}(\.\d*)?([eE][-+]?\d{1,2})?")
# Epoch times from 1973 to 2262 fall in separate ranges for seconds, milliseconds, microseconds and nanoseconds.
_UNITS_A_SECOND = (1, 10**3, 10**6, 10**9)


class Rollout(BaseModel, frozen=True):
    """One revision of a Kubernetes workload."""

    kind: WorkloadKind = "Deployment"
    namespace: str
    workload: str
    cluster: str = ""  # As the settings name it. The change's may have been filled in from another source.
    uid: str  # A workload that was deleted and made again is another one.
    revision: int
    previous_revision: int | None = None  # The number that the one before it has now, if it is still kept.
    restores: int | None = None  # The earlier revision that it went back to.
    is_current: bool = True
    managed_by: GitOpsTool | None = None


class ConfigMapEdit(BaseModel, frozen=True):
    namespace: str
    name: str
    keys: tuple[str, ...] = ()  # Those that may have changed.
    by_hand: bool = False  # With kubectl, so Git does not hold it.
    managed_by: GitOpsTool | None = None


class Change(BaseModel, frozen=True, coerce_numbers_to_str=True):
    time: AwareDatetime
    service: str = Field(min_length=1, max_length=_MAX_NAME)
    type: ChangeType
    namespace: str = Field(default="", max_length=_MAX_NAME)
    cluster: str = Field(default="", max_length=_MAX_NAME)
    environment: str = Field(default="", max_length=_MAX_NAME)
    version: str | None = None
    previous_version: str | None = None
    commit: str | None = None
    description: str | None = None
    url: str | None = None
    migration: bool = False  # It changed stored data or a schema, which a rollback does not undo.
    rollout: Rollout | None = None
    config_map: ConfigMapEdit | None = None  # Beside a rollout, a map that its release may have changed too.
    synced_by: str | None = None  # The Argo CD Application that brought it.
    other_namespaces: tuple[str, ...] = ()  # Those that hold a workload of the same service.

    @property
    def subject(self) -> Identity:
        return Identity(self.service, self.namespace, self.cluster)

    @property
    def is_from_kubernetes(self) -> bool:
        return bool(self.rollout or self.config_map or self.synced_by)

    @property
    def edit(self) -> ConfigMapEdit | None:
        """Where the change is the edit of a ConfigMap, and nothing more."""
        return None if self.rollout else self.config_map

    @property
    def came_through(self) -> GitOpsTool | None:
        """The tool that brought it from Git, and would bring it back."""
        if self.synced_by:
            return "Argo CD"
        if self.edit:
            return None if self.edit.by_hand else self.edit.managed_by
        return self.rollout.managed_by if self.rollout else None

    def masked(self, masker: Masker) -> "Change":
        """Names stay as they are, since they must match the telemetry's."""
        texts = {name: masker.text(text) for name in _MAX_TEXT if (text := getattr(self, name))}
        return Change.model_validate(dict(self) | texts)  # A mask can be longer than what it hides.

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, fields: Any) -> Any:
        """A pipeline sends null or "" for a variable that is not set."""
        if not isinstance(fields, dict):
            return fields
        tidied = {
            name: value.replace("\0", "\ufffd").strip() if isinstance(value, str) else value
            for name, value in fields.items()
        }
        return with_usual_names({name: value for name, value in tidied.items() if value not in (None, "")})

    @field_validator("type", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @field_validator("time", mode="before")
    @classmethod
    def _in_utc(cls, value: Any) -> datetime:
        time = value if isinstance(value, datetime) else parse_time(str(value))
        if time.utcoffset() is None:
            raise ValueError("has no time zone; end it with Z or an offset such as +02:00")
        if not 1970 <= time.year <= 2261:
            raise ValueError("is not between 1970 and 2261")
        return time.astimezone(UTC)

    @field_validator(*_MAX_TEXT)
    @classmethod
    def _cut(cls, text: str, info: ValidationInfo) -> str:
        limit = _MAX_TEXT[str(info.field_name)]
        if len(text) <= limit:
            return text
        # Half of a secret could no longer be recognised and hidden, so cut between words.
        return text[: limit - 1].rsplit(maxsplit=1)[0] + "…"


def with_usual_names(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A pipeline may spell a change's place as a label would: `cluster_name`, `k8s.namespace.name`, `env`."""
    renamed = dict(fields)
    for usual, spelling in PLACE_SPELLINGS.items():
        for name in sorted(name for name in fields if spelling.fullmatch(folded(name))):
            if not renamed.get(usual) and isinstance(fields[name], str | int):
                renamed[usual] = renamed.pop(name)
    return renamed


def parse_time(text: str) -> datetime:
    """An ISO 8601 or epoch time. Raises ValueError with the cause."""
    try:
        if not _NUMBER.fullmatch(text):
            return datetime.fromisoformat(text.upper())
        in_each_unit = (Decimal(text) / units for units in _UNITS_A_SECOND)
        seconds = next(seconds for seconds in in_each_unit if 10**8 <= seconds <= 92 * 10**8)
        return _EPOCH + timedelta(microseconds=int(seconds * 10**6))
    except (ValueError, StopIteration):
        raise ValueError("is not an RFC 3339 time with a zone, or an epoch time") from None
