"""The command that fixes code."""

from pathlib import Path
from typing import Annotated

import typer

from investigator.cli.commands.common import Config, settings_for_masking

app = typer.Typer()

_MORE = "Other commands, each run in the sandbox"


def _command(help: str) -> object:
    return typer.Option(metavar="COMMAND", help=help, rich_help_panel=_MORE)


@app.command()
def fix(
    context: typer.Context,
    repo: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A Git clone, which is only read. By default, this folder.")
    ] = None,
    test: Annotated[str | None, typer.Option(metavar="COMMAND", help="The command that fails.")] = None,
    good: Annotated[str | None, typer.Option(metavar="REF", help="A commit that is known to pass.")] = None,
    incident: Annotated[str | None, typer.Option(metavar="ID", help="Fix this stored incident's fault.")] = None,
    github_event: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fix the failed run in this workflow_run event.")
    ] = None,
    pr: Annotated[bool, typer.Option("--pr", help="Open the patch as a draft pull request on GitHub.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    no_model: Annotated[bool, typer.Option("--no-model", help="Ask no language model, even if one is set up.")] = False,
    setup: Annotated[str | None, _command("Installs dependencies, once, with the network.")] = None,
    build: Annotated[str | None, _command("Must pass after a patch.")] = None,
    suite: Annotated[str | None, _command("All the tests, where --test runs only some.")] = None,
    security: Annotated[str | None, _command("Static analysis, which must find nothing new.")] = None,
    smoke: Annotated[str | None, _command("A last check that must pass.")] = None,
    config: Config = None,
) -> None:
    """Find the commit that broke a test, and offer a patch that is validated in a sandbox."""
    if incident and github_event:
        context.fail("Choose one of --incident and --github-event.")
    from investigator.cli.fix import FixOptions, run_fix

    settings = settings_for_masking(config)
    settings = settings.model_copy(update={"model": None}) if no_model else settings
    commands = {"setup": setup, "build": build, "test": suite, "security": security, "smoke": smoke}
    given = {name: command for name, command in commands.items() if command is not None}
    raise typer.Exit(run_fix(FixOptions(repo, test, good, incident, github_event, given), pr, json, settings))
