"""The commands for playbooks."""

import json
from pathlib import Path
from typing import Annotated

import typer

from investigator.cli.commands.common import Config, settings_from

app = typer.Typer(help="List and check playbooks.", no_args_is_help=True)


@app.command("list")
def playbooks_list(config: Config = None) -> None:
    """List the playbooks in use, and where each comes from."""
    from investigator.cli.playbooks import list_playbooks

    list_playbooks(settings_from(config))


@app.command("check")
def playbooks_check(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Playbooks, or folders of them.", show_default=False),
    ] = None,
    config: Config = None,
) -> None:
    """Report each mistake in playbooks, with its file and line."""
    from investigator.cli.playbooks import check_playbooks

    raise typer.Exit(check_playbooks(paths or [], settings_from(config)))


@app.command("schema")
def playbooks_schema() -> None:
    """Print the JSON Schema of a playbook."""
    from investigator.domain.playbook import Playbook

    print(json.dumps(Playbook.model_json_schema(), indent=2))
