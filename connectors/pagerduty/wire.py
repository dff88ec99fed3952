"""The parts of PagerDuty's replies that we read."""

from pydantic import AliasPath, AwareDatetime, BaseModel, Field, JsonValue


class PagerDutyIncident(BaseModel, frozen=True):
    id: str = Field(pattern=r"^[A-Za-z0-9]+$")  # It goes into a path, which must lead nowhere else.
    title: str | None = None
    created_at: AwareDatetime


class PagerDutyIncidents(BaseModel, frozen=True):
    incidents: list[PagerDutyIncident]
    more: bool = False


class _Details(BaseModel, frozen=True):
    details: JsonValue = None  # Whatever the sender chose.


class _Body(_Details, frozen=True):
    cef_details: _Details | None = None


class PagerDutyAlert(BaseModel, frozen=True):
    """What PagerDuty calls an alert. One stands for a whole group of Alertmanager's alerts."""

    status: str
    created_at: AwareDatetime
    summary: str | None = None
    body: _Body | None = None

    @property
    def firing(self) -> JsonValue:
        holders = (self.body, self.body and self.body.cef_details)
        found = (holder.details.get("firing") for holder in holders if holder and isinstance(holder.details, dict))
        return next(filter(None, found), None)


class PagerDutyAlerts(BaseModel, frozen=True):
    alerts: list[PagerDutyAlert]


class _Note(BaseModel, frozen=True):
    content: str | None = None


class Notes(BaseModel, frozen=True):
    notes: list[_Note]


class AddedNote(BaseModel, frozen=True):
    note: _Note


class ErrorReply(BaseModel, frozen=True):
    code: int = Field(validation_alias=AliasPath("error", "code"))
