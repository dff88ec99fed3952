"""Secrets in settings: inline as `NAME`, or as `NAME_file` in a file, as Kubernetes and Docker mount them."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ModelWrapValidatorHandler,
    SecretStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import InitErrorDetails

from connectors.core.config.spelling import fields_of, type_at
from connectors.core.errors import InputError, first_problem, requiring
from connectors.core.text import decode_text


def read_secret(path: Path) -> SecretStr:
    """Without the line break that an editor adds. Raises ValueError."""
    try:
        text = decode_text(path.read_bytes(), path).strip("\r\n")
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except InputError:
        raise ValueError("is not UTF-8 text") from None
    if not text.strip():
        raise ValueError("is an empty file")
    return SecretStr(text)


def _holds_secret(path: Path) -> Path:
    read_secret(path)
    return path.absolute()


NOT_BLANK = requiring(lambda secret: secret.get_secret_value().strip(), "may not be empty")
SecretFile = Annotated[Path, AfterValidator(_holds_secret)]
_FILE = TypeAdapter(SecretFile)
_HEADERS = ("headers", "header_files")


class SettingsWithSecrets(BaseModel, frozen=True, extra="forbid"):
    @model_validator(mode="wrap")
    @classmethod
    def _with_files_read(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """Fills each field that has a `_file` twin from that file, once, as the model is made."""
        if not isinstance(values, dict):
            return validate(values)
        read = {}
        for name in cls.model_fields:
            if f"{name}_file" not in cls.model_fields or values.get(f"{name}_file") is None:
                continue
            if values.get(name) is not None:
                raise _blame_file(name, f"set either {name} or {name}_file, not both")
            try:
                read[name] = read_secret(_FILE.validate_python(values[f"{name}_file"]))
            except ValidationError as error:
                raise _blame_file(name, first_problem(error)[1]) from None
        try:
            return validate(values | read)
        except ValidationError as error:
            location, cause = first_problem(error)
            if location and location[0] in read:
                raise _blame_file(str(location[0]), f"its content is wrong: {cause}") from None
            raise


def without_overridden(values: Any, winners: Any, annotation: Any) -> Any:
    """`values` less each secret that `winners` sets in the other form. A merge by name would keep both forms."""
    if not (isinstance(values, dict) and isinstance(winners, dict)):
        return values
    fields = fields_of(annotation)
    won = {name.removesuffix("_file") for name in fields if winners.get(name) is not None}
    twins = {form for name in won if {name, f"{name}_file"} <= fields.keys() for form in (name, f"{name}_file")}
    kept = {
        name: without_overridden(value, winners.get(name), type_at(annotation, name))
        for name, value in values.items()
        if name not in twins
    }
    return kept | _headers_left(kept, winners) if fields.keys() >= set(_HEADERS) else kept


def _headers_left(values: dict[str, Any], winners: dict[str, Any]) -> dict[str, Any]:
    won = {name.lower() for form in _HEADERS if isinstance(winners.get(form), dict) for name in winners[form]}
    return {
        form: {name: value for name, value in values[form].items() if str(name).lower() not in won}
        for form in _HEADERS
        if isinstance(values.get(form), dict)
    }


def _blame_file(name: str, cause: str) -> ValidationError:
    problem = InitErrorDetails(type="value_error", loc=(f"{name}_file",), input=None, ctx={"error": ValueError(cause)})
    return ValidationError.from_exception_data("settings", [problem], hide_input=True)
