"""The commands that run the service."""

from pathlib import Path
from typing import Annotated

import typer

from investigator.cli.commands.common import Config, plain_errors

app = typer.Typer()


@app.command()
def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8080,
    recording: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A recording that stands in for the live sources.")
    ] = None,
    shadow: Annotated[bool, typer.Option("--shadow", help="Store reports, and post and act on nothing.")] = False,
    config: Config = None,
) -> None:
    """Receive alerts from Alertmanager or Grafana, investigate them, and post to Slack."""
    with plain_errors():
        from investigator.cli.serve import run_service
        from investigator.settings import load_settings

        settings = load_settings(config or context.obj)
        run_service(settings.model_copy(update={"shadow": True}) if shadow else settings, host, port, recording)


@app.command()
def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Leave the service running afterwards.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 0,
) -> None:
    """Run the real service on a recorded incident, with nothing to configure."""
    with plain_errors():
        from investigator.cli.demo import run_demo

        run_demo(serve, port)
