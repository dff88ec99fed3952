"""What the commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A YAML settings file. The environment wins over it.")
]

REFUSED, BAD_INPUT = 1, 2


@contextmanager
def plain_errors() -> Iterator[None]:
    from connectors.core.errors import InputError
    from investigator.cli.output import print_error

    try:
        yield
    except InputError as error:
        print_error(error)
        raise typer.Exit(BAD_INPUT) from None
