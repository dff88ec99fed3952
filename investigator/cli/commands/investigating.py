"""The commands that work on recordings and on stored incidents."""

import sys
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from connectors.core.errors import InputError
from investigator.cli.commands.common import BAD_INPUT, Config, settings_for_masking, settings_from

app = typer.Typer()


@app.command()
def investigate(
    context: typer.Context,
    recordings: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RECORDING]...", help="Recording folders or zips.", show_default=False),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON report on each line.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the reports as Markdown.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the incident's page, as one file.")
    ] = None,
    service: Annotated[
        str | None, typer.Option(metavar="NAME", help="Investigate this service, or NAMESPACE/NAME, on live sources.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --service: when, as 2026-03-01T14:05:00Z or '20m ago'.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="With --service or a model: where to save the recording.")
    ] = None,
    playbooks: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Try these playbooks, in place of those saved with a recording.")
    ] = None,
    no_model: Annotated[bool, typer.Option("--no-model", help="Ask no language model, even if one is set up.")] = False,
    config: Config = None,
) -> None:
    """Find the root cause in recordings, or in the live sources."""
    if json and markdown:
        context.fail("Choose one of --json and --markdown.")
    if bool(recordings) == (service is not None):
        context.fail("Give either recordings or --service NAME.")
    if recordings and at:
        context.fail("--at goes with --service.")
    if (html or save) and recordings and recordings[1:]:
        context.fail(f"{'--html' if html else '--save'} takes one recording.")
    from investigator.cli import investigate as command
    from investigator.cli.output import Output, progress

    settings = settings_for_masking(config)
    if playbooks is not None:
        settings = settings.model_copy(update={"playbooks": playbooks, "replay_own_playbooks": False})
    if no_model:
        settings = settings.model_copy(update={"model": None})
    if service is not None or save:
        from investigator.infra.db.masking_key import with_installation_key  # A replay needs no database.

        settings = with_installation_key(settings)
    output = Output("json" if json else "markdown" if markdown else "text")
    if service is not None:
        from investigator.cli.live import investigate_live

        saved = investigate_live(service, at, save, settings, output)
        if html:
            command.write_page(str(saved), html, settings)
    elif recordings and (save or (html and settings.model)):
        with TemporaryDirectory() as scratch:
            command.investigate_into_copy(recordings[0], save or Path(scratch), settings, output)
            if html:
                command.write_page(str(save or scratch), html, settings)
        if save:
            print(f"The recording is in {save}", file=sys.stderr)
    elif html and recordings:
        with progress(recordings[0]):
            report = command.write_page(recordings[0], html, settings)
        output.report(report)
    elif not command.investigate_recordings(recordings or [], settings, output):
        raise typer.Exit(BAD_INPUT)


@app.command()
def postmortem(
    context: typer.Context,
    recording: Annotated[str | None, typer.Argument(help="A recording's folder or zip.", show_default=False)] = None,
    incident: Annotated[
        str | None, typer.Option(metavar="ID", help="A stored incident, with its feedback and rollbacks.")
    ] = None,
    template: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own Jinja template.")] = None,
    print_template: Annotated[
        bool, typer.Option("--print-template", help="Print the default template, to start your own from.")
    ] = False,
    config: Config = None,
) -> None:
    """Draft a postmortem, as Markdown."""
    if [recording is not None, incident is not None, print_template].count(True) != 1:
        context.fail("Give one of a recording, --incident ID and --print-template.")
    from investigator.cli.postmortem import print_draft
    from investigator.render.postmortem.draft import DEFAULT_TEMPLATE

    if print_template:
        print(DEFAULT_TEMPLATE.read_text(encoding="utf-8"), end="")
    else:
        print_draft(settings_for_masking(config), recording, incident, template)


class Signal(StrEnum):
    METRICS = "metrics"
    TRACES = "traces"
    LOGS = "logs"
    CALLS = "calls"


@app.command()
def evaluate(
    sets: Annotated[
        list[Path], typer.Argument(metavar="SET...", help="Folders of recordings, each with a labels.csv.")
    ],
    json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    misses: Annotated[bool, typer.Option("--misses", help="List each miss on standard error.")] = False,
    fit: Annotated[
        bool, typer.Option("--fit", help="Fit the calibration and the threshold, and test them on sources left out.")
    ] = False,
    same_source: Annotated[
        list[str] | None,
        typer.Option(metavar="SET,SET", help="With --fit: sets to leave out together, by name. May be repeated."),
    ] = None,
    max_wrong: Annotated[
        float,
        typer.Option(min=0.001, max=0.5, metavar="SHARE", help="With --fit: the limit on the share of wrong claims."),
    ] = 0.05,
    without: Annotated[
        list[Signal] | None,
        typer.Option(metavar="SIGNAL", help="Leave out metrics, traces, logs or calls. May be repeated."),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="An earlier --json output. Exit with 1 if a figure is worse, or the latency rule does better.",
        ),
    ] = None,
    config: Config = None,
) -> None:
    """Measure how often the reports are right, on labelled recordings."""
    from investigator.cli.evaluate import FitOptions, evaluate_sets

    if same_source and not fit:
        raise InputError("--same-source says what --fit leaves out together, so it needs --fit")
    together = [[name.strip() for name in names.split(",")] for names in same_source or ()]
    settings, options = settings_from(config), FitOptions(together, max_wrong) if fit else None
    raise typer.Exit(
        evaluate_sets(
            sets, settings, as_json=json, misses=misses, fit=options, without=without or (), baseline=baseline
        )
    )


@app.command()
def export(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write the recordings to.")],
    incident: Annotated[str | None, typer.Option(metavar="ID", help="Only this incident.")] = None,
    revision: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="With --incident: this revision, not the latest.")
    ] = None,
    config: Config = None,
) -> None:
    """Write the recordings of stored incidents as folders, and their feedback as labels."""
    if revision and not incident:
        context.fail("--revision goes with --incident.")
    from investigator.cli.export import export_recordings

    export_recordings(settings_from(config), folder, incident, revision)
