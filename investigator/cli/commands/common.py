"""What the commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from investigator.domain.settings import Settings

REFUSED, BAD_INPUT = 1, 2


def _or_global_config(context: typer.Context, file: Path | None) -> Path | None:
    """`--config` may also come before the command's name."""
    return file or context.obj


_CONFIG_HELP = "A YAML settings file. The environment wins over it."
Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help=_CONFIG_HELP, callback=_or_global_config)]


def settings_from(file: Path | None) -> "Settings":
    """Raises InputError."""
    from investigator.domain.settings import load_settings

    return load_settings(file)


def settings_for_masking(file: Path | None) -> "Settings":
    """For a command that masks what it reads. Raises InputError."""
    from investigator.server.http.strength import refuse_guessable_masking_key

    settings = settings_from(file)
    refuse_guessable_masking_key(settings)
    return settings
