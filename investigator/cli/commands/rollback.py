"""The commands for rollback requests."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from investigator.cli.commands.common import REFUSED, Config, settings_from

if TYPE_CHECKING:
    from investigator.cli.rollback import RollbackClient

app = typer.Typer(help="Decide on the rollbacks that a running service offers.", no_args_is_help=True)

RollbackId = Annotated[str, typer.Argument(metavar="ID", help="The request, as `rollback list` shows it.")]
Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="The service. By default external_url, or localhost:8080.")
]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who is deciding. By default, your login name.")]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="A note for the audit trail.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the API's JSON.")]


@app.command("list")
def rollback_list(
    incident: Annotated[str | None, typer.Option(metavar="ID", help="List only this incident's requests.")] = None,
    json: AsJson = False,
    url: Url = None,
    config: Config = None,
) -> None:
    """List the latest requests, with those that are not offered and why."""
    _client(config, url).list(incident, json)


@app.command("show")
def rollback_show(request: RollbackId, json: AsJson = False, url: Url = None, config: Config = None) -> None:
    """Show a request and its audit trail."""
    _client(config, url).show(request, json)


@app.command("approve")
def approve(request: RollbackId, by: By = None, note: Note = None, url: Url = None, config: Config = None) -> None:
    """Approve a request, so that the service rolls the workload back."""
    raise typer.Exit(0 if _client(config, url).decide(request, "approve", by, note) else REFUSED)


@app.command("reject")
def rollback_reject(
    request: RollbackId, by: By = None, note: Note = None, url: Url = None, config: Config = None
) -> None:
    """Reject a request, which cannot be undone."""
    raise typer.Exit(0 if _client(config, url).decide(request, "reject", by, note) else REFUSED)


def _client(config: Path | None, url: str | None) -> "RollbackClient":
    from investigator.cli.rollback import RollbackClient

    return RollbackClient(settings_from(config), url)
