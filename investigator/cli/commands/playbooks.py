"""The commands for playbooks."""

from pathlib import Path
from typing import Annotated

import typer

from investigator.cli.commands.common import Config, plain_errors

app = typer.Typer(help="List and check playbooks.", no_args_is_help=True)


@app.command("list")
def playbooks_list(context: typer.Context, config: Config = None) -> None:
    """List the playbooks in use, and where each comes from."""
    with plain_errors():
        from investigator.cli.playbooks import list_playbooks
        from investigator.domain.settings import load_settings

        list_playbooks(load_settings(config or context.obj))


@app.command("check")
def playbooks_check(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Playbooks, or folders of them.", show_default=False),
    ] = None,
    config: Config = None,
) -> None:
    """Report each mistake in playbooks, with its file and line."""
    with plain_errors():
        from investigator.cli.playbooks import check_playbooks
        from investigator.domain.settings import load_settings

        raise typer.Exit(check_playbooks(paths or [], load_settings(config or context.obj)))


@app.command("schema")
def playbooks_schema() -> None:
    """Print the JSON Schema of a playbook."""
    from investigator.cli.playbooks import print_schema

    print_schema()
