"""`investigator doctor`."""

from collections.abc import Iterator
from typing import get_args

from rich.box import SIMPLE_HEAD
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from connectors.core.telemetry.queries import Window
from investigator.analysis.doctor.examine import examine
from investigator.analysis.doctor.report import Ability, DoctorReport
from investigator.analysis.gather.conventions import load_conventions
from investigator.analysis.gather.playbooks import load_playbooks
from investigator.cli.live import require_sources
from investigator.cli.output import print_rich
from investigator.domain import wording
from investigator.domain.settings import Settings
from investigator.render.terminal import plain

_ROWS = 40
_HEADINGS = {"cpu": "CPU", "liveness": "Up", "requests": "Rate", "memory": "Mem"}


def doctor(settings: Settings, window: Window, as_json: bool, every_service: bool) -> bool:
    """Whether every source answered."""
    if not settings.model:
        require_sources(settings)
    load_playbooks(settings.playbooks)  # For its errors.
    report = examine(settings, load_conventions(settings.playbooks), window)
    if as_json:
        print(report.model_dump_json(ensure_ascii=True))
    else:
        print_rich(Group(*_sections(report, window, None if every_service else _ROWS)))
    return all(source.ok for source in report.sources)


def _sections(report: DoctorReport, window: Window, max_rows: int | None) -> Iterator[RenderableType]:
    sources = _grid(labels=2)
    for source in report.sources:
        detail = plain(source.detail) + (Text("\nFix: ", "bold") + plain(source.fix) if source.fix else Text())
        sources.add_row(
            Text("ok", "green") if source.ok else Text("FAILED", "bold red"),
            plain(f"{source.name} ({source.signal})"),
            detail,
        )
    yield Group(Text("Sources", "bold"), sources)
    if report.services:
        period = f"{wording.duration(window.seconds)} up to {window.end:%Y-%m-%d %H:%M} UTC"
        yield Text(f"\nServices, in the {period}", "bold")
        yield _services(report, max_rows)
    if hidden := len(report.services) - len(report.services[:max_rows]):
        yield f"{hidden} more are not shown. --all shows them."
    if report.holes:
        yield Text("\nWhat it cannot see", "bold")
    for gap in report.holes:
        fix, *settings = gap.fix.splitlines()
        described = _grid(labels=1)
        described.add_row("-", plain(gap.problem) + Text("\nFix: ", "bold") + plain(fix))
        yield described
        for line in settings:  # YAML is for copying, and would not survive wrapping.
            yield Text.assemble("  ", plain(line), no_wrap=True, overflow="ignore")


def _services(report: DoctorReport, max_rows: int | None) -> Table:
    abilities = (Column(_HEADINGS.get(ability, ability.title()), no_wrap=True) for ability in get_args(Ability))
    service = Column("Service", overflow="fold")
    table = Table(service, *abilities, box=SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    # Those that serve requests are the ones that people are paged for.
    for row in sorted(report.services, key=lambda row: ("requests" not in row.has, row.service))[:max_rows]:
        marks = (Text("yes", "green") if ability in row.has else Text("-", "dim") for ability in get_args(Ability))
        table.add_row(plain(row.service), *marks)
    return table


def _grid(labels: int) -> Table:
    columns = (Column(no_wrap=True, overflow="fold") for _ in range(labels))
    return Table.grid(*columns, Column(overflow="fold"), padding=(0, 1))
