"""Secrets kept in files, as Kubernetes and Docker mount them."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from connectors.core.errors import InputError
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


def _is_given(secret: SecretStr) -> SecretStr:
    if not secret.get_secret_value().strip():
        raise ValueError("may not be empty")
    return secret


NOT_BLANK = AfterValidator(_is_given)
SecretFile = Annotated[Path, AfterValidator(_holds_secret)]
