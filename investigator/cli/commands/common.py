"""What the commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from investigator.domain.settings import Settings

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A YAML settings file. The environment wins over it.")
]

REFUSED, BAD_INPUT = 1, 2


def settings_for_masking(file: Path | None) -> "Settings":
    """For a command that masks what it reads. Raises InputError."""
    from investigator.domain.settings import load_settings
    from investigator.server.http.strength import refuse_guessable_masking_key

    settings = load_settings(file)
    refuse_guessable_masking_key(settings)
    return settings


@contextmanager
def plain_errors() -> Iterator[None]:
    from connectors.core.errors import InputError
    from investigator.cli.output import print_error

    try:
        yield
    except InputError as error:
        print_error(error)
        raise typer.Exit(BAD_INPUT) from None
