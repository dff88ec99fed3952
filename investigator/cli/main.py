"""The commands and their options."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from investigator.cli.rollback import Client

app = typer.Typer(
    help="From an alert to its root cause, with the evidence.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A YAML settings file. The environment wins over it.")
]

REFUSED, BAD_INPUT = 1, 2


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("incident-investigator"))
        raise typer.Exit


@app.callback()
def options(
    context: typer.Context,
    config: Config = None,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    context.obj = config


SourceUrl = Annotated[str | None, typer.Option(metavar="URL", help="By default, its INVESTIGATOR_ variable.")]


@app.command()
def init(
    context: typer.Context,
    prometheus: SourceUrl = None,
    jaeger: SourceUrl = None,
    tempo: SourceUrl = None,
    loki: SourceUrl = None,
    elasticsearch: SourceUrl = None,
    slack_webhook: SourceUrl = None,
    shadow: Annotated[bool, typer.Option(help="Store reports, and post and act on nothing.")] = True,
    token_file: Annotated[Path | None, typer.Option(metavar="FILE", help="It holds the service's token.")] = None,
    url: Annotated[
        str, typer.Option("--url", metavar="URL", help="Where Alertmanager will reach the service.")
    ] = "http://127.0.0.1:8080",
    alertmanager: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Alertmanager's own file, to fit the routes to. It is only read."),
    ] = None,
    merged: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --alertmanager: write the whole new file here.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the files to write, if they exist.")] = False,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The settings file to write. By default, investigator.yaml.")
    ] = None,
) -> None:
    """Write a settings file from your URLs, and print the routes to add to Alertmanager."""
    if merged and not alertmanager:
        context.fail("--merged goes with --alertmanager.")
    with _plain_errors():
        from investigator.cli.init import Options, run_init

        urls = {"prometheus": prometheus, "jaeger": jaeger, "tempo": tempo, "loki": loki}
        urls |= {"elasticsearch": elasticsearch, "slack": slack_webhook}
        file = config or context.obj or Path("investigator.yaml")
        run_init(Options(file, urls, shadow, token_file, url, alertmanager, merged, force))


@app.command()
def investigate(
    context: typer.Context,
    recordings: Annotated[
        list[str] | None, typer.Argument(metavar="[RECORDING]...", help="Folders, or zips of them.", show_default=False)
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="One JSON report on each line.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Reports as Markdown.")] = False,
    service: Annotated[
        str | None, typer.Option(metavar="NAME", help="Ask the live sources about this service, or NAMESPACE/NAME.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --service: when, as 2026-03-01T14:05:00Z or '20m ago'.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="With --service: where to save the recording.")
    ] = None,
    playbooks: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Try these playbooks, in place of those saved with a recording.")
    ] = None,
    config: Config = None,
) -> None:
    """Find the root cause in recordings, or in the live sources."""
    if json and markdown:
        context.fail("Choose one of --json and --markdown.")
    if bool(recordings) == (service is not None):
        context.fail("Give either recordings or --service NAME.")
    if recordings and (at or save):
        context.fail("--at and --save go with --service.")
    with _plain_errors():
        from investigator.cli import investigate as command
        from investigator.cli.output import Output
        from investigator.settings import load_settings

        settings = load_settings(config or context.obj)
        if playbooks is not None:
            settings = settings.model_copy(update={"playbooks": playbooks, "replay_own_playbooks": False})
        output = Output("json" if json else "markdown" if markdown else "text")
        if service is not None:
            from investigator.cli.live import investigate_live

            investigate_live(service, at, save, settings, output)
        elif not command.investigate_recordings(recordings or [], settings, output):
            raise typer.Exit(BAD_INPUT)


Until = Annotated[str, typer.Option(metavar="TIME", help="Up to when.")]


@app.command()
def doctor(
    context: typer.Context,
    since: Annotated[str, typer.Option(metavar="TIME", help="From when, as 1h or 2026-03-01T14:05:00Z.")] = "1h",
    until: Until = "now",
    every_service: Annotated[bool, typer.Option("--all", help="List every service, however many.")] = False,
    json: Annotated[bool, typer.Option("--json", help="As one JSON object.")] = False,
    config: Config = None,
) -> None:
    """Check each source, and show what it can and cannot see of each service."""
    with _plain_errors():
        from investigator.cli import doctor as command
        from investigator.cli.times import parse_window
        from investigator.settings import load_settings

        answered = command.doctor(load_settings(config or context.obj), parse_window(since, until), json, every_service)
        raise typer.Exit(0 if answered else REFUSED)


@app.command()
def backtest(
    context: typer.Context,
    since: Annotated[str, typer.Option(metavar="TIME", help="From when, as 7d or 2026-03-01T14:05:00Z.")] = "7d",
    until: Until = "now",
    alert: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this alert. May be repeated.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many incidents, counting from the latest.")] = 50,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to save the recordings.")] = None,
    json: Annotated[bool, typer.Option("--json", help="One JSON report on each line.")] = False,
    config: Config = None,
) -> None:
    """Investigate the alerts that have already fired, and post nothing."""
    with _plain_errors():
        from investigator.cli import backtest as command
        from investigator.cli.times import parse_window
        from investigator.settings import load_settings

        command.backtest(
            load_settings(config or context.obj), parse_window(since, until), alert or [], limit, save, json
        )


class Signal(StrEnum):
    METRICS = "metrics"
    TRACES = "traces"
    LOGS = "logs"


@app.command()
def evaluate(
    context: typer.Context,
    sets: Annotated[
        list[Path], typer.Argument(metavar="SET...", help="Folders of recordings, each with a labels.csv.")
    ],
    json: Annotated[bool, typer.Option("--json", help="The figures as JSON.")] = False,
    misses: Annotated[bool, typer.Option("--misses", help="List each miss on standard error.")] = False,
    fit: Annotated[bool, typer.Option("--fit", help="Fit the calibration, leaving one set out at a time.")] = False,
    without: Annotated[list[Signal] | None, typer.Option(help="Leave a signal out. May be repeated.")] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An earlier --json output. Exit with 1 if a figure is worse.")
    ] = None,
    config: Config = None,
) -> None:
    """Measure how often the reports are right, on labelled recordings."""
    with _plain_errors():
        from investigator.cli.evaluate import evaluate_sets
        from investigator.settings import load_settings

        settings = load_settings(config or context.obj)
        left_out = [signal.value for signal in without or ()]
        raise typer.Exit(
            evaluate_sets(sets, settings, as_json=json, misses=misses, fit=fit, without=left_out, baseline=baseline)
        )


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
    with _plain_errors():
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
    with _plain_errors():
        from investigator.cli.demo import run_demo

        run_demo(serve, port)


@app.command()
def export(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Each recording becomes a folder in here.")],
    incident: Annotated[str | None, typer.Option(metavar="ID", help="Only this incident.")] = None,
    revision: Annotated[int | None, typer.Option(min=1, help="With --incident: this look, not the latest.")] = None,
    config: Config = None,
) -> None:
    """Write the recordings of stored incidents as folders."""
    if revision and not incident:
        context.fail("--revision goes with --incident.")
    with _plain_errors():
        from investigator.cli.export import export_recordings
        from investigator.settings import load_settings

        export_recordings(load_settings(config or context.obj), folder, incident, revision)


playbooks_app = typer.Typer(help="List and check playbooks.", no_args_is_help=True)
app.add_typer(playbooks_app, name="playbooks")


@playbooks_app.command("list")
def playbooks_list(context: typer.Context, config: Config = None) -> None:
    """List the playbooks in force."""
    with _plain_errors():
        from investigator.cli.playbooks import list_playbooks
        from investigator.settings import load_settings

        list_playbooks(load_settings(config or context.obj))


@playbooks_app.command("check")
def playbooks_check(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Playbooks, or folders of them.", show_default=False),
    ] = None,
    config: Config = None,
) -> None:
    """Report each mistake in playbooks, with its file and line."""
    with _plain_errors():
        from investigator.cli.playbooks import check_playbooks
        from investigator.settings import load_settings

        raise typer.Exit(check_playbooks(paths or [], load_settings(config or context.obj)))


@playbooks_app.command("schema")
def playbooks_schema() -> None:
    """Print the JSON Schema of a playbook."""
    from investigator.cli.playbooks import print_schema

    print_schema()


rollback_app = typer.Typer(help="Decide on the rollbacks that a running service offers.", no_args_is_help=True)
app.add_typer(rollback_app, name="rollback")

RollbackId = Annotated[str, typer.Argument(metavar="ID", help="The request, as `rollback list` shows it.")]
Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="The service. By default rollback.url, or port 8080 here.")
]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who is deciding. By default, your login name.")]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="For the audit trail.")]
AsJson = Annotated[bool, typer.Option("--json", help="As the API gives it.")]


@rollback_app.command("list")
def rollback_list(
    context: typer.Context,
    incident: Annotated[str | None, typer.Option(metavar="ID", help="Only this incident's.")] = None,
    json: AsJson = False,
    url: Url = None,
    config: Config = None,
) -> None:
    """List the latest requests, with those that are not offered and why."""
    with _service(config or context.obj, url) as client:
        client.list(incident, json)


@rollback_app.command("show")
def rollback_show(
    context: typer.Context, request: RollbackId, json: AsJson = False, url: Url = None, config: Config = None
) -> None:
    """Show a request and its audit trail."""
    with _service(config or context.obj, url) as client:
        client.show(request, json)


@rollback_app.command("approve")
def rollback_approve(
    context: typer.Context,
    request: RollbackId,
    by: By = None,
    note: Note = None,
    url: Url = None,
    config: Config = None,
) -> None:
    """Have the service roll the workload back."""
    with _service(config or context.obj, url) as client:
        raise typer.Exit(0 if client.decide(request, "approve", by, note) else REFUSED)


@rollback_app.command("reject")
def rollback_reject(
    context: typer.Context,
    request: RollbackId,
    by: By = None,
    note: Note = None,
    url: Url = None,
    config: Config = None,
) -> None:
    """Close a request for good, and leave the workload alone."""
    with _service(config or context.obj, url) as client:
        raise typer.Exit(0 if client.decide(request, "reject", by, note) else REFUSED)


@contextmanager
def _service(config: Path | None, url: str | None) -> Iterator["Client"]:
    with _plain_errors():
        from investigator.cli.rollback import Client
        from investigator.settings import load_settings

        yield Client(load_settings(config), url)


@contextmanager
def _plain_errors() -> Iterator[None]:
    from connectors.core.errors import InputError
    from investigator.cli.output import print_error

    try:
        yield
    except InputError as error:
        print_error(error)
        raise typer.Exit(BAD_INPUT) from None


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")  # Telemetry holds any script, and a terminal may not.
    gc.set_threshold(100_000)  # Imports and investigations make many objects and few cycles.
    app(prog_name="investigator")
