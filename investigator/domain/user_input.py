"""What a person typed: into a form, in Slack or on a page, or into a call to the API."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, model_validator

from connectors.core.errors import BadField, field_path, first_problem
from connectors.core.telemetry.identity import Identity
from investigator.domain import wording
from investigator.domain.guidance import MAX_HINTS, Hints

Model = TypeVar("Model", bound=BaseModel)

_MOST_NAME = 300


def validated(model: type[Model], fields: Mapping[str, Any]) -> Model:
    """Raises BadField."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        location, cause = first_problem(error)
        raise BadField(wording.one_line(field_path(location), 200) or "body", cause) from None


def storable(text: str) -> str:
    return wording.printable(text.replace("\r\n", "\n")).strip()


def _names_someone(name: str) -> str:
    if not (name := wording.one_line(name, 200)).strip("\ufffd "):
        raise ValueError("expected your name")
    return name


def service_named(text: str) -> Identity:
    """Raises ValueError. Slack's own marks for code and bold are not part of a name."""
    name = storable(text).strip("`*")
    if len(name) > _MOST_NAME or any(character.isspace() for character in name):
        raise ValueError("expected one service, as NAME or NAMESPACE/NAME")
    return Identity.parse(name)


def _service(value: Any) -> Any:
    """As text, or as we store it."""
    if isinstance(value, dict):
        value = "/".join(str(value[part]) for part in ("cluster", "namespace", "name") if value.get(part))
    return (service_named(value) if value.strip() else None) if isinstance(value, str) else value


def _services(value: Any) -> Any:
    names = re.split(r"[,;\s]+", value) if isinstance(value, str) else value or ()
    return [service for service in map(_service, names) if service] if isinstance(names, list | tuple) else names


Person = Annotated[str, Field(max_length=200), AfterValidator(_names_someone)]
Prose = Annotated[str, Field(max_length=3000), AfterValidator(storable)]
TypedService = Annotated[Identity | None, BeforeValidator(_service)]
TypedServices = Annotated[tuple[Identity, ...], BeforeValidator(_services), Field(max_length=MAX_HINTS)]


class ReinvestigationRequest(BaseModel, frozen=True, extra="forbid"):
    """A request for another investigation. Its hints replace the earlier ones, and hold for every later one."""

    by: Person
    rule_out: TypedServices = ()
    look_at: TypedServices = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> "ReinvestigationRequest":
        if both := next(filter(self.hints.rules_out, self.look_at), None):
            raise ValueError(f"{both} cannot be both ruled out and looked at")
        return self

    @property
    def hints(self) -> Hints:
        return Hints(rule_out=tuple(dict.fromkeys(self.rule_out)), look_at=tuple(dict.fromkeys(self.look_at)))
